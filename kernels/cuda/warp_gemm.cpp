#include "kernels/cuda/warp_gemm.h"

#include <algorithm>

#include "kernels/cuda/threads.h"
#include "kernels/ir/scalar.h"

namespace jitney::kernels::cuda {
namespace {

/// The elements in a row of one of the matrices that `load_matrices` reads.
int matrix_width(const SharedTile& tile) { return copy_bytes / static_cast<int>(size_of(tile.dtype)); }

void append(Regs& list, const Regs& more) { list.insert(list.end(), more.begin(), more.end()); }

}  // namespace

WarpGemm::WarpGemm(Builder& b, Engine engine, DType dtype, int rows, int columns)
    : b_(b),
      engine_(engine),
      dtype_(dtype),
      rows_(rows),
      columns_(columns),
      lane_(remainder(thread_index(b), warp_size)),
      g_(quotient(lane_, 4)),
      t_(remainder(lane_, 4)) {}

Regs WarpGemm::zeros() const {
  Regs sums(rows_ * columns_ / warp_size, b_.number({dtype_}, 0));
  return sums;
}

void WarpGemm::for_pairs(const std::function<void(int, int, int)>& visit) const {
  for_runs(2, [&](int row, int column) { visit(index_of(row, column), row, column); });
}

void WarpGemm::for_runs(int run, const std::function<void(int, int)>& visit) const {
  for (int row = 0; row < rows_; row += 8) {
    for (int column = 0; column < columns_; column += lanes_per_row * run) visit(row, column);
  }
}

Reg WarpGemm::run_at(const Regs& sums, int row, int column, int run) const {
  Regs lanes;
  lanes.reserve(run);
  for (int lane = 0; lane < run; ++lane)
    lanes.push_back(sums[index_of(row, column + lane / 2 * 8) + lane % 2]);
  return vector_of(lanes);
}

Regs WarpGemm::multiply(Regs sums, const SharedTile& left, const SharedTile& right, bool is_transposed,
                        int depth) const {
  if (engine_ == Engine::scalar) return multiply_scalars(sums, left, right, is_transposed, depth);
  for (int k = 0; k < depth; k += engine_ == Engine::tf32 ? 8 : 2 * matrix_width(left)) {
    const Regs rows = left_fragments(left, k);
    multiply_fragments(sums, rows, right_fragments(right, is_transposed, k), left.dtype);
  }
  return sums;
}

Regs WarpGemm::multiply_sums(Regs sums, const Regs& left, const SharedTile& right) const {
  const auto bits = [&](size_t index) {
    return b_.convert(b_.bitcast(cast(left[index], right.dtype), u16), u32);
  };
  // Two accumulator fragments, side by side, have the layout of one fragment of a left operand.
  for (size_t first = 0; first < left.size(); first += 8) {
    Regs words;
    for (size_t index = first; index < first + 8; index += 2)
      words.push_back(bits(index) | (bits(index + 1) << 16));
    multiply_fragments(sums, words, right_fragments(right, false, static_cast<int>(2 * first)), right.dtype);
  }
  return sums;
}

Regs WarpGemm::multiply_scalars(const Regs& sums, const SharedTile& left, const SharedTile& right,
                                bool is_transposed, int depth) const {
  const int run = copy_bytes / static_cast<int>(size_of(left.dtype));
  return b_.loop(0, depth, run, sums, [&](Reg k, Regs next) {
    const auto load = [&](const SharedTile& tile, int row, int column, int lanes) {
      return cast(b_.load({tile.dtype, lanes}, tile.at(row, column), {}, true), dtype_);
    };
    const SharedTile rows = left.from(lane_row(), k);
    const SharedTile columns = is_transposed ? right.from(lane_column(), k) : right.from(k, lane_column());
    Regs factors;
    for (int row = 0; row < rows_; row += 8) factors.push_back(load(rows, row, 0, run));
    for (int column = 0; column < columns_; column += 8) {
      Regs loaded;
      for (int i = 0; i < (is_transposed ? 2 : run); ++i)
        loaded.push_back(is_transposed ? load(columns, column + i, 0, run) : load(columns, i, column, 2));
      for (int i = 0; i < 2 * run; ++i) {
        const auto [step, side] = std::pair(i / 2, i % 2);
        const Reg factor = is_transposed ? lane_of(loaded[side], step) : lane_of(loaded[step], side);
        for (int row = 0; row < rows_; row += 8) {
          Reg& sum = next[index_of(row, column) + side];
          sum = mul_add(lane_of(factors[row / 8], step), factor, sum);
        }
      }
    }
    return next;
  });
}

Reg WarpGemm::load_tf32(const SharedTile& corner, int row, int column) const {
  return b_.call("f32_to_tf32", {u32}, {cast(b_.load({corner.dtype}, corner.at(row, column)), f32)});
}

Regs WarpGemm::left_fragments(const SharedTile& left, int k) const {
  Regs words;
  for (int row = 0; row < rows_; row += 16) {
    if (engine_ != Engine::tf32) {
      const SharedTile own = left.from(remainder(lane_, 16), quotient(lane_, 16) * matrix_width(left));
      append(words, b_.intrinsic("load_matrices", {own.at(row, k)}, {u32}, 4));
      continue;
    }
    for (int word = 0; word < 4; ++word)
      words.push_back(load_tf32(left.from(g_, t_), row + word % 2 * 8, k + word / 2 * 4));
  }
  return words;
}

Regs WarpGemm::right_fragments(const SharedTile& right, bool is_transposed, int k) const {
  Regs words;
  if (engine_ == Engine::tf32) {
    for (int column = 0; column < columns_; column += 8) {
      for (const int step : {k, k + 4})
        words.push_back(is_transposed ? load_tf32(right.from(g_, t_), column, step)
                                      : load_tf32(right.from(t_, g_), step, column));
    }
    return words;
  }
  // The four matrices are the two halves of the depth for 8 columns, and the same for the next 8.
  const Reg later_columns = quotient(lane_, 16) * 8;
  const SharedTile own = is_transposed ? right.from(remainder(lane_, 8) + later_columns,
                                                    remainder(quotient(lane_, 8), 2) * matrix_width(right))
                                       : right.from(remainder(lane_, 16), later_columns);
  for (int column = 0; column < columns_; column += 16) {
    append(words, is_transposed ? b_.intrinsic("load_matrices", {own.at(column, k)}, {u32}, 4)
                                : b_.intrinsic("load_matrices_transposed", {own.at(k, column)}, {u32}, 4));
  }
  return words;
}

void WarpGemm::multiply_fragments(Regs& sums, const Regs& left, const Regs& right, DType operands) const {
  const std::string name = engine_ == Engine::tf32 ? "mma_tf32" : "mma_" + std::string(to_string(operands));
  for (int row = 0; row < rows_; row += 16) {
    for (int column = 0; column < columns_; column += 8) {
      const auto own = sums.begin() + index_of(row, column);
      Regs arguments(left.begin() + row / 4, left.begin() + row / 4 + 4);
      arguments.insert(arguments.end(), {right[column / 4], right[column / 4 + 1]});
      arguments.insert(arguments.end(), own, own + 4);
      std::ranges::copy(b_.intrinsic(name, arguments, {dtype_}, 4), own);
    }
  }
}

}  // namespace jitney::kernels::cuda
