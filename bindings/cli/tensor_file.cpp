#include "tensor_file.h"

#include <algorithm>

#include "files.h"
#include "refuse.h"

namespace jitney::cli {

std::vector<NamedTensor> read_tensors(const std::filesystem::path& path, const TensorInfo& declared) {
  const std::string bytes = read_file(path);
  try {
    if (bytes.starts_with(npy_magic)) return {decode_npy(bytes)};
    if (bytes.starts_with(npz_magic) || path.extension() == ".npz") return decode_npz(bytes);
    return {path.extension() == ".npy" ? decode_npy(bytes) : decode_proto(bytes, declared)};
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", path.string(), error.what()));
  }
}

NamedTensor read_tensor(const std::filesystem::path& path, const TensorInfo& declared) {
  const std::vector<NamedTensor> tensors = read_tensors(path, declared);
  const auto found =
      tensors.size() == 1 ? tensors.begin() : std::ranges::find(tensors, declared.name, &NamedTensor::name);
  if (found == tensors.end())
    refuse("{} holds {} arrays, and none is named {:?}", path.string(), tensors.size(), declared.name);
  return *found;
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
