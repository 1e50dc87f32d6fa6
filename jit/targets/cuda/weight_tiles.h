#pragma once

#include "jit/ir/ir.h"
#include "jit/targets/lowering/packing.h"
#include "runtime/core/settings.h"

// Packs a 16-bit weight for the warpgroup GEMM, as [depth / 64][column][64]. The columns of a stage are then
// one run of bytes, whatever the tile's width, so all tiles share one packed form.
namespace jitney::jit::cuda {

/// How to read the weight, if warpgroups can multiply by it. That depends on the weight alone, so that it is
/// packed in one form for all sizes.
std::optional<PanelLayout> layout_for_warpgroups(const Ir& ir, const Node& matmul,
                                                 const runtime::Settings& settings);

/// `layout` has one matrix. The columns are ordered so that a thread's accumulators are vectors of `lanes`
/// neighbouring ones.
Tensor pack_weight_tiles(Weight& weight, const PanelLayout& layout, int lanes, int threads);

/// The size of the packed form.
int64_t weight_tile_bytes(const PanelLayout& layout);

}  // namespace jitney::jit::cuda
