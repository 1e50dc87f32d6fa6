#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "jitney/arguments.h"

namespace jitney::cli {

using NamedTensor = Argument<Tensor>;

/// Reads NumPy's .npy or ONNX's TensorProto, whichever the file holds. Only the latter has a name.
NamedTensor read_tensor(const std::filesystem::path& path);
/// Writes a TensorProto if the path ends in .pb, and .npy otherwise.
void write_tensor(const std::filesystem::path& path, const NamedTensor& tensor);

inline constexpr std::string_view npy_magic = "\x93NUMPY";
Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

NamedTensor decode_tensor_proto(std::string_view bytes);
std::string encode_tensor_proto(const NamedTensor& tensor);

/// Copies little-endian elements, which need no alignment but must fill the type exactly.
Tensor tensor_from_bytes(const TensorType& type, std::string_view bytes);
std::string_view bytes_of(const Tensor& tensor);

}  // namespace jitney::cli
