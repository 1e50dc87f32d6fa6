#pragma once

#include "kernels/cuda/spec.h"
#include "kernels/ir/expression.h"

// Programmatic dependent launch: from sm_90 on, a kernel starts while the one before it still runs. At a
// small batch that hides its launch, its index arithmetic and the latency of its weights.
namespace jitney::kernels::cuda {

/// Every thread must reach this once, outside all loops and branches. Until then it may only read constants.
inline void await_earlier_kernels(Builder& b) { b.intrinsic("await_earlier_kernels"); }

/// Starts the loads of an expression at `point` whose addresses depend on no other term, and returns `known`
/// with them added. With `early`, it starts only the loads of those constants.
Regs start_loads(Builder& b, const Expression& expression, const Point& point, Regs known,
                 const Constants* early = nullptr);

int count_loads(const Expression& expression);

}  // namespace jitney::kernels::cuda
