#pragma once

#include "kernels/cuda/shared_tile.h"

namespace jitney::kernels::cuda {

/// The GPU's micro-kernel: one warp's part of a matmul of tiles in shared memory.
///
/// For every engine, the accumulators are laid out as the tensor cores' 16 by 8 fragments: lane 4g + t has
/// columns 2t and 2t + 1 of rows g and g + 8.
class WarpGemm {
 public:
  /// `rows` and `columns` are multiples of 16.
  WarpGemm(Builder& b, Engine engine, DType dtype, int rows, int columns);

  Regs zeros() const;
  /// Calls `visit` for each pair of neighbouring accumulators, with their index, row and first column. Each
  /// lane must add `lane_row` and `lane_column` to those.
  void for_pairs(const std::function<void(int index, int row, int column)>& visit) const;
  Reg lane_row() const { return g_; }
  Reg lane_column(int run = 2) const { return t_ * run; }
  /// If the right operand's columns are reordered to suit, a lane has `run` neighbouring columns instead of
  /// two. `visit` gets the row and the first column of each such run, which `run_at` gives as a vector.
  void for_runs(int run, const std::function<void(int row, int column)>& visit) const;
  Reg run_at(const Regs& sums, int row, int column, int run) const;

  /// sums + left x right. The tiles start at the warp's corner. If `is_transposed`, a row of `right` is a
  /// column of the result, as it has to be for bytes.
  Regs multiply(Regs sums, const SharedTile& left, const SharedTile& right, bool is_transposed,
                int depth) const;
  /// For 16 rows of 16-bit operands, where the left one is still in the accumulators of an earlier matmul.
  Regs multiply_sums(Regs sums, const Regs& left, const SharedTile& right) const;

 private:
  int index_of(int row, int column) const {
    return (row / 16 * (columns_ / 8) + column / 8) * 4 + row % 16 / 8 * 2;
  }
  Regs multiply_scalars(const Regs& sums, const SharedTile& left, const SharedTile& right, bool is_transposed,
                        int depth) const;
  /// The fragments of all the warp's rows, four words for every 16; and of its columns, two for every 8.
  Regs left_fragments(const SharedTile& left, int k) const;
  Regs right_fragments(const SharedTile& right, bool is_transposed, int k) const;
  Reg load_tf32(const SharedTile& corner, int row, int column) const;
  void multiply_fragments(Regs& sums, const Regs& left, const Regs& right, DType operands) const;

  Builder& b_;
  Engine engine_;
  DType dtype_;
  int rows_;
  int columns_;
  Reg lane_;
  Reg g_;
  Reg t_;
};

}  // namespace jitney::kernels::cuda
