// The GPU's fused attention kernel, with an online softmax as in FlashAttention. Each warp takes 16 queries
// through the keys, a tile at a time. It keeps each row's largest score so far, and rescales its accumulators
// when that grows, so no score outlives its tile.
#include <algorithm>
#include <limits>
#include <numbers>

#include "kernels/cuda/families.h"
#include "kernels/cuda/overlap.h"
#include "kernels/cuda/partial_sums.h"
#include "kernels/cuda/threads.h"
#include "kernels/cuda/warp_gemm.h"
#include "kernels/ir/expression.h"
#include "kernels/ir/scalar.h"

namespace jitney::kernels::cuda {
namespace {

constexpr int warps = 4;
constexpr int warp_queries = 16;
constexpr double infinity = std::numeric_limits<double>::infinity();

int block_queries(const AttentionSpec& spec) { return (spec.divides_keys ? 1 : warps) * warp_queries; }

struct Layouts {
  explicit Layouts(const AttentionSpec& spec) {
    const DType dtype = spec.query.dtype;
    const auto depth = static_cast<int>(round_up(spec.depth, 16));
    const auto width = static_cast<int>(round_up(spec.value_size, 16));
    // A tile of keys or of values has at most 8 KB, or 16 KB if it is divided, so that all fit the smallest
    // shared memory.
    const int64_t row_bytes = std::max(depth, width) * size_of(dtype);
    // The addresses of more than a mask and a bias, for every score of the largest tile, overflow the
    // registers.
    const bool reads_much = count_loads(spec.scores) > 2;
    warp_keys = row_bytes <= 128 && !reads_much ? 64 : row_bytes <= 256 ? 32 : 16;
    if (spec.divides_keys) warp_keys /= 2;
    const int keys = (spec.divides_keys ? warps : 1) * warp_keys;
    query = TileLayout::along_depth(dtype, block_queries(spec), depth);
    key = TileLayout::along_depth(dtype, keys, depth);
    value = TileLayout::across_depth(dtype, keys, width);
    partial = TileLayout::across_depth(f32, warps * warp_queries, width);
    if (spec.engine != Engine::half) weights = TileLayout::along_depth(f32, warps * warp_queries, warp_keys);
  }

  int stage_bytes() const { return key.bytes() + value.bytes(); }

  int warp_keys;
  TileLayout query;
  TileLayout key;
  TileLayout value;
  /// Shared memory for the attention weights. Only 16-bit ones can pass from the first matmul to the second
  /// in registers.
  TileLayout weights;
  /// If `divides_keys`: each warp's accumulators, and in the padding after each row, its largest score and
  /// its total.
  TileLayout partial;
};

/// The state of the online softmax in one lane. `largest` and `totals` have an entry for each of the lane's
/// two rows, and a total lacks the other lanes' parts.
struct Running {
  Regs largest;
  Regs totals;
  Regs sums;

  static Running from(const Regs& all) {
    return {{all[0], all[1]}, {all[2], all[3]}, {all.begin() + 4, all.end()}};
  }
  Regs list() const {
    Regs all{largest[0], largest[1], totals[0], totals[1]};
    all.insert(all.end(), sums.begin(), sums.end());
    return all;
  }
};

class AttentionWriter {
 public:
  AttentionWriter(Builder& b, const AttentionSpec& spec)
      : b_(b),
        spec_(spec),
        layouts_(spec),
        scoring_(b, spec.engine, f32, warp_queries, layouts_.warp_keys),
        combining_(b, spec.engine, f32, warp_queries, layouts_.value.columns),
        queries_(b.size(spec.queries)),
        keys_(b.size(spec.keys)),
        warp_(quotient(thread_index(b), warp_size)),
        warp_row_(warp_ * (spec.divides_keys ? 0 : warp_queries)),
        warp_key_(warp_ * (spec.divides_keys ? layouts_.warp_keys : 0)),
        partial_(b, layouts_.partial, warps, spec.key_blocks, PartialSums::barrier_bytes),
        tiles_(b.offset(shared_memory(b), PartialSums::barrier_bytes)) {
    Regs extents = integers_of(b, spec.batch_extents);
    extents.push_back(ceil_div(queries_, block_queries(spec)));
    batch_ = unravel(quotient(block_index(b), spec.key_blocks), extents);
    first_query_ = batch_.back() * block_queries(spec);
    batch_.pop_back();
    has_queries_ = spec.divides_keys ? b.number({boolean}, 1) : first_query_ + warp_row_ < queries_;
  }

  void write() {
    partial_.prepare();
    await_earlier_kernels(b_);
    const Regs margins = spec_.zero_margins ? load_margins() : Regs();
    if (!spec_.spans) return attend(margins);
    const Reg span = address_of(b_, *spec_.spans, batch_);
    first_key_ = b_.convert(b_.read({i64}, span), b_.target().index);
    end_key_ = b_.convert(b_.read({i64}, b_.offset(span, 8)), b_.target().index);
    if (!spec_.skips_queries) return attend(margins);
    const auto has_tokens = [&](Reg query, int count) {
      return (query < end_key_) & (query + count > first_key_);
    };
    if (!spec_.divides_keys) has_queries_ = has_tokens(first_query_ + warp_row_, warp_queries);
    b_.when(has_tokens(first_query_, block_queries(spec_)), [&] { attend(margins); });
  }

 private:
  /// This lane's part of the search for the keys that no query of the block gives a weight.
  Regs load_margins() {
    Regs margins(2, keys_);
    for (int first = 0; first < block_queries(spec_); first += warp_size) {
      const Reg query =
          first_query_ + first + remainder(thread_index(b_), std::min(warp_size, block_queries(spec_)));
      const Reg address =
          address_of(b_, *spec_.zero_margins, counters({{query_loop, at_most(query, queries_ - 1)}}));
      for (int side = 0; side < 2; ++side) {
        margins[side] = at_most(margins[side],
                                b_.convert(b_.read({u32}, b_.offset(address, 4 * side)), b_.target().index));
      }
    }
    return margins;
  }

  /// Each warp finds the same.
  void find_open_keys(Regs margins) {
    for (Reg& margin : margins)
      margin = combine_lanes(margin, warp_size, [](Reg x, Reg y) { return at_most(x, y); });
    first_key_ = at_least(first_key_, margins[0]);
    end_key_ = at_most(end_key_, keys_ - margins[1]);
  }

  Reg is_open(Reg key) const {
    return spec_.zero_margins ? (key >= first_key_) & (key < end_key_) : key < keys_;
  }

  void attend(const Regs& margins) {
    const int tile_keys = layouts_.key.rows;
    const SharedTile queries{layouts_.query, tiles_};
    fill(queries, spec_.query, spec_.fetches[0], {query_loop, first_query_, queries_},
         {depth_loop, {}, b_.index(spec_.depth)});
    auto [first_tile, tiles] = partial_.share_of(ceil_div(keys_, tile_keys));
    Reg end_tile = first_tile + tiles;
    if (spec_.zero_margins) {
      find_open_keys(margins);
      // A block keeps to its share, so that skipping changes no sum's order. It takes at least one tile,
      // which may be all shut.
      first_tile = at_most(at_least(first_tile, quotient(first_key_, tile_keys)), end_tile - 1);
      end_tile = at_least(at_most(end_tile, ceil_div(end_key_, tile_keys)), first_tile + 1);
    }
    fetch(first_tile);
    const Reg lowest = b_.number({f32}, -infinity);
    const Reg zero = b_.number({f32}, 0);
    const Running start{{lowest, lowest}, {zero, zero}, combining_.zeros()};
    const Regs end = b_.loop(first_tile, end_tile, 1, start.list(), [&](Reg tile, const Regs& carried) {
      const Reg first_key = tile * tile_keys + warp_key_;
      load_ahead(first_key);
      await_tiles(b_, 0);
      b_.when(tile + 1 < end_tile, [&] { fetch(tile + 1); });
      const auto take_keys = [&] {
        const auto [keys, values] = stage(tile);
        Regs scores = scoring_.multiply(scoring_.zeros(), queries.from(warp_row_, 0), keys.from(warp_key_, 0),
                                        true, queries.columns);
        adjust(scores, first_key);
        Running running = Running::from(carried);
        for (const int half : {0, 1}) weigh(scores, half, running);
        running.sums = combine(running.sums, scores, values.from(warp_key_, 0));
        return running.list();
      };
      return b_.branch(has_queries_, take_keys, [&] { return carried; });
    });
    spec_.divides_keys ? merge_and_finish(Running::from(end)) : finish(Running::from(end));
  }

  /// Counted from the first loop after the batch.
  enum Loop : uint8_t { query_loop, key_loop, depth_loop, value_loop };
  struct Range {
    Loop loop;
    Reg first;
    Reg end;
  };

  Regs counters(std::initializer_list<std::pair<Loop, Reg>> given) const {
    Regs all = batch_;
    all.resize(batch_.size() + 4);
    for (const auto& [loop, counter] : given) all[batch_.size() + loop] = counter;
    return all;
  }

  void fill(const SharedTile& tile, const Access& access, Fetch fetch, const Range& rows,
            const Range& columns) {
    fill_tile(tile, fetch, warps * warp_size, fetch == Fetch::copies, [&](Reg row, Reg column) {
      row = rows.first + row;
      return Source{b_.buffer(access.buffer),
                    dot(b_, access.steps, counters({{rows.loop, row}, {columns.loop, column}})),
                    (rows.loop == key_loop ? is_open(row) : row < rows.end) & (column < columns.end)};
    });
  }

  std::pair<SharedTile, SharedTile> stage(Reg tile) {
    const Reg start = b_.offset(tiles_, remainder(tile, 2) * layouts_.stage_bytes() + layouts_.query.bytes());
    return {{layouts_.key, start}, {layouts_.value, b_.offset(start, layouts_.key.bytes())}};
  }

  void fetch(Reg tile) {
    const auto [keys, values] = stage(tile);
    const Range rows{key_loop, tile * keys.rows, keys_};
    fill(keys, spec_.key, spec_.fetches[1], rows, {depth_loop, {}, b_.index(spec_.depth)});
    fill(values, spec_.value, spec_.fetches[2], rows, {value_loop, {}, b_.index(spec_.value_size)});
    commit_copies(b_);
  }

  Reg query_at(int row) { return first_query_ + warp_row_ + scoring_.lane_row() + row; }

  void for_scores(Reg first_key, const std::function<void(int index, const Point& point, Reg key)>& visit) {
    scoring_.for_pairs([&](int index, int row, int column) {
      for (const int side : {0, 1}) {
        const Reg key = first_key + scoring_.lane_column() + (column + side);
        visit(index + side,
              {counters(
                  {{query_loop, at_most(query_at(row), queries_ - 1)}, {key_loop, at_most(key, keys_ - 1)}})},
              key);
      }
    });
  }

  /// Starts the loads of a mask before the wait for its keys, and the builder shares them with `adjust`.
  /// Those of a bias too would overflow the registers.
  void load_ahead(Reg first_key) {
    if (count_loads(spec_.scores) > 1) return;
    for_scores(first_key, [&](int, const Point& point, Reg) { start_loads(b_, spec_.scores, point, {}); });
  }

  /// Applies the scale, the mask and whatever else comes before the softmax.
  void adjust(Regs& scores, Reg first_key) {
    for_scores(first_key, [&](int index, const Point& point, Reg key) {
      TermWriter writer(b_, spec_.scores, point, with_anchor(spec_.scores, scores[index]));
      scores[index] =
          select(is_open(key), writer.value(static_cast<int>(spec_.scores.terms.size()) - 1), -infinity);
    });
  }

  static void for_row(const WarpGemm& product, Regs& values, int half,
                      const std::function<void(Reg&)>& visit) {
    product.for_pairs([&](int index, int row, int) {
      if (row == 8 * half) std::ranges::for_each(std::span(values).subspan(index, 2), visit);
    });
  }

  Reg weight_of(Reg score, Reg largest) {
    // So that tiles which are masked out, before any that is not, give 0 and not NaN.
    const Reg shift = select(equal(largest, -infinity), 0.0, largest);
    return b_.call("fast_exp2", {f32}, {(score - shift) * std::numbers::log2e});
  }

  /// Turns one of the lane's rows from scores into weights. A NaN needs no care in the maximum, since it
  /// reaches the total.
  void weigh(Regs& scores, int half, Running& running) {
    const Reg before = running.largest[half];
    Reg largest = before;
    const auto larger = [&](Reg x, Reg y) { return b_.call("fmaxf", {f32}, {x, y}); };
    for_row(scoring_, scores, half, [&](Reg& score) { largest = larger(largest, score); });
    running.largest[half] = largest = combine_lanes(largest, lanes_per_row, larger);
    const Reg decay = weight_of(before, largest);
    Reg total = running.totals[half] * decay;
    for_row(scoring_, scores, half, [&](Reg& score) {
      score = weight_of(score, largest);
      total = total + score;
    });
    running.totals[half] = total;
    for_row(combining_, running.sums, half, [&](Reg& sum) { sum = sum * decay; });
  }

  Regs combine(const Regs& sums, const Regs& weights, const SharedTile& values) {
    if (spec_.engine == Engine::half) return combining_.multiply_sums(sums, weights, values);
    const Reg start = b_.offset(tiles_, layouts_.query.bytes() + 2 * layouts_.stage_bytes());
    const SharedTile own = SharedTile{layouts_.weights, start}.from(warp_ * warp_queries, 0);
    scoring_.for_runs(2, [&](int row, int column) {
      b_.store(own.from(scoring_.lane_row(), scoring_.lane_column()).at(row, column),
               scoring_.run_at(weights, row, column, 2), {}, true);
    });
    b_.intrinsic("warp_barrier");
    return combining_.multiply(sums, own, values, false, layouts_.warp_keys);
  }

  static Reg row_total(Reg own_part) {
    return combine_lanes(own_part, lanes_per_row, [](Reg x, Reg y) { return x + y; });
  }

  /// Each warp that took some of the keys writes its partial results to shared memory. Then each thread
  /// merges a few of them.
  void merge_and_finish(const Running& own) {
    const int width = layouts_.partial.columns;
    const auto is_query = [&](Reg row) { return first_query_ + row < queries_; };
    partial_.await_free_memory();
    combining_.for_runs(2, [&](int first_row, int column) {
      const Reg row = combining_.lane_row() + first_row;
      partial_.send(warp_, row, combining_.lane_column() + column,
                    combining_.run_at(own.sums, first_row, column, 2), is_query(row));
    });
    for (const int half : {0, 1}) {
      const Reg row = combining_.lane_row() + 8 * half;
      partial_.send(warp_, row, width, vector_of({own.largest[half], row_total(own.totals[half])}),
                    is_query(row) & equal(combining_.lane_column(), 0));
    }
    partial_.await_parts(queries_ - first_query_, width + 2);

    const int per_row = warps * warp_size / partial_.own_rows();
    const Reg row = quotient(thread_index(b_), per_row);
    const Reg query = first_query_ + partial_.first_own_row() + row;
    b_.when(query < queries_, [&] {
      Regs notes;
      Reg largest;
      for (int part = 0; part < partial_.parts(); ++part) {
        notes.push_back(b_.load({f32, 2}, partial_.inbox(part, row, width), {}, true));
        largest = part == 0 ? lane_of(notes.back(), 0) : at_least(largest, lane_of(notes.back(), 0));
      }
      Regs decays;
      Reg total = b_.number({f32}, 0);
      for (const Reg note : notes) {
        decays.push_back(weight_of(lane_of(note, 0), largest));
        total = mul_add(lane_of(note, 1), decays.back(), total);
      }
      for (int first = 0; first < spec_.value_size; first += per_row * spec_.lanes) {
        const Reg column = first + remainder(thread_index(b_), per_row) * spec_.lanes;
        Reg sum = b_.number({f32, spec_.lanes}, 0);
        for (int part = 0; part < partial_.parts(); ++part) {
          const Reg place = partial_.inbox(part, row, at_most(column, width - spec_.lanes));
          sum = mul_add(b_.load(sum.type(), place, {}, true), decays[part], sum);
        }
        store(sum, 1.0 / total, query, column);
      }
    });
  }

  void finish(const Running& running) {
    Regs scales;
    for (Reg part : running.totals) scales.push_back(1.0 / row_total(part));
    combining_.for_pairs([&](int index, int row, int column) {
      for (int side = 0; side < 2; side += spec_.lanes) {
        const auto first = running.sums.begin() + index + side;
        store(vector_of({first, first + spec_.lanes}), scales[row / 8], query_at(row),
              combining_.lane_column() + (column + side));
      }
    });
  }

  void store(Reg sum, Reg scale, Reg query, Reg column) {
    Reg result = sum * scale;
    // The total is at least 1, unless it is NaN or every key is masked out.
    if (spec_.zeroes_nan) result = select(scale < infinity, result, 0.0);
    const Reg wanted = (query < queries_) & (column < spec_.value_size);
    const Point point{counters({{query_loop, query}, {value_loop, column}}),
                      static_cast<int>(batch_.size()) + value_loop, spec_.lanes,
                      b_.splat(wanted, spec_.lanes)};
    store_at(b_, spec_.result, point, cast(result, spec_.result.dtype));
  }

  Builder& b_;
  const AttentionSpec& spec_;
  Layouts layouts_;
  WarpGemm scoring_;
  WarpGemm combining_;
  Reg queries_;
  Reg keys_;
  Reg warp_;
  /// The warp's first query in the block, and its first key in a tile.
  Reg warp_row_;
  Reg warp_key_;
  PartialSums partial_;
  Reg tiles_;
  Regs batch_;
  Reg first_query_;
  /// Whether any of the warp's queries is needed.
  Reg has_queries_;
  Reg first_key_ = b_.index(0);
  Reg end_key_ = keys_;
};

}  // namespace

void write_kernel(Builder& b, const AttentionSpec& spec, Constants) { AttentionWriter(b, spec).write(); }

BlockSize block_of(const AttentionSpec& spec) {
  const Layouts layouts(spec);
  const int tiles = layouts.query.bytes() + 2 * layouts.stage_bytes() + layouts.weights.bytes();
  return {warps * warp_size,
          PartialSums::barrier_bytes + std::max(tiles, spec.divides_keys ? layouts.partial.bytes() : 0),
          spec.key_blocks};
}

int keys_per_step(const AttentionSpec& spec) { return Layouts(spec).key.rows; }

Size count_blocks(const AttentionSpec& spec, AtPlanning get) {
  return get.product(spec.batch_extents) * ceil_div(get(spec.queries), block_queries(spec));
}

}  // namespace jitney::kernels::cuda
