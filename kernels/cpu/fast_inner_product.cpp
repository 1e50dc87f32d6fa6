#include "kernels/cpu/fast_inner_product.h"

#include <numbers>

#include "kernels/cpu/families.h"
#include "kernels/cpu/rows.h"
#include "kernels/ir/scalar.h"

namespace jitney::kernels {
namespace {

// Within this range of a row's sum of squares, nothing overflows or underflows. NaN is outside.
constexpr double least_energy = 0x1p-60;
constexpr double most_energy = 0x1p60;
// Every step rounds at the size of the whole row, where a plain sum adds zeros exactly. So a few elements
// must not hold all of a row. This is the least of (sum |a|)^2 / (K sum a^2), the share that counts, which is
// 0.64 for normal noise.
constexpr double least_density = 1.0 / 7;
// Nor may the large elements be those that meet small weights.
constexpr double least_gain = 0.5;

struct RowSums {
  Reg magnitudes, energy, gained_energy, correction;
};

RowSums sums_of(Builder& b, Reg row, Reg depth, Reg summary) {
  const Type vector{f32, b.target().lanes()};
  const WeightSummaryLayout layout(depth);
  std::vector<int> partners(vector.lanes);
  for (int lane = 0; lane < vector.lanes; ++lane) partners[lane] = lane ^ 1;
  const auto add = [&](Reg k, Reg mask, const Regs& sums) {
    const Reg loaded = b.load(vector, b.offset(row, k * 4), mask);
    const Reg x = mask ? select(mask, loaded, 0) : loaded;
    const auto listed = [&](const Arg& start) {
      return b.load(vector, b.offset(b.offset(summary, start * b.index(4)), k * 4));
    };
    const Reg square = x * x;
    return Regs{sums[0] + apply_op(ScalarOp::abs, {x}), sums[1] + square,
                mul_add(square, listed(layout.gains), sums[2]),
                mul_add(x * listed(layout.signs), b.shuffle(x, x, partners), sums[3])};
  };
  Regs sums = for_vectors(b, b.index(0), depth, vector.lanes, Regs(4, b.number(vector, 0)), add);
  for (Reg& sum : sums) sum = reduce_lanes(ScalarOp::add, sum);
  return {sums[0], sums[1], sums[2], sums[3]};
}

Reg qualifies(const RowSums& row, Reg depth) {
  const Reg count = cast(depth, f32);
  return (row.energy > least_energy) & (row.energy < most_energy) &
         (row.magnitudes * row.magnitudes >= row.energy * (count * least_density)) &
         (row.gained_energy >= row.energy * least_gain) &
         (apply_op(ScalarOp::abs, {row.correction}) * apply_op(ScalarOp::sqrt, {count}) <=
          row.energy * largest_correction);
}

Reg nearest_power_of_two(Builder& b, Reg x) {
  constexpr int exponent_bits = 0x7f800000;
  return b.bitcast(b.bitcast(x * std::numbers::sqrt2, i32) & exponent_bits, f32);
}

}  // namespace

RowScaler::RowScaler(Builder& b, const FastInnerProduct& spec, Reg depth, Reg scratch, Reg rows)
    : b_(b),
      spec_(spec),
      depth_(depth),
      elements_(spec.scaled_rows ? b.buffer(spec.scaled_rows->elements) : scratch),
      summaries_(spec.scaled_rows ? b.buffer(spec.scaled_rows->summaries) : elements(rows)) {}

void RowScaler::scale(Reg slot, Reg row) const {
  const Type vector{f32, b_.target().lanes()};
  const Reg weights = b_.buffer(spec_.weight_summary);
  const Reg wanted_energy = b_.read({f32}, b_.offset(weights, 4 * WeightSummaryLayout<Reg>::energy));
  b_.store(summary(slot), b_.number({f32}, 0));
  b_.when(wanted_energy > 0.0, [&] {
    const RowSums sums = sums_of(b_, row, depth_, weights);
    b_.when(qualifies(sums, depth_), [&] {
      const Reg scale = nearest_power_of_two(b_, apply_op(ScalarOp::sqrt, {wanted_energy / sums.energy}));
      b_.store(summary(slot), 1.0 / scale);
      b_.store(b_.offset(summary(slot), 4), sums.correction * scale * scale);
      for_vectors(b_, b_.index(0), depth_, vector.lanes, {}, [&](Reg k, Reg mask, const Regs&) {
        b_.store(b_.offset(elements(slot), k * 4), b_.load(vector, b_.offset(row, k * 4), mask) * scale);
        return Regs{};
      });
    });
  });
}

Reg RowScaler::elements(Reg slot) const { return b_.offset(elements_, slot * b_.integer(spec_.row_bytes)); }

Reg RowScaler::inverse_scale(Reg slot) const { return summary_field(slot, 0); }

Reg RowScaler::correction(Reg slot) const { return summary_field(slot, 1); }

Reg RowScaler::summary_field(Reg slot, int field) const {
  const Reg address = b_.offset(summary(slot), 4 * field);
  return spec_.scaled_rows ? b_.read({f32}, address) : b_.load({f32}, address);
}

void write_kernel(Builder& b, const ScaleRowsSpec& spec) {
  const RowScaler scaler(b, spec.fast, b.integer(spec.depth));
  const Regs extents = integers_of(b, spec.row_extents);
  Reg rows = b.index(1);
  for (const Reg extent : extents) rows = rows * extent;
  if (spec.live_rows) rows = b.read({}, b.buffer(*spec.live_rows));
  const auto start_of = [&](Reg task) { return task * rows / b.integer(spec.tasks); };

  b.loop_if_any(start_of(b.first_task()), start_of(b.end_task()), 1, {}, [&](Reg position, const Regs&) {
    const Reg number =
        spec.live_rows ? b.load({}, b.offset(b.buffer(*spec.live_rows), position * 8 + 8)) : position;
    scaler.scale(number, address_of(b, spec.left, unravel(number, extents)));
    return Regs{};
  });
}

void FastOperands::sort_rows(Reg count, const std::function<Reg(Reg row)>& slot_of) {
  qualified_ = b_.loop(0, count, 1, {b_.index(0)}, [&](Reg row, const Regs& qualified) {
    const Reg slot = slot_of(row);
    const Reg is_fast = rows_.inverse_scale(slot) > 0.0;
    const Reg position = select(is_fast, qualified[0], count - 1 - (row - qualified[0]));
    b_.store(b_.offset(order_, position * 8), slot);
    return Regs{select(is_fast, qualified[0] + 1, qualified[0])};
  })[0];
}

Reg FastOperands::slot_at(Reg position) const { return b_.load({}, b_.offset(order_, position * 8)); }

Reg FastOperands::fast_rows(Reg first_column) const {
  const Reg correction = column_corrections(first_column, 1);
  return select(equal(correction, correction), qualified_, 0);
}

Reg FastOperands::corrected(Reg sums, Reg is_fast, Reg slot, Reg column) const {
  // The choices are made once for a tile or a row, and leave a plain sum as it is.
  const Reg of_columns = select(is_fast, column_corrections(column, sums.type().lanes), 0);
  return (sums - (of_columns + select(is_fast, rows_.correction(slot), 0))) *
         select(is_fast, rows_.inverse_scale(slot), 1);
}

Reg FastOperands::column_corrections(Reg column, int lanes) const {
  return b_.read({f32, lanes}, b_.offset(b_.buffer(spec_.weight_summary),
                                         (WeightSummaryLayout(depth_).corrections + column) * 4));
}

}  // namespace jitney::kernels
