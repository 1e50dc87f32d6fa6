#pragma once

#include <span>

#include "kernels/cuda/spec.h"
#include "kernels/ir/builder.h"

// The entry points of each GPU kernel family: `write_kernel` emits the IR, and `block_of` and `count_blocks`
// size the launch. `count_blocks` counts a cluster as one block.
namespace jitney::kernels::cuda {

/// The size of a block, which the spec alone decides.
struct BlockSize {
  int threads = 0;
  int shared_bytes = 0;
  /// How many such blocks make a cluster.
  int cluster = 1;
  /// How many the registers of a multiprocessor have to hold.
  int resident = 1;
  bool uses_warpgroups = false;
};

/// For kernels whose threads do not work together: enough to fill a multiprocessor with a few blocks.
inline constexpr BlockSize plain_block{256};

#define JITNEY_FAMILY(FamilySpec)                                             \
  void write_kernel(Builder& b, const FamilySpec& spec, Constants constants); \
  BlockSize block_of(const FamilySpec& spec);                                 \
  Size count_blocks(const FamilySpec& spec, AtPlanning get);
JITNEY_FAMILY(LoopsSpec)
JITNEY_FAMILY(GemmSpec)
JITNEY_FAMILY(AttentionSpec)
JITNEY_FAMILY(DepthwiseSpec)
JITNEY_FAMILY(ScatterSpec)
JITNEY_FAMILY(SortSpec)
JITNEY_FAMILY(LiveTokensSpec)
#undef JITNEY_FAMILY

}  // namespace jitney::kernels::cuda
