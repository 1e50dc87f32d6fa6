#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jit/graph/function.h"

// A model with every name resolved, which is all that tracing needs.
namespace jitney::onnx {

struct Operator;

/// The number of a value. The constants come first.
using Slot = int32_t;
/// An optional input or output that a node leaves out.
inline constexpr Slot absent = -1;

/// An i64 scalar or short vector whose contents are known. Models compute their shapes from these, so they
/// are handled as plain numbers, and become nodes only if a tensor op needs them.
struct Integers {
  Shape values;
  bool is_scalar = false;
};

struct Constant {
  std::shared_ptr<jit::Weight> weight;
  std::optional<Integers> integers;
};

struct Attribute {
  /// Points into the table of operators.
  std::string_view name;
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::string text;
  std::shared_ptr<jit::Weight> tensor;
};

struct Node {
  const Operator* op;
  std::string name;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
};

struct Model {
  int64_t opset = 0;
  runtime::Signature signature;
  std::vector<Constant> constants;
  Slot slot_count = 0;
  /// In the order of the signature. An input with a default has its constant's slot.
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  /// Each comes after those that produce its inputs.
  std::vector<Node> nodes;
};

/// The function that traces a model. `identity` is a hash of its contents.
std::shared_ptr<const jit::Function> make_function(Model model, std::string identity);

}  // namespace jitney::onnx
