// Each warpgroup (four warps) multiplies 64 rows of the block's tile by `wgmma`, which reads both operands
// from shared memory while the threads go on to fetch later stages.
//
// The weight is packed as the stages hold it, so the copy engine (TMA) moves a stage in one bulk copy and
// needs no tensor map. The left operand comes by `cp.async`, since its rows may be a convolution's windows or
// a list of tokens.
#include "kernels/cuda/warpgroup_gemm.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cuda/gemm_epilogue.h"
#include "kernels/cuda/threads.h"

namespace jitney::kernels::cuda {
namespace {

/// A step's multiplies go on during the next step if the pipeline can spare them a stage.
int pending_multiplies(const GemmTile& tile) { return tile.stages > 3 ? 1 : 0; }

// The swizzle repeats after this many bytes, and tiles start at multiples of it. The barriers come first.
constexpr int tile_alignment = 1024;
constexpr int registers_of_a_multiprocessor = 64 * 1024;
constexpr int most_registers = 255;
// For addresses, guards and the epilogue's arithmetic.
constexpr int working_registers = 40;

int stage_bytes(const GemmTile& tile) { return (tile.rows + tile.columns) * swizzled_row_bytes; }

int spare_registers(const GemmTile& tile) {
  const int own =
      std::min(most_registers, registers_of_a_multiprocessor / (tile.threads() * tile.resident_blocks));
  return own - tile.rows * tile.columns / tile.threads() - working_registers;
}

class WarpgroupGemmWriter {
 public:
  WarpgroupGemmWriter(Builder& b, const GemmSpec& spec)
      : b_(b),
        spec_(spec),
        tile_(spec.tile),
        block_(b, spec, tile_alignment),
        epilogue_(block_, spare_registers(tile_)),
        lead_(tile_.stages - 1 - pending_multiplies(tile_)),
        is_first_thread_(equal(thread_index(b), 0)) {}

  void write(Constants constants) {
    block_.compute([&] {
      start(constants);
      const Reg zeros = b_.number({f32, tile_.rows * tile_.columns / tile_.threads()}, 0);
      const Reg pending = b_.loop(0, block_.steps, 1, {zeros}, [&](Reg step, const Regs& sums) {
        return Regs{multiply(step, sums[0])};
      })[0];
      const Reg vector = await_multiplies(pending, 0);
      Regs sums;
      for (int lane = 0; lane < vector.type().lanes; ++lane) sums.push_back(lane_of(vector, lane));
      epilogue_.finish(sums);
    });
  }

 private:
  void start(Constants constants) {
    block_.partial.prepare();
    b_.when(is_first_thread_, [&] {
      b_.intrinsic("init_barriers", {barrier_of(b_.index(0)), b_.number({i32}, tile_.stages)});
      b_.loop(0, at_most(block_.steps, tile_.stages), 1, [&](Reg step) { fetch_weights(step); });
    });
    epilogue_.load_ahead(&constants);
    block_.await_operands();
    b_.loop(0, lead_, 1, [&](Reg step) { fetch_left_if_any(step); });
    epilogue_.load_ahead(nullptr);
  }

  Reg multiply(Reg step, Reg sums) {
    b_.intrinsic(fmt::format("await_copies<{}>", lead_ - 1));
    b_.intrinsic("publish_tiles");
    // Past this barrier, every warpgroup has finished with the stage that the fetches fill.
    barrier(b_);
    b_.intrinsic("await_barrier", {barrier_of(step), b_.convert(quotient(step, tile_.stages) & 1, i32)});
    const Reg rows = b_.offset(
        stage(step), quotient(block_.warp_row, warpgroup_rows) * (warpgroup_rows * swizzled_row_bytes));
    const Reg columns = b_.offset(weights_in(step), block_.warp_column * swizzled_row_bytes);
    sums = b_.intrinsic(fmt::format("multiply_tiles_{}", to_string(spec_.left.dtype)), {sums, rows, columns},
                        sums.type(), 1)[0];
    const Reg next = step + lead_;
    b_.when(is_first_thread_ & (next >= tile_.stages) & (next < block_.steps), [&] { fetch_weights(next); });
    fetch_left_if_any(next);
    return await_multiplies(sums, pending_multiplies(tile_));
  }

  Reg await_multiplies(Reg sums, int pending) {
    return b_.intrinsic(fmt::format("await_multiplies<{}>", pending), {sums}, sums.type(), 1)[0];
  }

  Reg stage(Reg step) {
    return b_.offset(shared_memory(b_), remainder(step, tile_.stages) * stage_bytes(tile_) + tile_alignment);
  }
  Reg weights_in(Reg step) { return b_.offset(stage(step), tile_.rows * swizzled_row_bytes); }
  Reg barrier_of(Reg step) {
    return b_.offset(shared_memory(b_), remainder(step, tile_.stages) * 8 + PartialSums::barrier_bytes);
  }

  void fetch_left_if_any(Reg step) {
    b_.when(step < block_.steps, [&] {
      block_.fetch_left({TileLayout::swizzled(spec_.left.dtype, tile_.rows), stage(step)}, step);
    });
    commit_copies(b_);
  }

  /// The columns past the weight's end keep whatever the stage held, since nobody stores their sums.
  void fetch_weights(Reg step) {
    const Reg packed_columns = round_up(block_.columns, weight_tile_columns);
    const Reg first = quotient(block_.first_k(step), tile_.depth) * packed_columns + block_.first_column;
    const Reg bytes =
        b_.convert(at_most(packed_columns - block_.first_column, tile_.columns) * swizzled_row_bytes, i32);
    b_.intrinsic("copy_bulk",
                 {weights_in(step), b_.offset(b_.buffer(spec_.right.buffer), first * swizzled_row_bytes),
                  bytes, barrier_of(step)});
  }

  Builder& b_;
  const GemmSpec& spec_;
  const GemmTile& tile_;
  GemmBlock block_;
  GemmEpilogue epilogue_;
  /// How many steps the fetches are ahead of the multiplies.
  int lead_;
  Reg is_first_thread_;
};

}  // namespace

void write_warpgroup_gemm(Builder& b, const GemmSpec& spec, Constants constants) {
  WarpgroupGemmWriter(b, spec).write(constants);
}

BlockSize warpgroup_block(const GemmSpec& spec) {
  const GemmTile& tile = spec.tile;
  return {.threads = tile.threads(),
          .cluster = tile.depth_blocks,
          .resident = tile.resident_blocks,
          .uses_warpgroups = true};
}

int warpgroup_shared_bytes(const GemmSpec& spec, AtPlanning get) {
  const GemmTile& tile = spec.tile;
  const auto steps = static_cast<int>(
      smaller(ceil_div(get.product(spec.depth_extents), tile.depth * tile.depth_blocks), tile.stages).fix());
  const int sums = GemmEpilogue::stays_in_registers(spec) ? 0 : GemmBlock::sums_layout(spec).bytes();
  return tile_alignment + std::max(steps * stage_bytes(tile), sums);
}

}  // namespace jitney::kernels::cuda
