#pragma once

#include "kernels/ir/spec.h"
#include "runtime/base/arithmetic.h"

// Winograd's fast inner product (1968) trades one of two multiplications for two additions:
//
//   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1 = (w1 - a0) (a1 - w0) + a0 a1 + w0 w1
//
// The last two terms depend on the row alone and on the column alone, so they are summed once. Of each six
// steps of K, the first pair takes the first form, the second pair the second, and two stay plain FMAs. That
// keeps a CPU's adders as busy as its FMA units, and the opposite signs keep the corrections small.
//
// The sums are as accurate as plain ones only if both operands are dense and of one size. So each row is
// first scaled by a power of two. A row or a panel that does not qualify is multiplied the plain way.
namespace jitney::kernels {

inline constexpr int fast_period = 6;

/// The sign of the pair that starts at step `k` in the corrections, or 0 if none starts there.
constexpr float pair_sign(int64_t k, int64_t depth) {
  if (k >= depth / fast_period * fast_period) return 0;
  return k % fast_period == 0 ? 1.F : k % fast_period == 2 ? -1.F : 0.F;
}

/// A correction beyond this many times its operand's mean square, times the root of K, is not due to chance.
/// Its rounding errors would then exceed those of the sum.
inline constexpr double largest_correction = 4;

/// The places of what is known about a weight, in f32 elements.
template <class Integer>
struct WeightSummaryLayout {
  static constexpr int64_t line = cache_line / 4;

  explicit WeightSummaryLayout(Integer depth)
      : gains(round_up(depth, line) + signs), corrections(round_up(depth, line) + gains) {}

  /// The sum of squares that rows are scaled to; 0 if too few panels qualify.
  static constexpr int64_t energy = 0;
  /// For each step of K, its `pair_sign`.
  static constexpr int64_t signs = line;
  /// For each step of K, the mean square of its weights, as a multiple of their columns'.
  Integer gains;
  /// For each column, the signed sum of its pairs' products. A panel that does not qualify has NaN.
  Integer corrections;
};

/// The buffers that ScaleRowsSpec's kernel fills for a GEMM.
struct ScaledRows {
  /// [row][depth]
  int32_t elements = 0;
  /// Two f32 for each row: the reciprocal of its scale, which is 0 if it does not qualify, and its
  /// correction.
  int32_t summaries = 0;

  auto fields() const { return std::tie(elements, summaries); }
};

struct FastInnerProduct {
  int32_t weight_summary = 0;
  /// Without these, each task of the GEMM scales its own rows, in scratch memory.
  std::optional<ScaledRows> scaled_rows;
  /// The distance between scaled rows.
  Int row_bytes;
  /// Whether K is a multiple of `fast_period`.
  bool has_whole_periods = false;

  auto fields() const { return std::tie(weight_summary, scaled_rows, row_bytes, has_whole_periods); }
};

/// Tests and scales the rows of a GEMM's left operand, whose depth is contiguous.
struct ScaleRowsSpec {
  std::vector<Int> row_extents;
  Int depth;
  Int tasks;
  Access left;
  FastInnerProduct fast;
  /// The buffer that LiveRows describes.
  std::optional<int32_t> live_rows;

  auto fields() const { return std::tie(row_extents, depth, tasks, left, fast, live_rows); }
};

}  // namespace jitney::kernels
