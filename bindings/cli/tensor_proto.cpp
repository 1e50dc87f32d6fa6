#include <algorithm>
#include <array>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "refuse.h"
#include "tensor_file.h"

namespace jitney::cli {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

/// The fields of onnx.TensorProto.
enum Field : uint8_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
};

struct OnnxType {
  int32_t number;
  DType dtype;
};

constexpr std::array<OnnxType, 13> onnx_types = {{{1, f32},
                                                  {2, u8},
                                                  {3, i8},
                                                  {4, u16},
                                                  {5, i16},
                                                  {6, i32},
                                                  {7, i64},
                                                  {9, boolean},
                                                  {10, f16},
                                                  {11, f64},
                                                  {12, u32},
                                                  {13, u64},
                                                  {16, bf16}}};

struct Message {
  std::string name;
  int32_t type_number = 0;
  std::vector<int64_t> sizes;
  /// The elements come either as bytes or as one varint each.
  std::string bytes;
  std::vector<int64_t> integers;
};

void expect_wire_type(const pbf_reader& reader, pbf_wire_type type) {
  if (reader.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
}

std::string read_string(pbf_reader& reader) {
  expect_wire_type(reader, pbf_wire_type::length_delimited);
  return reader.get_string();
}

int64_t read_integer(pbf_reader& reader) {
  expect_wire_type(reader, pbf_wire_type::varint);
  return reader.get_int64();
}

// A repeated field may be packed or not.
void append_integers(pbf_reader& reader, std::vector<int64_t>& integers) {
  if (reader.wire_type() != pbf_wire_type::length_delimited) return integers.push_back(read_integer(reader));
  for (const int64_t integer : reader.get_packed_int64()) integers.push_back(integer);
}

void append_floats(pbf_reader& reader, std::string& bytes) {
  const auto append = [&](auto bits) { bytes.append(reinterpret_cast<const char*>(&bits), sizeof bits); };
  if (reader.wire_type() == pbf_wire_type::fixed32) return append(reader.get_fixed32());
  if (reader.wire_type() == pbf_wire_type::fixed64) return append(reader.get_fixed64());
  bytes += read_string(reader);
}

Message parse(std::string_view bytes) {
  Message message;
  for (pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    switch (reader.tag()) {
      case dims: append_integers(reader, message.sizes); break;
      case data_type: message.type_number = static_cast<int32_t>(read_integer(reader)); break;
      case name: message.name = read_string(reader); break;
      case raw_data: message.bytes = read_string(reader); break;
      case float_data:
      case double_data: append_floats(reader, message.bytes); break;
      case int32_data:
      case int64_data:
      case uint64_data: append_integers(reader, message.integers); break;
      case external_data: throw Error(ErrorCode::unsupported, "an input's data must be in its own file");
      default: reader.skip();
    }
  }
  return message;
}

}  // namespace

NamedTensor decode_tensor_proto(std::string_view bytes) {
  Message message;
  try {
    message = parse(bytes);
  } catch (const protozero::exception&) {
    refuse("this is neither a .npy file nor a whole ONNX TensorProto");
  }
  if (message.type_number == 0) refuse("this is neither a .npy file nor an ONNX TensorProto");
  const auto* type = std::ranges::find(onnx_types, message.type_number, &OnnxType::number);
  if (type == onnx_types.end()) {
    throw Error(ErrorCode::unsupported,
                fmt::format("ONNX element type {} is not supported", message.type_number));
  }
  for (const int64_t& integer : message.integers) {
    message.bytes.append(reinterpret_cast<const char*>(&integer), size_of(type->dtype));
  }
  return {message.name, tensor_from_bytes({type->dtype, message.sizes}, message.bytes)};
}

std::string encode_tensor_proto(const NamedTensor& tensor) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const int64_t size : tensor.value.shape()) writer.add_int64(dims, size);
  writer.add_int32(data_type, std::ranges::find(onnx_types, tensor.value.dtype(), &OnnxType::dtype)->number);
  writer.add_string(name, tensor.name);
  const std::string_view data = bytes_of(tensor.value);
  writer.add_bytes(raw_data, data.data(), data.size());
  return bytes;
}

}  // namespace jitney::cli
