#include "tensor_file.h"

#include <algorithm>

#include "files.h"
#include "refuse.h"

namespace jitney::cli {

NamedTensor read_tensor(const std::filesystem::path& path, const TensorInfo& declared) {
  const std::string bytes = read_file(path);
  try {
    if (bytes.starts_with(npy_magic) || path.extension() == ".npy") return decode_npy(bytes);
    return decode_proto(bytes, declared);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", path.string(), error.what()));
  }
}

void write_tensor(const std::filesystem::path& path, const NamedTensor& tensor, bool is_optional) {
  write_file(path, path.extension() == ".pb" ? encode_proto(tensor, is_optional) : encode_npy(tensor.value));
}

Tensor tensor_from_bytes(const TensorType& type, std::string_view bytes) {
  if (std::ssize(bytes) != type.bytes()) {
    refuse("{} takes {} bytes, but the file has {}", to_string(type), type.bytes(), bytes.size());
  }
  Tensor tensor = Tensor::uninitialized(type.dtype, type.shape);
  if (type.dtype == boolean) {
    std::ranges::transform(bytes, tensor.data<bool>(), [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(bytes, static_cast<char*>(tensor.raw()));
  }
  return tensor;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.raw()), static_cast<size_t>(tensor.bytes())};
}

std::string low_bytes(std::span<const int64_t> integers, DType dtype) {
  std::string bytes;
  for (const int64_t& integer : integers)
    bytes.append(reinterpret_cast<const char*>(&integer), size_of(dtype));
  return bytes;
}

}  // namespace jitney::cli
