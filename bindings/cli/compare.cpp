#include "compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace jitney::cli {
namespace {

/// Wide enough for every 64-bit integer.
long double element(const Tensor& tensor, int64_t at) {
  switch (tensor.dtype()) {
    case f32: return tensor.data<float>()[at];
    case f64: return tensor.data<double>()[at];
    case f16: return static_cast<float>(tensor.data<Float16>()[at]);
    case bf16: return static_cast<float>(tensor.data<BFloat16>()[at]);
    case i8: return tensor.data<int8_t>()[at];
    case i16: return tensor.data<int16_t>()[at];
    case i32: return tensor.data<int32_t>()[at];
    case i64: return tensor.data<int64_t>()[at];
    case u8: return tensor.data<uint8_t>()[at];
    case u16: return tensor.data<uint16_t>()[at];
    case u32: return tensor.data<uint32_t>()[at];
    case u64: return tensor.data<uint64_t>()[at];
    default: break;
  }
  return static_cast<const uint8_t*>(tensor.raw())[at];
}

long double largest_finite(const Tensor& tensor) {
  long double largest = 0;
  for (int64_t at = 0; at < tensor.elements(); ++at) {
    if (const long double value = element(tensor, at); std::isfinite(value)) {
      largest = std::max(largest, std::abs(value));
    }
  }
  return largest;
}

Shape position_of(int64_t at, Shape shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = shape[axis];
    shape[axis] = at % size;
    at /= size;
  }
  return shape;
}

}  // namespace

std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected,
                                           const Tolerance& tolerance) {
  if (actual.type() != expected.type()) {
    return fmt::format("expected {}, but got {}", to_string(expected.type()), to_string(actual.type()));
  }
  const long double floor = tolerance.absolute + tolerance.of_largest * largest_finite(expected);
  // One step of a bfloat16 is larger than the default; ONNX's runner allows it two.
  const double relative =
      expected.dtype() == bf16 ? std::max(tolerance.relative, 0x1p-6) : tolerance.relative;
  const auto matches = [&](long double got, long double wanted) {
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return true;
    return is_float(expected.dtype()) && std::isfinite(wanted) &&
           std::abs(got - wanted) <= floor + relative * std::abs(wanted);
  };

  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t at = 0; at < expected.elements(); ++at) {
    if (!matches(element(actual, at), element(expected, at)) && wrong++ == 0) first = at;
  }
  if (wrong == 0) return std::nullopt;
  const int digits = is_float(expected.dtype()) ? 9 : 20;
  return fmt::format("{} of {} elements differ; at {} expected {:.{}g}, but got {:.{}g}", wrong,
                     expected.elements(), to_string(position_of(first, expected.shape())),
                     element(expected, first), digits, element(actual, first), digits);
}

}  // namespace jitney::cli
