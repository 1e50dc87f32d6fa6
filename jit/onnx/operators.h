#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "jit/onnx/proto.h"

namespace jitney::onnx {

class Call;

/// How many inputs an operator takes, over all opsets.
struct Arity {
  size_t least;
  size_t most = least;
};
inline constexpr size_t many = SIZE_MAX;

/// A row of the table of operators in the default domain.
struct Operator {
  std::string_view name;
  Arity inputs;
  /// Adds the operator's nodes to the current trace.
  void (*lower)(Call&);
  /// Every attribute that it honours, as "name:T" with spaces between. T is i, f, s or t for an integer,
  /// float, string or tensor, and I or F for a list. A '!' behind it marks a required one.
  std::string_view attributes = {};
};

struct AttributeRule {
  std::string_view name;
  proto::AttributeType type;
  std::string_view type_name;
  bool required;
};

std::vector<AttributeRule> attribute_rules(const Operator& op);

/// Null if there is none. Constant is not in the table: its nodes become weights when a model is loaded.
const Operator* find_operator(std::string_view name);

// The table's sections, each from the file of that name in operators/.
std::span<const Operator> elementwise_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> image_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> transformer_operators();

}  // namespace jitney::onnx
