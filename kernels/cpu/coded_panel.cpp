#include "kernels/cpu/coded_panel.h"

#include <bit>
#include <cmath>

#include "kernels/scalar.h"

namespace jitney::kernels {
namespace {

// The codes stream from main memory, a line in about 15 cycles. This far ahead covers its latency.
constexpr int64_t lead_bytes = 3072;
constexpr int fraction_bits = 23;

}  // namespace

CodedPanel::CodedPanel(Builder& b, const CodeBlocks& blocks, const Tile& tile, Reg codes, Reg panel,
                       Reg depth)
    : b_(b),
      blocks_(blocks),
      vectors_(tile.vectors),
      vector_{f32, b.target().lanes()},
      per_word_(32 / blocks.bits),
      codes_(codes),
      depth_(depth),
      block_size_(b.index(int64_t{1} << blocks.size_log2)),
      first_block_(panel * (depth >> blocks.size_log2)) {}

Reg CodedPanel::parameter(const Access& access, Reg block, int vector) {
  const int64_t bytes = vector_.lanes * size_of(access.dtype);
  const Reg row = b_.offset(b_.buffer(access.buffer), (first_block_ + block) * (vectors_ * bytes));
  return cast(b_.read(vector_.with(access.dtype), b_.offset(row, vector * bytes)), f32);
}

Reg CodedPanel::zero_point(Reg block, int vector) {
  return blocks_.has_zero_points ? parameter(blocks_.zero_points, block, vector)
                                 : b_.number(vector_, 1 << (blocks_.bits - 1));
}

Reg CodedPanel::words_at(Reg k, int vector) {
  const Reg row =
      b_.offset(codes_, k * (vectors_ * b_.target().vector_bytes) >> std::countr_zero<unsigned>(per_word_));
  const int bytes = vector * b_.target().vector_bytes;
  if (bytes % cache_line == 0) b_.prefetch(b_.offset(row, bytes + lead_bytes), 1);
  return b_.load(vector_.with(u32), b_.offset(row, bytes));
}

/// The code's bits become the fraction of a float in which they count as ones, so that one subtraction both
/// converts and centres it. A shift serves a whole byte of codes.
Reg CodedPanel::centred(Reg words, int index, Reg zero_point) {
  const int position = index * blocks_.bits;
  const int within_byte = position % 8;
  const auto base = static_cast<float>(std::ldexp(1.0, fraction_bits - within_byte));
  const Reg byte = position < 8 ? words : words >> (position - within_byte);
  const Reg raised =
      b_.bitcast((byte & (((1 << blocks_.bits) - 1) << within_byte)) | std::bit_cast<int>(base), f32);
  // The sum with the base is exact only for whole numbers.
  const bool is_whole = !blocks_.has_zero_points || !is_float(blocks_.zero_points.dtype);
  return is_whole ? raised - (zero_point + base) : (raised - base) - zero_point;
}

void CodedPanel::decode_into(Reg destination, Reg first, Reg depth) {
  const int vector_bytes = b_.target().vector_bytes;
  b_.loop(0, depth, per_word_, [&](Reg k) {
    const Reg block = (first + k) >> blocks_.size_log2;
    const Reg rows = b_.offset(destination, k * (vectors_ * vector_bytes));
    for (int vector = 0; vector < vectors_; ++vector) {
      const Reg words = words_at(first + k, vector);
      const Reg scale = parameter(blocks_.scales, block, vector);
      for (int index = 0; index < per_word_; ++index) {
        b_.store(b_.offset(rows, (index * vectors_ + vector) * vector_bytes),
                 centred(words, index, zero_point(block, vector)) * scale);
      }
    }
  });
}

void CodedPanel::multiply_row(Reg row, Reg step_bytes, Reg sums) {
  const Regs zeros(vectors_, b_.number(vector_, 0));
  const Regs totals = b_.loop(0, depth_ >> blocks_.size_log2, 1, zeros, [&](Reg block, Regs before) {
    const Reg first = block * block_size_;
    const Regs unscaled = b_.loop(first, first + block_size_, per_word_, zeros, [&](Reg k, Regs sum) {
      Regs words;
      for (int vector = 0; vector < vectors_; ++vector) words.push_back(words_at(k, vector));
      for (int index = 0; index < per_word_; ++index) {
        const Reg factor = b_.load({f32}, b_.offset(b_.offset(row, k * step_bytes), step_bytes * index));
        for (int vector = 0; vector < vectors_; ++vector)
          sum[vector] =
              mul_add(factor, centred(words[vector], index, zero_point(block, vector)), sum[vector]);
      }
      return sum;
    });
    for (int vector = 0; vector < vectors_; ++vector)
      before[vector] = mul_add(unscaled[vector], parameter(blocks_.scales, block, vector), before[vector]);
    return before;
  });
  for (int vector = 0; vector < vectors_; ++vector)
    b_.store(b_.offset(sums, vector * b_.target().vector_bytes), totals[vector]);
}

}  // namespace jitney::kernels
