#include "kernels/cuda/gemm_block.h"

#include "kernels/cuda/overlap.h"
#include "kernels/cuda/search.h"
#include "kernels/cuda/threads.h"

namespace jitney::kernels::cuda {
namespace {

/// As `unravel`, by reciprocals that are worked out before the loop. The assembler would work them out in
/// each iteration, in a long chain of instructions.
Regs unravel_in_a_loop(Reg position, const Regs& extents) {
  Builder& b = *position.builder;
  if (b.target().index != i32) return unravel(position, extents);
  Regs index(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    const Reg extent = extents[axis];
    const Reg reciprocal = b.bits({u32}, UINT32_MAX) / b.convert(extent, u32);
    // Below 2^31, this is the quotient or one less.
    const Reg guess =
        b.convert((b.convert(b.convert(position, u32), u64) * b.convert(reciprocal, u64)) >> 32, i32);
    const Reg rest = position - guess * extent;
    index[axis] = select(rest < extent, rest, rest - extent);
    position = select(rest < extent, guess, guess + 1);
  }
  index[0] = position;
  return index;
}

}  // namespace

GemmBlock::GemmBlock(Builder& b, const GemmSpec& spec, int sums_offset)
    : b(b),
      spec(spec),
      threads(spec.tile.threads()),
      column_loop(spec.batch_extents.size() + spec.row_extents.size()),
      partial(b, sums_layout(spec), spec.tile.depth_warps, spec.tile.depth_blocks, sums_offset),
      columns(b.size(spec.columns)),
      warp(b, spec.engine, spec.dtype, spec.tile.rows / spec.tile.row_warps,
           spec.tile.columns / spec.tile.column_warps),
      row_extents_(integers_of(b, spec.row_extents)),
      depth_extents_(integers_of(b, spec.depth_extents)) {
  const GemmTile& tile = spec.tile;
  rows = product_of(b, row_extents_);
  depth = product_of(b, depth_extents_);
  Regs extents = integers_of(b, spec.batch_extents);
  extents.insert(extents.end(), {ceil_div(rows, tile.rows), ceil_div(columns, tile.columns)});
  batch = unravel(quotient(block_index(b), tile.depth_blocks), extents);
  first_column = batch.back() * tile.columns;
  first_row = batch[batch.size() - 2] * tile.rows;
  batch.resize(spec.batch_extents.size());
  std::tie(first_step_, steps) = partial.share_of(ceil_div(depth, tile.depth));

  const Reg number = quotient(thread_index(b), warp_size);
  warp_row = remainder(number, tile.row_warps) * (tile.rows / tile.row_warps);
  warp_column =
      remainder(quotient(number, tile.row_warps), tile.column_warps) * (tile.columns / tile.column_warps);
  warp_slice = quotient(number, tile.column_warps * tile.row_warps);
}

TileLayout GemmBlock::sums_layout(const GemmSpec& spec) {
  return TileLayout::across_depth(spec.dtype, spec.tile.depth_warps * spec.tile.rows, spec.tile.columns);
}

void GemmBlock::compute(const std::function<void()>& body) {
  if (spec.prefetch)
    b.intrinsic("prefetch_share", {b.buffer(spec.prefetch->buffer), b.integer(spec.prefetch->bytes)});
  if (!spec.live_rows) return body();
  await_earlier_kernels(b);
  rows = position_at(b, *spec.live_rows, b.index(0));
  b.when(first_row < rows, [&] {
    // Loaded here, the numbers of this thread's rows are not loaded again in each step.
    const int per_row = static_cast<int>(spec.tile.depth * size_of(spec.left.dtype) / copy_bytes);
    for (int row = 0; spec.left_fetch == Fetch::copies && row < spec.tile.rows; row += threads / per_row)
      row_counters(at_most(first_row + (row + quotient(thread_index(b), per_row)), rows - 1));
    body();
  });
}

void GemmBlock::await_operands() const {
  if (!spec.live_rows) await_earlier_kernels(b);
}

void GemmBlock::fetch_left(const SharedTile& tile, Reg step) const {
  fill_tile(tile, spec.left_fetch, threads, true,
            [&](Reg row, Reg k) { return left_source(first_row + row, first_k(step) + k); });
}

Source GemmBlock::source(const Access& operand, Fetch fetch, Reg fixed, Reg moving, Reg valid) const {
  const Reg start = b.buffer(operand.buffer);
  // For single elements, that many pointers would not fit the registers.
  if (fetch != Fetch::copies) return {start, fixed + moving, valid};
  return {b.offset(start, fixed * size_of(operand.dtype)), moving, valid};
}

Point GemmBlock::point_at(Reg row, Reg column) const {
  Regs counters = row_counters(at_most(first_row + row, rows - 1));
  counters.push_back(at_most(first_column + column, columns - spec.lanes));
  return {counters, static_cast<int>(column_loop), spec.lanes};
}

Regs GemmBlock::row_counters(Reg row) const {
  Regs counters = batch;
  for (Reg counter : unravel(spec.live_rows ? position_at(b, *spec.live_rows, row + 1) : row, row_extents_))
    counters.push_back(counter);
  return counters;
}

Source GemmBlock::left_source(Reg row, Reg k) const {
  const Regs outer = row_counters(at_most(row, rows - 1));
  Regs inner(column_loop + 1);
  for (Reg counter : unravel_in_a_loop(k, depth_extents_)) inner.push_back(counter);
  const DType natural = b.target().index == i64 ? u64 : u32;
  Reg valid = (k < depth) & (row < rows);
  for (const Guard& guard : spec.guards) {
    const Reg index = (b.size(guard.offset) + dot(b, guard.steps, outer)) + dot(b, guard.steps, inner);
    valid = valid & (b.convert(index, natural) < b.convert(b.size(guard.size), natural));
  }
  return source(spec.left, spec.left_fetch, dot(b, spec.left.steps, outer), dot(b, spec.left.steps, inner),
                valid);
}

}  // namespace jitney::kernels::cuda
