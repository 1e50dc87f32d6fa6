#pragma once

#include "kernels/cuda/spec.h"
#include "kernels/ir/expression.h"

// Programmatic dependent launch: from sm_90 on, a kernel starts while the one before it still runs. At a
// small batch that hides its launch, its index arithmetic and the latency of its weights.
namespace jitney::kernels::cuda {

/// Every thread must reach this once, outside all loops. Until then it may only read constants and live
/// tokens.
inline void await_earlier_kernels(Builder& b) { b.intrinsic("await_earlier_kernels"); }

/// An entry of the table of live tokens, as an index. No kernel that reads it follows one that writes it.
Reg read_token_table(Reg address);

/// Runs `body`, which has to await the earlier kernels, if `is_live`. Otherwise it only awaits them.
void when_live(Reg is_live, const std::function<void()>& body);

/// Starts the loads of an expression at `point` whose addresses depend on no other term, and returns `known`
/// with them added. With `early`, it starts only the loads of those constants.
Regs start_loads(Builder& b, const Expression& expression, const Point& point, Regs known,
                 const Constants* early = nullptr);

int count_loads(const Expression& expression);

}  // namespace jitney::kernels::cuda
