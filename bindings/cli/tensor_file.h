#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "jitney/graph.h"

namespace jitney::cli {

using NamedTensor = Argument<Tensor>;

/// Reads NumPy's .npy or .npz, or the one of ONNX's messages that suits the declaration. A .npy has no name.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& path, const TensorInfo& declared = {});
/// The file's only tensor, or the one with the declared name.
NamedTensor read_tensor(const std::filesystem::path& path, const TensorInfo& declared = {});
/// Writes one of ONNX's messages if the path ends in .pb, and .npy otherwise.
void write_tensor(const std::filesystem::path& path, const NamedTensor& tensor, bool is_optional = false);

inline constexpr std::string_view npy_magic = "\x93NUMPY";
Tensor decode_npy(std::string_view bytes);
bool can_encode_npy(DType dtype);
std::string encode_npy(const Tensor& tensor);

inline constexpr std::string_view npz_magic = "PK";
std::vector<NamedTensor> decode_npz(std::string_view bytes);

/// A TensorProto, SequenceProto, MapProto or OptionalProto, which their bytes do not tell apart.
NamedTensor decode_proto(std::string_view bytes, const TensorInfo& declared);
std::string encode_proto(const NamedTensor& value, bool is_optional);

DType dtype_from_onnx(int64_t number);
int32_t dtype_to_onnx(DType dtype);
NamedTensor decode_tensor_proto(std::string_view bytes);
std::string encode_tensor_proto(const NamedTensor& tensor);

/// Copies little-endian elements, which need no alignment but must fill the type exactly.
Tensor tensor_from_bytes(const TensorType& type, std::string_view bytes);
std::string_view bytes_of(const Tensor& tensor);
/// As many bytes of each integer as an element has.
std::string low_bytes(std::span<const int64_t> integers, DType dtype);

}  // namespace jitney::cli
