#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jitney/graph.h"

// The parts of ONNX's messages that Jitney reads. Every view points into the bytes that were parsed.
namespace jitney::onnx::proto {

struct Tensor {
  std::string_view name;
  int64_t element_type = 0;
  std::vector<int64_t> dims;
  /// Elements as they lie in memory, in one or more runs: raw_data, float_data or double_data.
  std::vector<std::string_view> runs;
  /// Elements, or their bits, from the integer fields.
  std::vector<int64_t> integers;

  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

/// With ONNX's numbers.
enum class AttributeType : uint8_t {
  other = 0,
  number = 1,
  integer = 2,
  text = 3,
  tensor = 4,
  numbers = 6,
  integers = 7
};

struct Attribute {
  std::string_view name;
  AttributeType type = AttributeType::other;
  /// A single number is a list of one.
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::string_view text;
  std::optional<Tensor> tensor;
};

struct Node {
  std::string_view name;
  std::string_view op_type;
  /// Empty for the default domain.
  std::string_view domain;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct ValueInfo {
  std::string_view name;
  /// "sequence", "map" and so on; empty for a tensor.
  std::string_view container;
  int64_t element_type = 0;
  std::optional<std::vector<Axis>> axes;
};

struct Model {
  bool has_graph = false;
  /// Of the default domain.
  std::optional<int64_t> opset;
  bool has_other_opsets = false;
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  bool has_sparse_initializers = false;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

/// Reads no tensor's raw bytes. Throws `invalid_model`, saying what `bytes` seem to be, if they are no model.
Model parse_model(std::string_view bytes);

/// Nothing for an element type that Jitney lacks.
std::optional<DType> to_dtype(int64_t element_type);
std::string element_type_name(int64_t element_type);

}  // namespace jitney::onnx::proto
