#pragma once

#include "kernels/cuda/families.h"

// The GEMM kernel for Hopper, for 16-bit operands of which the right one is a weight.
namespace jitney::kernels::cuda {

void write_warpgroup_gemm(Builder& b, const GemmSpec& spec, Constants constants);
/// All but its shared memory, which depends on the depth: a shallow GEMM leaves room for more blocks.
BlockSize warpgroup_block(const GemmSpec& spec);
int warpgroup_shared_bytes(const GemmSpec& spec, AtPlanning get);

}  // namespace jitney::kernels::cuda
