// A block makes one tile of a product. Its operands stream through a ring of stages in shared memory, and its
// sums pass through there too, so that the epilogue is one small loop with coalesced stores.
#include <algorithm>

#include "kernels/cuda/families.h"
#include "kernels/cuda/overlap.h"
#include "kernels/cuda/threads.h"
#include "kernels/cuda/warp_product.h"
#include "kernels/expression.h"

namespace jitney::kernels::cuda {
namespace {

// An epilogue is unrolled, with its loads started ahead of the sums, up to this many trips and loaded
// vectors.
constexpr int most_unrolled_trips = 8;
constexpr int most_early_vectors = 16;

struct Layouts {
  explicit Layouts(const ProductSpec& spec)
      : left(TileLayout::along_depth(spec.left.dtype, spec.tile.rows, spec.tile.depth)),
        right(spec.right_is_transposed
                  ? TileLayout::along_depth(spec.right.dtype, spec.tile.columns, spec.tile.depth)
                  : TileLayout::across_depth(spec.right.dtype, spec.tile.depth, spec.tile.columns)),
        sums(TileLayout::across_depth(spec.dtype, spec.tile.depth_warps * spec.tile.rows,
                                      spec.tile.columns)) {}

  int stage_bytes() const { return left.bytes() + right.bytes(); }

  TileLayout left;
  TileLayout right;
  /// One tile below the other, for the warps that divide the depth.
  TileLayout sums;
};

/// A vector of the result: where it is in the tile, the nearest one inside the product, and what the epilogue
/// has loaded for it.
struct Place {
  Reg row;
  Reg column;
  Point point;
  Regs loaded = {};
};

class ProductWriter {
 public:
  ProductWriter(Builder& b, const ProductSpec& spec)
      : b_(b),
        spec_(spec),
        tile_(spec.tile),
        layouts_(spec),
        threads_(block_of(spec).threads),
        row_extents_(integers_of(b, spec.row_extents)),
        depth_extents_(integers_of(b, spec.depth_extents)),
        rows_(product_of(b, row_extents_)),
        columns_(b.size(spec.columns)),
        depth_(product_of(b, depth_extents_)),
        column_loop_(spec.batch_extents.size() + spec.row_extents.size()) {
    Regs extents = integers_of(b, spec.batch_extents);
    extents.insert(extents.end(), {ceil_div(rows_, tile_.rows), ceil_div(columns_, tile_.columns)});
    batch_ = unravel(block_index(b), extents);
    first_column_ = batch_.back() * tile_.columns;
    first_row_ = batch_[batch_.size() - 2] * tile_.rows;
    batch_.resize(spec.batch_extents.size());
  }

  void write(Constants constants) {
    const int warp_rows = tile_.rows / tile_.row_warps;
    const int warp_columns = tile_.columns / tile_.column_warps;
    const int warp_depth = tile_.depth / tile_.depth_warps;
    const Reg warp = quotient(thread_index(b_), warp_size);
    const Reg column = remainder(warp, tile_.column_warps) * warp_columns;
    const Reg row = remainder(quotient(warp, tile_.column_warps), tile_.row_warps) * warp_rows;
    const Reg slice = quotient(warp, tile_.column_warps * tile_.row_warps);
    const Reg k = slice * warp_depth;
    const WarpProduct product(b_, spec_.engine, spec_.dtype, warp_rows, warp_columns);

    const Reg steps = ceil_div(depth_, tile_.depth);
    start(steps, constants);
    const Regs sums = b_.loop(0, steps, 1, product.zeros(), [&](Reg step, const Regs& before) {
      // Past this barrier, every warp is through with the stage that the fetch fills.
      await_tiles(b_, tile_.stages - 2);
      fetch_if_any(step + (tile_.stages - 1), steps, true);
      const auto [left, right] = stage(step);
      return product.multiply(before, left.from(row, k),
                              spec_.right_is_transposed ? right.from(column, k) : right.from(k, column),
                              spec_.right_is_transposed, warp_depth);
    });
    await_tiles(b_, 0);
    const SharedTile all{layouts_.sums, shared_memory(b_)};
    product.store(sums, all.from(slice * tile_.rows + row, column));
    barrier(b_);
    finish(all);
  }

 private:
  std::pair<SharedTile, SharedTile> stage(Reg step) {
    const Reg start = b_.offset(shared_memory(b_), remainder(step, tile_.stages) * layouts_.stage_bytes());
    return {{layouts_.left, start}, {layouts_.right, b_.offset(start, layouts_.left.bytes())}};
  }

  Regs row_counters(Reg row) {
    Regs counters = batch_;
    for (Reg counter : unravel(row, row_extents_)) counters.push_back(counter);
    return counters;
  }

  /// Fills all the stages but one, and starts the epilogue's loads. Whatever is constant goes first.
  void start(Reg steps, Constants constants) {
    const bool right_is_early = constants.include(spec_.right);
    if (right_is_early) b_.loop(0, at_most(steps, tile_.stages - 1), 1, [&](Reg step) { fetch_right(step); });
    const int trips = ceil_div(tile_.rows * per_row(), threads_);
    if (trips <= most_unrolled_trips && trips * count_loads(spec_.epilogue) <= most_early_vectors) {
      for (int trip = 0; trip < trips; ++trip) places_.push_back(place_of(b_.index(trip * threads_)));
    }
    for (Place& place : places_) place.loaded = start_loads(b_, spec_.epilogue, place.point, {}, &constants);
    if (!spec_.prefetched_bytes.is(0)) {
      b_.intrinsic("prefetch_share", {b_.buffer(spec_.right.buffer), b_.integer(spec_.prefetched_bytes)});
    }
    await_earlier_kernels(b_);
    b_.loop(0, tile_.stages - 1, 1, [&](Reg step) { fetch_if_any(step, steps, !right_is_early); });
    for (Place& place : places_) place.loaded = start_loads(b_, spec_.epilogue, place.point, place.loaded);
  }

  void fetch_if_any(Reg step, Reg steps, bool with_right) {
    b_.when(step < steps, [&] {
      fill_tile(stage(step).first, spec_.left_fetch, threads_, true,
                [&](Reg row, Reg k) { return left_source(first_row_ + row, step * tile_.depth + k); });
      if (with_right) fetch_right(step);
    });
    commit_copies(b_);
  }

  /// The part of an address that stays the same from step to step is worked out once.
  Source source(const Access& operand, Reg fixed, Reg moving, Reg valid) {
    const Reg start = b_.buffer(operand.buffer);
    // For single elements, that many pointers would not fit the registers.
    if ((&operand == &spec_.left ? spec_.left_fetch : spec_.right_fetch) != Fetch::copies)
      return {start, fixed + moving, valid};
    return {b_.offset(start, fixed * size_of(operand.dtype)), moving, valid};
  }

  void fetch_right(Reg step) {
    const Reg first = step * tile_.depth;
    fill_tile(stage(step).second, spec_.right_fetch, threads_, true, [&](Reg k, Reg column) {
      if (spec_.right_is_transposed) std::swap(k, column);
      const std::vector<Int>& steps = spec_.right.steps;
      column = first_column_ + column;
      return source(
          spec_.right,
          dot(b_, steps, batch_) + column * b_.size(steps[column_loop_]) + k * b_.size(steps.back()),
          first * b_.size(steps.back()), first < select(column < columns_, depth_ - k, 0));
    });
  }

  Source left_source(Reg row, Reg k) {
    const Regs outer = row_counters(at_most(row, rows_ - 1));
    Regs inner(column_loop_ + 1);
    for (Reg counter : unravel(k, depth_extents_)) inner.push_back(counter);
    const DType natural = b_.target().index == i64 ? u64 : u32;
    Reg valid = k < depth_;
    for (const Guard& guard : spec_.guards) {
      const Reg index = (b_.size(guard.offset) + dot(b_, guard.steps, outer)) + dot(b_, guard.steps, inner);
      valid = valid & (b_.convert(index, natural) < b_.convert(b_.size(guard.size), natural));
    }
    return source(spec_.left, dot(b_, spec_.left.steps, outer), dot(b_, spec_.left.steps, inner), valid);
  }

  int per_row() const { return tile_.columns / spec_.lanes; }

  /// This thread's vector among those from number `first` on.
  Place place_of(Reg first) {
    const Reg thread = thread_index(b_);
    const bool stays = threads_ % per_row() == 0;
    const Reg row =
        stays ? first / per_row() + quotient(thread, per_row()) : quotient(first + thread, per_row());
    const Reg column = remainder(stays ? thread : first + thread, per_row()) * spec_.lanes;
    Regs counters = row_counters(at_most(first_row_ + row, rows_ - 1));
    counters.push_back(at_most(first_column_ + column, columns_ - spec_.lanes));
    return {row, column, {counters, static_cast<int>(column_loop_), spec_.lanes}};
  }

  void finish(const SharedTile& sums) {
    const auto finish_place = [&](const Place& place) {
      const Reg is_wanted =
          (place.row < at_most(rows_ - first_row_, tile_.rows)) & (first_column_ + place.column < columns_);
      b_.when(is_wanted, [&] {
        Reg sum;
        for (int slice = 0; slice < tile_.depth_warps; ++slice) {
          const Reg part = b_.load({spec_.dtype, spec_.lanes},
                                   sums.from(place.row, place.column).at(slice * tile_.rows, 0), {}, true);
          sum = sum ? sum + part : part;
        }
        finish_point(b_, spec_.epilogue, spec_.result, place.point, sum, place.loaded);
      });
    };
    std::ranges::for_each(places_, finish_place);
    if (places_.empty())
      b_.loop(0, tile_.rows * per_row(), threads_, [&](Reg first) { finish_place(place_of(first)); });
  }

  Builder& b_;
  const ProductSpec& spec_;
  const ProductTile& tile_;
  Layouts layouts_;
  int threads_;
  Regs row_extents_;
  Regs depth_extents_;
  Reg rows_;
  Reg columns_;
  Reg depth_;
  size_t column_loop_;
  Regs batch_;
  Reg first_row_;
  Reg first_column_;
  /// Empty unless the epilogue is unrolled.
  std::vector<Place> places_;
};

}  // namespace

void write_kernel(Builder& b, const ProductSpec& spec, Constants constants) {
  ProductWriter(b, spec).write(constants);
}

BlockSize block_of(const ProductSpec& spec) {
  const ProductTile& tile = spec.tile;
  const Layouts layouts(spec);
  return {tile.row_warps * tile.column_warps * tile.depth_warps * warp_size,
          std::max(tile.stages * layouts.stage_bytes(), layouts.sums.bytes())};
}

int64_t count_blocks(const ProductSpec& spec, Integers get) {
  return get.product(spec.batch_extents) * ceil_div(get.product(spec.row_extents), spec.tile.rows) *
         ceil_div(get(spec.columns), spec.tile.columns);
}

}  // namespace jitney::kernels::cuda
