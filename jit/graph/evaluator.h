#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "jit/graph/ir.h"

namespace jitney::jit {

/// Computes nodes with plain loops. It folds constants and is the oracle of the tests; it never runs a model.
class Evaluator {
 public:
  /// `inputs` are indexed as prim::Input says. Static nodes need none.
  explicit Evaluator(const Ir& ir, std::vector<Tensor> inputs = {}) : ir_(ir), inputs_(std::move(inputs)) {}

  /// Remembers what it has computed. The result may share memory, and must not be written.
  Tensor evaluate(NodeId id);

 private:
  const Ir& ir_;
  std::vector<Tensor> inputs_;
  std::unordered_map<NodeId, Tensor> known_;
};

}  // namespace jitney::jit
