#pragma once

#include "kernels/cuda/shared_tile.h"

namespace jitney::kernels::cuda {

/// Combines the partial results of split K or split KV, in which several warps of a block, or the blocks of a
/// cluster, each compute a slice of one tile's sum. Each block owns an equal share of the tile's rows. It
/// receives all the parts of those in its shared memory, and combines them in a fixed order.
///
/// Between blocks, the parts travel as asynchronous stores that count their bytes at the owner's barrier. A
/// barrier of the cluster that ordered memory would wait for the L2 cache instead.
class PartialSums {
 public:
  /// The start of shared memory is kept for that barrier.
  static constexpr int barrier_bytes = 128;

  /// `layout` has the rows of the tile once for each of a block's `slices`. They lie from `offset` on.
  PartialSums(Builder& b, const TileLayout& layout, int slices, int blocks, int offset);

  // Every thread calls these four, in this order.
  void prepare() const;
  /// Returns once no block uses the memory of the parts for anything else.
  void await_free_memory() const;
  /// Hands over some neighbouring elements of one of this block's slices, if `is_wanted`.
  void send(Reg slice, Reg row, const Arg& column, Reg vector, Reg is_wanted) const;
  /// Each slice must have sent `elements` for each of the tile's rows below `rows`, and nothing else.
  void await_parts(Reg rows, int elements) const;

  int parts() const { return slices_ * blocks_; }
  int own_rows() const { return own_rows_; }
  Reg first_own_row() const { return rank_ * own_rows_; }
  /// The address of one part of an element, whose row counts from the first own one.
  Reg inbox(int part, Reg row, const Arg& column) const;
  Reg sum_at(Reg row, Reg column, int lanes) const;

  /// This block's share of `count` steps, as its first step and their number. That is at least 1 if there are
  /// no fewer steps than blocks.
  std::pair<Reg, Reg> share_of(Reg count) const;

 private:
  Builder& b_;
  SharedTile parts_;
  int slices_;
  int blocks_;
  int own_rows_;
  Reg rank_;
};

}  // namespace jitney::kernels::cuda
