// The GPU's GEMM kernel for any operands. A block computes one tile of the result. Its threads copy both
// operands through a ring of pipeline stages in shared memory, and each warp multiplies its part of them.
#include <algorithm>

#include "kernels/cuda/families.h"
#include "kernels/cuda/gemm_epilogue.h"
#include "kernels/cuda/quantized_tile.h"
#include "kernels/cuda/threads.h"
#include "kernels/cuda/warpgroup_gemm.h"

namespace jitney::kernels::cuda {
namespace {

constexpr int epilogue_registers = 64;

struct Layouts {
  explicit Layouts(const GemmSpec& spec)
      : left(operand(spec, spec.left.dtype, spec.tile.rows, true)),
        right(operand(spec, spec.quantization ? spec.left.dtype : spec.right.dtype, spec.tile.columns,
                      spec.right_is_transposed)) {}

  static TileLayout operand(const GemmSpec& spec, DType dtype, int size, bool lies_along_depth) {
    const int depth = spec.tile.depth;
    return lies_along_depth ? TileLayout::along_depth(dtype, size, depth)
                            : TileLayout::across_depth(dtype, depth, size);
  }

  int stage_bytes() const { return left.bytes() + right.bytes(); }

  TileLayout left;
  TileLayout right;
};

class GemmWriter {
 public:
  GemmWriter(Builder& b, const GemmSpec& spec)
      : b_(b),
        spec_(spec),
        tile_(spec.tile),
        layouts_(spec),
        block_(b, spec, PartialSums::barrier_bytes),
        epilogue_(block_, epilogue_registers) {}

  void write(Constants constants) {
    block_.compute([&] {
      start(constants);
      const Regs sums = b_.loop(0, block_.steps, 1, block_.warp.zeros(),
                                [&](Reg step, const Regs& before) { return multiply(step, before); });
      b_.intrinsic("await_copies<0>");
      epilogue_.finish(sums);
    });
  }

 private:
  /// Fills all the stages but one, and starts the epilogue's loads. Whatever is constant goes first.
  void start(Constants constants) {
    block_.partial.prepare();
    const bool right_is_early = constants.include(spec_.right);
    if (right_is_early)
      b_.loop(0, at_most(block_.steps, tile_.stages - 1), 1, [&](Reg step) { fetch_right(step); });
    epilogue_.load_ahead(&constants);
    block_.await_operands();
    b_.loop(0, tile_.stages - 1, 1, [&](Reg step) { fetch_if_any(step, !right_is_early); });
    epilogue_.load_ahead(nullptr);
  }

  Regs multiply(Reg step, const Regs& sums) {
    // Past this barrier, every warp has finished with the stage that the fetch fills.
    await_tiles(b_, tile_.stages - 2);
    fetch_if_any(step + (tile_.stages - 1), true);
    const int warp_depth = tile_.depth / tile_.depth_warps;
    const Reg k = block_.warp_slice * warp_depth;
    const auto [left, right] = stage(step);
    const bool is_transposed = spec_.right_is_transposed;
    return block_.warp.multiply(
        sums, left.from(block_.warp_row, k),
        is_transposed ? right.from(block_.warp_column, k) : right.from(k, block_.warp_column), is_transposed,
        warp_depth);
  }

  std::pair<SharedTile, SharedTile> stage(Reg step) {
    const Reg start = b_.offset(shared_memory(b_), remainder(step, tile_.stages) * layouts_.stage_bytes() +
                                                       PartialSums::barrier_bytes);
    return {{layouts_.left, start}, {layouts_.right, b_.offset(start, layouts_.left.bytes())}};
  }

  void fetch_if_any(Reg step, bool with_right) {
    b_.when(step < block_.steps, [&] {
      block_.fetch_left(stage(step).first, step);
      if (with_right) fetch_right(step);
    });
    commit_copies(b_);
  }

  void fetch_right(Reg step) {
    const Reg first = block_.first_k(step);
    if (spec_.quantization) {
      return fill_quantized_tile(stage(step).second, block_.threads, spec_.right, *spec_.quantization,
                                 block_.first_column, block_.columns, first, block_.depth);
    }
    fill_tile(stage(step).second, spec_.right_fetch, block_.threads, true, [&](Reg k, Reg column) {
      if (spec_.right_is_transposed) std::swap(k, column);
      const std::vector<Int>& steps = spec_.right.steps;
      const Reg depth_step = b_.size(steps.back());
      column = block_.first_column + column;
      return block_.source(
          spec_.right, spec_.right_fetch,
          dot(b_, steps, block_.batch) + column * b_.size(steps[block_.column_loop]) + k * depth_step,
          first * depth_step, first < select(column < block_.columns, block_.depth - k, 0));
    });
  }

  Builder& b_;
  const GemmSpec& spec_;
  const GemmTile& tile_;
  Layouts layouts_;
  GemmBlock block_;
  GemmEpilogue epilogue_;
};

}  // namespace

void write_kernel(Builder& b, const GemmSpec& spec, Constants constants) {
  if (spec.uses_warpgroups) return write_warpgroup_gemm(b, spec, constants);
  GemmWriter(b, spec).write(constants);
}

BlockSize block_of(const GemmSpec& spec) {
  if (spec.uses_warpgroups) return warpgroup_block(spec);
  const GemmTile& tile = spec.tile;
  const int bytes = std::max(tile.stages * Layouts(spec).stage_bytes(), GemmBlock::sums_layout(spec).bytes());
  return {tile.threads(), PartialSums::barrier_bytes + bytes, tile.depth_blocks};
}

Size count_blocks(const GemmSpec& spec, AtPlanning get) {
  return get.product(spec.batch_extents) * ceil_div(get.product(spec.row_extents), spec.tile.rows) *
         ceil_div(get(spec.columns), spec.tile.columns);
}

}  // namespace jitney::kernels::cuda
