#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jit/graph/ir.h"
#include "jitney/graph.h"
#include "runtime/plan_source.h"

namespace jitney::jit {

/// Something that can be traced: a user's function or an ONNX model. Any thread may trace it at any time.
class Function {
 public:
  virtual ~Function() = default;
  virtual const runtime::Signature& signature() const = 0;
  /// Adds its nodes to the current trace. An input is absent where the call leaves it to its default.
  virtual Results<Value> call(std::span<const std::optional<Value>> inputs) const = 0;
  /// A hash of the contents, or empty if there is none.
  virtual std::string identity() const { return {}; }
};

struct Traced {
  Ir ir;
  std::shared_ptr<const std::vector<std::string>> output_names;
};

/// Traces a function at some input types.
Traced trace(const Function& function, std::span<const std::optional<TensorType>> inputs);

/// A graph whose plans the JIT builds from `function`. `counters` may already hold what loading cost.
Graph make_graph(std::shared_ptr<const Function> function, runtime::Settings settings,
                 std::shared_ptr<runtime::Counters> counters);

/// The function behind a graph that `make_graph` made.
std::shared_ptr<const Function> function_of(const Graph& graph);

}  // namespace jitney::jit
