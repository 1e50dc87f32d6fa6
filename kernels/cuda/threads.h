#pragma once

#include <functional>

#include "kernels/ir/builder.h"

// Thread indices, warp shuffles and barriers for GPU kernels. All of a warp's threads must reach a shuffle,
// and all of a block's must reach a barrier.
namespace jitney::kernels::cuda {

Reg thread_index(Builder& b);
Reg block_index(Builder& b);
Reg shared_memory(Builder& b);
inline void barrier(Builder& b) { b.intrinsic("barrier"); }

/// Quotient and remainder of a number that is not negative.
Reg quotient(Reg number, int divisor);
Reg remainder(Reg number, int divisor);
Reg product_of(Builder& b, const Regs& factors);

/// Scalars as one vector, and one lane of a vector. Neither costs an instruction.
Reg vector_of(const Regs& lanes);
Reg lane_of(Reg vector, int lane);

/// Runs `body` for each number under `count`, each on a thread of its own, in blocks of `plain_block`.
void for_each_thread(Builder& b, Reg count, const std::function<void(Reg)>& body);

/// A scalar of any type from another lane, by the prelude's `shuffle_xor`, `shuffle_up` or `shuffle_from`.
Reg exchange(const char* shuffle, Reg value, int argument);

/// Combines a scalar over each `count` neighbouring lanes, and returns the result in all of them.
Reg combine_lanes(Reg value, int count, const std::function<Reg(Reg, Reg)>& combine);
/// The inclusive scan of a scalar over a warp.
Reg scan_lanes(Reg value, const std::function<Reg(Reg, Reg)>& combine);

}  // namespace jitney::kernels::cuda
