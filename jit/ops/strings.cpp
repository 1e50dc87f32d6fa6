#include "jit/ops/strings.h"

#include "jit/ops/host_tasks.h"

namespace jitney::jit {
namespace {

using runtime::HostLaunch;

std::vector<Value> broadcast_strings(std::string_view op, Value a, Value b) {
  expect_strings(op, a);
  expect_strings(op, b);
  const Shape shape = broadcast_shapes(op, shape_of(a), shape_of(b));
  return {broadcast_to(a, shape), broadcast_to(b, shape)};
}

template <class T>
Value parse_as(Value x) {
  return host_map("parse_number", {x}, [](const HostLaunch& launch, int64_t at) {
    return runtime::parse_number<T>(text_at(launch, 0, at));
  });
}

template <class T>
Value format_integers(Value x) {
  return host_map("format_integer", {cast(x, dtype_of<T>)}, [](const HostLaunch& launch, int64_t at) {
    return std::to_string(launch.input<T>(0)[at]);
  });
}

}  // namespace

void expect_strings(std::string_view op, Value x) {
  if (x.dtype() != DType::string) reject(op, "expected strings, but got {}", describe(x));
}

Value equal_strings(Value a, Value b) {
  return host_map(
      "equal_strings", broadcast_strings("equal", a, b),
      [](const HostLaunch& launch, int64_t at) { return text_at(launch, 0, at) == text_at(launch, 1, at); });
}

Value concat_strings(Value a, Value b) {
  return host_map("concat_strings", broadcast_strings("concat_strings", a, b),
                  [](const HostLaunch& launch, int64_t at) {
                    return std::string(text_at(launch, 0, at)).append(text_at(launch, 1, at));
                  });
}

Value cast_strings(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::string) {
    return cast(dtype == u64        ? parse_as<uint64_t>(x)
                : is_integer(dtype) ? parse_as<int64_t>(x)
                                    : parse_as<double>(x),
                dtype);
  }
  if (x.dtype() == u64) return format_integers<uint64_t>(x);
  if (is_integer(x.dtype()) || x.dtype() == boolean) return format_integers<int64_t>(x);
  // As in ONNX Runtime. Eight digits show a short decimal as it was written.
  const int digits = x.dtype() == f64 ? 0 : 8;
  return host_map("format_number", {cast(x, f64)}, [digits](const HostLaunch& launch, int64_t at) {
    return runtime::format_number(launch.input<double>(0)[at], digits);
  });
}

Value change_case(Value x, runtime::LetterCase letter_case) {
  expect_strings("change_case", x);
  if (letter_case == runtime::LetterCase::unchanged) return x;
  return host_map("change_case", {x}, [letter_case](const HostLaunch& launch, int64_t at) {
    return runtime::change_case(text_at(launch, 0, at), letter_case);
  });
}

}  // namespace jitney::jit
