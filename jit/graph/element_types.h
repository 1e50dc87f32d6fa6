#pragma once

#include "jitney/dtype.h"
#include "kernels/scalar_op.h"

namespace jitney::jit {

/// f16 and bf16, which are stored but never computed in.
constexpr bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }

constexpr bool admits(kernels::Accepts accepts, DType dtype) {
  switch (accepts) {
    case kernels::Accepts::any: return true;
    case kernels::Accepts::numbers: return dtype != boolean;
    case kernels::Accepts::floats: return is_float(dtype);
    case kernels::Accepts::integers: return is_integer(dtype);
    case kernels::Accepts::bits: return !is_float(dtype);
    case kernels::Accepts::index: return dtype == i64;
  }
  return false;
}

}  // namespace jitney::jit
