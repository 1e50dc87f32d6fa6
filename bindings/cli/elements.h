#pragma once

#include <string>

#include "jitney/tensor.h"

namespace jitney::cli {

/// The bits that an element of a narrow type uses of its byte.
constexpr int narrow_bits(DType dtype) {
  return dtype == i2 || dtype == u2 ? 2 : dtype == i4 || dtype == u4 || dtype == f4e2m1 ? 4 : 8;
}
constexpr bool has_fractions(DType dtype) {
  return is_float(dtype) || (dtype >= f8e4m3fn && dtype <= f4e2m1);
}

/// An element of any numeric type, exactly. It is decoded here, so that `check` does not trust what it
/// checks.
long double number_at(const Tensor& tensor, int64_t at);
/// A number with the digits that tell it from its neighbours, or a string in quotes.
std::string text_at(const Tensor& tensor, int64_t at);
/// The elements in nested brackets, a map in braces, or "none".
std::string text_of(const Tensor& value);

}  // namespace jitney::cli
