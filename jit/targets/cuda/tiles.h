#pragma once

#include <vector>
#include "jit/targets/cuda/gpu.h"
#include "kernels/cuda/spec.h"

// Chooses the tile and the split-K factor of a GPU GEMM, by a cost model.
namespace jitney::jit::cuda {

struct GemmSizes {
  Size matrices = 1;
  Size rows = 0;
  Size columns = 0;
  Size depth = 0;
};

/// Sets the tile of a spec whose operands and fetch modes are already set. If `fixed` has a tile, only the
/// split is left to be chosen. The only guard is that the cost model makes the same choice.
void choose_tile(kernels::cuda::GemmSpec& spec, const GemmSizes& sizes, const Gpu& gpu,
                 const GemmConfig& fixed);

/// Whether the GPU and the types of a matmul or a convolution suit Hopper's kernel.
bool may_use_warpgroups(const Ir& ir, const Node& matmul, const runtime::Settings& settings);

/// Every tile of one of the two kernels, for the tuner.
std::vector<GemmConfig> tile_configs(bool uses_warpgroups);

}  // namespace jitney::jit::cuda
