#pragma once

#include <optional>
#include <string>

#include "jitney/tensor.h"

namespace jitney::cli {

/// A float may be off by the sum of these. The defaults are those of ONNX's own tests.
struct Tolerance {
  double absolute = 1e-7;
  /// Of the expected element.
  double relative = 1e-3;
  /// Of the largest finite element of the expected tensor.
  double of_largest = 0;
};

/// How two tensors differ, if they do. All but floats of 16 bits or more must be equal. NaN matches NaN.
std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected,
                                           const Tolerance& tolerance);

}  // namespace jitney::cli
