#pragma once

#include <string>
#include <vector>

#include "jitney/value.h"

namespace jitney::test {

/// One use of an op, with a result that was worked out without Jitney.
struct OpCase {
  std::string name;
  Value (*function)(const std::vector<Value>&);
  std::vector<Tensor> operands;
  Tensor expected;
  /// For `tensors_agree`.
  double tolerance = 0;
};

/// The one table that the evaluator and every target are held to.
const std::vector<OpCase>& op_cases();

}  // namespace jitney::test
