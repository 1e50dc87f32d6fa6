#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "refuse.h"
#include "tensor_file.h"

namespace jitney::cli {
namespace {

struct NpyType {
  std::string_view code;
  DType dtype;
};

constexpr std::array<NpyType, 12> npy_types = {{{"f4", f32},
                                                {"f8", f64},
                                                {"f2", f16},
                                                {"i1", i8},
                                                {"i2", i16},
                                                {"i4", i32},
                                                {"i8", i64},
                                                {"u1", u8},
                                                {"u2", u16},
                                                {"u4", u32},
                                                {"u8", u64},
                                                {"b1", boolean}}};

/// Removes and returns the first `count` bytes.
std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) refuse("the .npy header is cut short");
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

/// The header is a Python dict. Returns its text from the start of a key's value.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t value = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (value == std::string_view::npos) refuse("the .npy header has no {}", key);
  return header.substr(value);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos)
    refuse("the .npy shape is no tuple");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", ", at)) != std::string_view::npos;) {
    int64_t size = 0;
    const auto [stop, error] = std::from_chars(text.data() + at, text.data() + text.size(), size);
    if (error != std::errc()) refuse("the .npy shape ({}) is not a list of sizes", text);
    shape.push_back(size);
    at = stop - text.data();
  }
  return shape;
}

Tensor from_column_major(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const int64_t width = size_of(stored.dtype());
  Tensor tensor = Tensor::uninitialized(stored.dtype(), shape);
  for (int64_t from = 0; from < stored.elements(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(static_cast<char*>(tensor.raw()) + to * width, &bytes_of(stored)[from * width], width);
  }
  return tensor;
}

void swap_bytes(Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  char* data = static_cast<char*>(tensor.raw());
  for (int64_t at = 0; at < tensor.bytes(); at += width) std::reverse(data + at, data + at + width);
}

void append_utf8(std::string& text, uint32_t code) {
  if (code > 0x10ffff) refuse("the .npy file holds {:#x}, which is no character", code);
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<uint32_t, 4> marks = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(marks[more] | code >> (6 * more));
  for (int left = more - 1; left >= 0; --left) text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3f));
}

/// NumPy pads each string with zeros to `width` characters of UTF-32.
Tensor decode_strings(const Shape& shape, std::string_view width_text, bool big_endian,
                      std::string_view bytes) {
  int64_t width = 0;
  std::from_chars(width_text.data(), width_text.data() + width_text.size(), width);
  if (width <= 0) refuse("the .npy strings have the width \"{}\"", width_text);
  Tensor codes = tensor_from_bytes({u32, {shape.elements(), width}}, bytes);
  if (big_endian) swap_bytes(codes);
  std::vector<std::string> texts(shape.elements());
  for (int64_t at = 0; at < codes.elements(); ++at)
    append_utf8(texts[at / width], codes.data<uint32_t>()[at]);
  for (std::string& text : texts) text.erase(text.find_last_not_of('\0') + 1);
  return Tensor::of_strings(std::move(texts), shape);
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  if (!bytes.starts_with(npy_magic)) refuse("this is not a .npy file");
  bytes.remove_prefix(npy_magic.size());
  const bool is_version_1 = take(bytes, 2)[0] == 1;
  const std::string_view length = take(bytes, is_version_1 ? 2 : 4);
  uint32_t header_size = 0;
  std::memcpy(&header_size, length.data(), length.size());
  const std::string_view header = take(bytes, header_size);

  // A quote, the byte order, the code, and the quote again.
  std::string_view description = value_of(header, "descr");
  const char quote = take(description, 1)[0];
  const bool big_endian = take(description, 1) == ">";
  const std::string_view code = description.substr(0, description.find(quote));
  const auto* type = std::ranges::find(npy_types, code, &NpyType::code);
  if (type == npy_types.end() && !code.starts_with('U')) {
    throw Error(ErrorCode::unsupported, "only .npy files of floats, integers, bools or str are supported");
  }
  const Shape shape = parse_shape(value_of(header, "shape"));
  const bool column_major = value_of(header, "fortran_order").starts_with("True");
  if (type == npy_types.end()) {
    const Tensor strings = decode_strings(shape, code.substr(1), big_endian, bytes);
    return column_major ? from_column_major(strings).clone() : strings;
  }
  Tensor tensor = tensor_from_bytes({type->dtype, shape}, bytes);
  if (big_endian) swap_bytes(tensor);
  return column_major ? from_column_major(tensor) : tensor;
}

bool can_encode_npy(DType dtype) { return std::ranges::count(npy_types, dtype, &NpyType::dtype) > 0; }

std::string encode_npy(const Tensor& tensor) {
  const auto* type = std::ranges::find(npy_types, tensor.dtype(), &NpyType::dtype);
  if (type == npy_types.end()) {
    throw Error(ErrorCode::unsupported, fmt::format(".npy cannot hold {}", to_string(tensor.dtype())));
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type->code, sizes);

  // The format wants the data to start at a multiple of 64, behind spaces and a newline.
  constexpr size_t preamble = npy_magic.size() + 4;
  header.append(63 - (preamble + header.size()) % 64, ' ').push_back('\n');
  std::string bytes(npy_magic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(bytes_of(tensor));
}

}  // namespace jitney::cli
