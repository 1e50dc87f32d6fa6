#pragma once

#include "kernels/cuda/partial_sums.h"
#include "kernels/cuda/warp_gemm.h"
#include "kernels/ir/expression.h"

namespace jitney::kernels::cuda {

/// The part of a GEMM that one block of threads computes: a tile of the result, and with split K a share of
/// its depth. Both pipelines and the epilogue take their addresses from here.
class GemmBlock {
 public:
  /// The partial sums start at `sums_offset` in shared memory.
  GemmBlock(Builder& b, const GemmSpec& spec, int sums_offset);

  /// One tile of accumulators for each warp that divides K, stacked vertically.
  static TileLayout sums_layout(const GemmSpec& spec);

  /// Runs `body` unless the block's rows are all padding. `body` must call `await_operands` once.
  void compute(const std::function<void()>& body);
  /// Before this, only constants may be read.
  void await_operands() const;

  Reg first_k(Reg step) const { return (first_step_ + step) * spec.tile.depth; }
  /// Starts to copy the left operand's tile for one of the block's steps.
  void fetch_left(const SharedTile& tile, Reg step) const;
  /// An element's source, as a part that is the same in all steps and a part that moves.
  Source source(const Access& operand, Fetch fetch, Reg fixed, Reg moving, Reg valid) const;
  /// The vector of the result at this place in the tile, clamped to the matrix.
  Point point_at(Reg row, Reg column) const;

  Builder& b;
  const GemmSpec& spec;
  int threads;
  size_t column_loop;
  PartialSums partial;
  Reg rows;
  Reg columns;
  Reg depth;
  Regs batch;
  Reg first_row;
  Reg first_column;
  /// How many stages of the depth the block goes through.
  Reg steps;

  /// This warp's accumulators, their corner in the tile, and its number among the warps that divide K.
  WarpGemm warp;
  Reg warp_row;
  Reg warp_column;
  Reg warp_slice;

 private:
  Regs row_counters(Reg row) const;
  Source left_source(Reg row, Reg k) const;

  Regs row_extents_;
  Regs depth_extents_;
  Reg first_step_;
};

}  // namespace jitney::kernels::cuda
