#pragma once

#include <functional>

#include "kernels/cuda/spec.h"
#include "kernels/ir/builder.h"

// Matrix tiles in shared memory, and the copies that fill them from global memory.

namespace jitney::kernels::cuda {

/// The shape of a row-major matrix in shared memory.
struct TileLayout {
  DType dtype = f32;
  int rows = 0;
  int columns = 0;
  /// Elements from one row to the next. The gap puts the rows that a warp reads at once into different banks.
  int pitch = 0;
  /// In place of a gap, as `swizzled_row_bytes` describes. Such a tile can only be counted from its start.
  bool is_swizzled = false;

  /// `along_depth` is for a matmul operand whose rows lie along K, and `across_depth` for any other matrix.
  static TileLayout along_depth(DType dtype, int rows, int depth) {
    return {dtype, rows, depth, depth + copy_bytes / static_cast<int>(size_of(dtype))};
  }
  static TileLayout across_depth(DType dtype, int rows, int columns) {
    return {dtype, rows, columns, columns + 8};
  }
  static TileLayout swizzled(DType dtype, int rows) {
    const int depth = swizzled_row_bytes / static_cast<int>(size_of(dtype));
    return {dtype, rows, depth, depth, true};
  }

  int bytes() const { return rows * pitch * static_cast<int>(size_of(dtype)); }
};

struct SharedTile : TileLayout {
  Reg start;

  Reg at(const Arg& row, const Arg& column) const;
  /// The same matrix, counted from one of its elements.
  SharedTile from(const Arg& row, const Arg& column) const { return {*this, at(row, column)}; }
};

/// Where an element of a tile comes from. Unless it is `valid` it is zero, and its address is not read.
struct Source {
  Reg buffer;
  Reg element;
  Reg valid;
};

/// Makes the block's threads start to fill a tile. The copies are complete after `await_copies` and a
/// barrier. If `is_unrolled`, the parts of a thread's source addresses that are the same for every tile stay
/// in registers.
void fill_tile(const SharedTile& tile, Fetch fetch, int threads, bool is_unrolled,
               const std::function<Source(Reg row, Reg column)>& source);

inline void commit_copies(Builder& b) { b.intrinsic("commit_copies"); }
/// Waits for all but the newest `pending` groups of copies, and for the block's other threads.
void await_tiles(Builder& b, int pending);

/// An element offset: the sum of each loop's counter times its step. Loops without a counter are left out.
Reg dot(Builder& b, const std::vector<Int>& steps, const Regs& counters);

}  // namespace jitney::kernels::cuda
