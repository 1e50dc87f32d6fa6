#pragma once

// Random tensors and closeness checks. They are the static library jitney::testing, which is linked beside
// jitney::jitney or jitney::runtime.

#include <cstdint>
#include <optional>
#include <string>

#include "jitney/tensor.h"

namespace jitney::testing {

// The same seed gives the same tensor, with one standard library. A type that is no float, integer or bool,
// or a range that is empty or not finite, throws `invalid_input`.

/// Evenly spread over [low, high), though a 16-bit float may round up to `high`. Integers round down, and
/// stop at their type's limits. Bools are integers from 0 to 1.
Tensor random_uniform(const TensorType& type, double low, double high, uint32_t seed = 1);
/// With mean 0 and deviation 1. Integers round towards zero.
Tensor random_normal(const TensorType& type, uint32_t seed = 1);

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
                                           const Tolerance& tolerance = {});

/// The largest difference, as a share of the largest finite expected element. It is infinite if the types
/// differ, or a NaN, an infinity, a string or a container does.
double relative_error(const Tensor& actual, const Tensor& expected);

/// The bits that an element of a narrow type uses of its byte.
constexpr int narrow_bits(DType dtype) {
  return dtype == i2 || dtype == u2 ? 2 : dtype == i4 || dtype == u4 || dtype == f4e2m1 ? 4 : 8;
}

/// An element of any numeric type, exactly, counted in row-major order. It is decoded here, so that a check
/// does not trust what it checks.
long double number_at(const Tensor& tensor, int64_t at);
/// A number with the digits that tell it from its neighbours, or a string in quotes.
std::string text_at(const Tensor& tensor, int64_t at);
/// The elements in nested brackets, a map in braces, or "none".
std::string text_of(const Tensor& value);

}  // namespace jitney::testing
