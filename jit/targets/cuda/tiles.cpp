#include "jit/targets/cuda/tiles.h"

#include <algorithm>

#include "jit/ir/element_types.h"
#include "jit/passes/passes.h"
#include "runtime/base/arithmetic.h"

namespace jitney::jit::cuda {
namespace {

using kernels::cuda::Engine;
using kernels::cuda::Fetch;
using kernels::cuda::GemmSpec;
using kernels::cuda::GemmTile;

// Depths are in bytes here. The small tiles are deep, and their warps divide the depth, since a GEMM that
// needs them has little else to do in parallel.
constexpr GemmTile warp_tiles[] = {
    {.rows = 128, .columns = 128, .depth = 64, .stages = 4, .row_warps = 2, .column_warps = 4},
    {.rows = 64, .columns = 64, .depth = 128, .stages = 3, .row_warps = 2, .column_warps = 2},
    {.rows = 32, .columns = 32, .depth = 256, .stages = 4, .depth_warps = 4},
    {.rows = 16, .columns = 32, .depth = 256, .stages = 4, .depth_warps = 4},
};

/// The throughput of one multiprocessor, per cycle.
int64_t multiply_adds(Engine engine) {
  switch (engine) {
    case Engine::scalar: return 80;
    case Engine::tf32: return 350;
    case Engine::half: return 900;
    case Engine::bytes: return 1800;
  }
  return 1;
}

/// Times are whole numbers, so that a template can compute them. Every rate here divides this.
constexpr int64_t ticks_per_cycle = 25'200;

/// What the multiprocessor has to do that gets the most blocks.
struct Work {
  Size blocks;
  /// Of each block.
  Size steps;
};

Work work_of(const GemmTile& tile, const GemmSizes& sizes, const Gpu& gpu) {
  const Size blocks = sizes.matrices * ceil_div(sizes.rows, tile.rows) *
                      ceil_div(sizes.columns, tile.columns) * tile.depth_blocks;
  return {ceil_div(blocks, gpu.multiprocessors), ceil_div(sizes.depth, tile.depth * tile.depth_blocks)};
}

Size estimate_ticks(const GemmTile& tile, Engine engine, int64_t element_bytes, const GemmSizes& sizes,
                    const Gpu& gpu) {
  constexpr int64_t ticks_per_byte = ticks_per_cycle / 40;
  constexpr int64_t ticks_per_step = 150 * ticks_per_cycle;
  constexpr int64_t ticks_per_block = 500 * ticks_per_cycle;
  constexpr int64_t ticks_per_sum = ticks_per_cycle / 5;
  constexpr int64_t ticks_of_a_cluster = 1000 * ticks_per_cycle;
  const auto [turns, steps] = work_of(tile, sizes, gpu);
  const Size bytes = (smaller(tile.rows, sizes.rows) + tile.columns) * tile.depth * element_bytes;
  const int64_t sums = int64_t{tile.rows} * tile.columns;
  const Size step =
      larger(bytes * ticks_per_byte, sums * tile.depth * ticks_per_cycle / multiply_adds(engine));
  return turns * (steps * step + ticks_per_block + sums * tile.depth_warps * ticks_per_sum) +
         steps * ticks_per_step + (tile.depth_blocks > 1 ? ticks_of_a_cluster : 0);
}

/// A tile of Hopper's kernel with its largest split, and the nanoseconds that its parts take, as fitted to
/// timings on an H100.
struct TimedTile {
  GemmTile tile;
  /// Once; and for each block and each step that a multiprocessor goes through.
  int64_t start = 0;
  int64_t block = 0;
  int64_t step = 0;
  /// For each step, which the blocks that are resident together wait for only once.
  int64_t latency = 0;
  /// More for split K: once, and for each block.
  int64_t split = 0;
  int64_t split_block = 0;
};

constexpr GemmTile of_warpgroups(int32_t rows, int32_t columns, int32_t stages, int32_t resident_blocks,
                                 int32_t split) {
  return {.rows = rows,
          .columns = columns,
          .depth = kernels::cuda::swizzled_row_bytes,
          .stages = stages,
          .row_warps = rows / 16,
          .depth_blocks = split,
          .resident_blocks = resident_blocks};
}

constexpr TimedTile warpgroup_tiles[] = {
    {of_warpgroups(128, 192, 4, 1, 1), 0, 3043, 459, 0, 0, 0},
    {of_warpgroups(128, 128, 6, 1, 1), 0, 2715, 361, 0, 0, 0},
    {of_warpgroups(64, 128, 3, 3, 1), 34, 998, 135, 258, 0, 0},
    {of_warpgroups(64, 96, 3, 3, 1), 0, 856, 62, 312, 0, 0},
    {of_warpgroups(64, 64, 6, 2, 8), 65, 1123, 72, 139, 0, 715},
    {of_warpgroups(64, 32, 8, 2, 8), 273, 614, 67, 163, 393, 123},
};

Size estimate_nanoseconds(const GemmTile& tile, const GemmSizes& sizes, const Gpu& gpu) {
  const TimedTile& times = *std::ranges::find_if(warpgroup_tiles, [&](const TimedTile& timed) {
    return timed.tile.rows == tile.rows && timed.tile.columns == tile.columns;
  });
  const auto [turns, steps] = work_of(tile, sizes, gpu);
  const Size whole = times.start + turns * (times.block + steps * times.step) +
                     ceil_div(turns, tile.resident_blocks) * steps * times.latency;
  return tile.depth_blocks == 1 ? whole : whole + times.split + turns * times.split_block;
}

std::vector<GemmTile> all_tiles(bool uses_warpgroups) {
  if (!uses_warpgroups) return {std::begin(warp_tiles), std::end(warp_tiles)};
  std::vector<GemmTile> tiles;
  for (const TimedTile& timed : warpgroup_tiles) tiles.push_back(timed.tile);
  return tiles;
}

/// The tiles that fit the registers, with their depths in elements. If `fixed` names a tile, that alone.
std::vector<GemmTile> usable_tiles(const GemmSpec& spec, const GemmConfig& fixed) {
  // Fetching single elements, or accumulators of 8 bytes, would leave too few registers for the larger tiles.
  const bool by_elements = spec.left_fetch != Fetch::copies || spec.right_fetch != Fetch::copies;
  std::vector<GemmTile> usable = all_tiles(spec.uses_warpgroups);
  if (by_elements || size_of(spec.dtype) == 8)
    std::erase_if(usable, [](const GemmTile& tile) { return tile.rows > 64 || tile.columns > 64; });
  for (GemmTile& tile : usable)
    tile.depth /=
        static_cast<int32_t>(size_of(spec.left.dtype)) * (by_elements && !spec.uses_warpgroups ? 2 : 1);
  if (fixed.mr == 0) return usable;
  const auto wanted = std::ranges::find_if(usable, [&](const GemmTile& tile) {
    return tile.rows == fixed.mr && (fixed.nr == 0 || tile.columns == fixed.nr);
  });
  return {wanted != usable.end() ? *wanted : usable.front()};
}

/// The only guard is that the same candidate wins.
GemmTile fastest(const std::vector<GemmTile>& candidates, const GemmSpec& spec, const GemmSizes& sizes,
                 const Gpu& gpu) {
  Size best = 0;
  Size least_time = 0;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const GemmTile& tile = candidates[index];
    const Size time = spec.uses_warpgroups
                          ? estimate_nanoseconds(tile, sizes, gpu)
                          : estimate_ticks(tile, spec.engine, size_of(spec.left.dtype), sizes, gpu);
    const Size has_work_for_all = is_less((tile.depth_blocks - 1) * tile.depth, sizes.depth);
    const Size wins = index == 0 ? Size(1) : choose(has_work_for_all, is_less(time, least_time), 0);
    best = choose(wins, index, best);
    least_time = choose(wins, time, least_time);
  }
  return candidates[best.fix()];
}

}  // namespace

void choose_tile(GemmSpec& spec, const GemmSizes& sizes, const Gpu& gpu, const GemmConfig& fixed) {
  std::vector<GemmTile> candidates;
  for (GemmTile tile : usable_tiles(spec, fixed)) {
    const int largest = spec.uses_warpgroups ? tile.depth_blocks : gpu.largest_cluster();
    for (tile.depth_blocks = 1; tile.depth_blocks <= largest; tile.depth_blocks *= 2)
      candidates.push_back(tile);
  }
  spec.tile = fastest(candidates, spec, sizes, gpu);
  if (!spec.live_rows || !spec.uses_warpgroups) return;
  // About half of a padded batch is live. Only the split decides the order of sums, which skipping must keep.
  std::erase_if(candidates,
                [&](const GemmTile& tile) { return tile.depth_blocks != spec.tile.depth_blocks; });
  spec.tile =
      fastest(candidates, spec, {sizes.matrices, ceil_div(sizes.rows, 2), sizes.columns, sizes.depth}, gpu);
}

bool may_use_warpgroups(const Ir& ir, const Node& matmul, const runtime::Settings& settings) {
  const Node& right = ir[matmul.inputs[1]];
  return settings.cuda_architecture == kernels::cuda::architecture_with_warpgroups &&
         is_enabled(settings, optional_stage::warpgroups) && right.is_static && is_half(right.dtype()) &&
         ir[matmul.inputs[0]].dtype() == right.dtype();
}

std::vector<GemmConfig> tile_configs(bool uses_warpgroups) {
  std::vector<GemmConfig> configs;
  for (const GemmTile& tile : all_tiles(uses_warpgroups))
    configs.push_back({.mr = tile.rows, .nr = tile.columns});
  return configs;
}

}  // namespace jitney::jit::cuda
