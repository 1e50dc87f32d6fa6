// The GPU's map, row and scan kernels. A thread past the end repeats the last one's work and stores nothing,
// so that loads need no masks and every thread reaches every shuffle.
#include <algorithm>

#include "kernels/cuda/families.h"
#include "kernels/cuda/overlap.h"
#include "kernels/cuda/threads.h"
#include "kernels/ir/expression.h"
#include "kernels/ir/row_passes.h"
#include "kernels/ir/scalar.h"

namespace jitney::kernels::cuda {
namespace {

// How many of a thread's vectors are loaded before the first is used.
constexpr int most_early_vectors = 20;

int threads_of(const LoopsSpec& spec) {
  // Rows are few and heavy, so smaller blocks spread them over more multiprocessors.
  return spec.lanes_are_reduced ? std::max(128, spec.group) : plain_block.threads;
}

int rows_per_block(const LoopsSpec& spec) { return threads_of(spec) / spec.group; }

/// The shared memory for all the values of one reduction.
int round_bytes(const LoopsSpec& spec) {
  const int senders = spec.lanes_are_reduced ? (spec.group > warp_size ? threads_of(spec) / warp_size : 0)
                                             : (spec.group > 1 ? threads_of(spec) * spec.lanes : 0);
  return senders * static_cast<int>(sizeof(double));
}

class LoopsWriter {
 public:
  LoopsWriter(Builder& b, const LoopsSpec& spec)
      : b_(b),
        spec_(spec),
        terms_(spec.expression.terms),
        passes_(spec.expression, spec.parallel_loops, spec.extents.size(), false) {
    Regs extents = integers_of(b, spec.extents);
    const int lane_loop =
        (spec.lanes_are_reduced ? static_cast<int>(extents.size()) : spec.parallel_loops) - 1;
    if (spec.lanes > 1) extents[lane_loop] = quotient(extents[lane_loop], spec.lanes);
    reduced_.assign(extents.begin() + spec.parallel_loops, extents.end());
    extents.resize(spec.parallel_loops);

    const Reg thread = thread_index(b);
    const int rows = rows_per_block(spec);
    member_ = spec.lanes_are_reduced ? remainder(thread, spec.group) : quotient(thread, rows);
    slot_ = spec.lanes_are_reduced ? quotient(thread, spec.group) : remainder(thread, rows);
    const Reg row = block_index(b) * rows + slot_;
    const Reg count = product_of(b, extents);
    has_row_ = row < count;
    row_.counters = unravel(at_most(row, count - 1), extents);
    row_.counters.resize(spec.extents.size());
    if (!spec.lanes_are_reduced) row_ = with_lanes(row_, lane_loop);
  }

  void write(Constants constants) {
    load_ahead(&constants);
    await_earlier_kernels(b_);
    if (!spec_.live) return compute();
    // Only a row that has its block to itself meets at barriers, so no thread misses one.
    b_.when(not_equal(load_at(b_, *spec_.live, row_), 0), [&] { compute(); });
  }

 private:
  /// `inside` tells whether the point is in the row; there is none if it always is.
  using Visit = std::function<Regs(const Point&, Reg inside, const Regs& carried)>;

  void compute() {
    load_ahead(nullptr);
    for (int pass = 0; pass < passes_.reducing_passes; ++pass) {
      compute_row_terms(pass);
      reduce(pass);
    }
    compute_row_terms(passes_.reducing_passes);
    if (terms_.back().kind == TermKind::scan) return scan();
    const auto reduced_steps = std::span(spec_.result.steps).subspan(spec_.parallel_loops);
    if (std::ranges::all_of(reduced_steps, [](const Int& step) { return step.is(0); }))
      return store(row_, spec_.group > 1 ? equal(member_, 0) : Reg(), row_values_.back());
    sweep({}, [&](const Point& point, Reg inside, const Regs&) {
      store(point, inside, term_at(point, term_count() - 1));
      return Regs{};
    });
  }

  int term_count() const { return static_cast<int>(terms_.size()); }

  /// From a counter of vectors to one of elements.
  Point with_lanes(Point point, int loop) const {
    if (spec_.lanes == 1) return point;
    point.counters[loop] = point.counters[loop] * spec_.lanes;
    return {point.counters, loop, spec_.lanes};
  }

  /// The builder shares equal values, which is what keeps a row of unrolled pieces in registers between
  /// passes.
  Reg term_at(const Point& point, int term) {
    return TermWriter(b_, spec_.expression, point, row_values_).value(term);
  }

  void load_ahead(const Constants* early) {
    const int pieces = reduced_.empty() ? 1 : spec_.pieces;
    if (pieces == 0 || pieces * count_loads(spec_.expression) > most_early_vectors) return;
    sweep({}, [&](const Point& point, Reg, const Regs&) {
      start_loads(b_, spec_.expression, point, {}, early);
      return Regs{};
    });
  }

  void store(Point point, Reg wanted, Reg value) {
    point.mask = b_.splat(wanted ? has_row_ & wanted : has_row_, point.lanes);
    store_at(b_, spec_.result, point, value);
  }

  void compute_row_terms(int passes_done) {
    TermWriter writer(b_, spec_.expression, row_, row_values_);
    for (int term = 0; term < term_count(); ++term) {
      if (!passes_.varies[term] && passes_.ready_after[term] <= passes_done) writer.value(term);
    }
    row_values_ = writer.known();
  }

  Point point_at(const Regs& reduced_counters) const {
    Point point = row_;
    std::ranges::copy(reduced_counters, point.counters.begin() + spec_.parallel_loops);
    return spec_.lanes_are_reduced ? with_lanes(point, static_cast<int>(point.counters.size()) - 1) : point;
  }

  /// Visits this thread's share of its row.
  Regs sweep(Regs carried, const Visit& visit) {
    if (spec_.group == 1 && spec_.pieces == 0) return nest({}, carried, visit);
    const Reg length = product_of(b_, reduced_);
    const auto piece = [&](Reg first, const Regs& state) {
      const Reg position = first + member_;
      return visit(point_at(unravel(at_most(position, length - 1), reduced_)), position < length, state);
    };
    if (spec_.pieces == 0) return b_.loop(0, length, spec_.group, carried, piece);
    for (int i = 0; i < spec_.pieces; ++i) carried = piece(b_.index(i * spec_.group), carried);
    return carried;
  }

  Regs nest(const Regs& counters, const Regs& carried, const Visit& visit) {
    if (counters.size() == reduced_.size()) return visit(point_at(counters), {}, carried);
    return b_.loop(0, reduced_[counters.size()], 1, carried, [&](Reg counter, const Regs& state) {
      Regs deeper = counters;
      deeper.push_back(counter);
      return nest(deeper, state, visit);
    });
  }

  void reduce(int pass) {
    const std::vector<int> reductions = passes_.reductions_in(spec_.expression, pass);
    Regs initial;
    for (const int term : reductions)
      initial.push_back(identity_of(b_, terms_[term].op,
                                    {carried_type(terms_[term], spec_.accumulates_in_f64), spec_.lanes}));
    const Regs totals = sweep(initial, [&](const Point& point, Reg inside, Regs sums) {
      for (size_t i = 0; i < sums.size(); ++i) {
        const Term& term = terms_[reductions[i]];
        const Reg next =
            apply_op(term.op, {sums[i], cast(term_at(point, term.args[0]), sums[i].type().element)});
        sums[i] = inside ? select(inside, next, sums[i]) : next;
      }
      return sums;
    });
    for (size_t i = 0; i < totals.size(); ++i) {
      const Term& term = terms_[reductions[i]];
      row_values_[reductions[i]] = cast(over_group(term.op, totals[i]), term.dtype);
    }
  }

  /// The place in shared memory of one of the values that this row's threads hand each other.
  Reg mailbox(const Arg& number, Type type) {
    const int64_t bytes = size_of(type.element) * type.lanes;
    return b_.offset(shared_memory(b_),
                     (b_.number({b_.target().index}, number) * rows_per_block(spec_) + slot_) * bytes +
                         round_ % 2 * round_bytes(spec_));
  }

  /// Each sender writes its value to the mailbox with its number. Rounds alternate between two sets of
  /// mailboxes, so the previous round's barrier guarantees that this round's set has been read.
  void post(Reg number, Reg value, Reg is_sender) {
    ++round_;
    b_.store(mailbox(number, value.type()), value, is_sender, true);
    barrier(b_);
  }

  Reg over_group(ScalarOp op, Reg value) {
    int senders = spec_.group;
    if (spec_.lanes_are_reduced) {
      value = combine_lanes(reduce_lanes(op, value), std::min(senders, warp_size),
                            [&](Reg x, Reg y) { return apply_op(op, {x, y}); });
      senders /= warp_size;
      if (senders > 1) post(quotient(member_, warp_size), value, equal(remainder(member_, warp_size), 0));
    } else if (senders > 1) {
      post(member_, value, {});
    }
    if (senders <= 1) return value;
    const auto sent_by = [&](const Arg& sender) {
      return b_.load(value.type(), mailbox(sender, value.type()), {}, true);
    };
    return b_.loop(1, senders, 1, {sent_by(0)}, [&](Reg sender, const Regs& total) {
      return Regs{apply_op(op, {total[0], sent_by(sender)})};
    })[0];
  }

  void scan() {
    const Term& last = terms_.back();
    const Reg identity = identity_of(b_, last.op, {last.dtype, spec_.lanes});
    sweep({identity}, [&](const Point& point, Reg inside, const Regs& before) {
      const Reg element = term_at(point, last.args[0]);
      const auto [running, total] = spec_.group == 1 ? std::pair(element, element)
                                                     : scan_group(last.op, select(inside, element, identity));
      store(point, inside, apply_op(last.op, {before[0], running}));
      return Regs{apply_op(last.op, {before[0], total})};
    });
  }

  /// Returns the inclusive scan up to this thread, and the total of the group, which consists of whole warps.
  std::pair<Reg, Reg> scan_group(ScalarOp op, Reg value) {
    const Reg lane = remainder(member_, warp_size);
    value = scan_lanes(value, [&](Reg x, Reg y) { return apply_op(op, {x, y}); });
    if (spec_.group == warp_size) return {value, exchange("shuffle_from", value, warp_size - 1)};
    const Reg warp = quotient(member_, warp_size);
    barrier(b_);  // every iteration of the loop has the same mailboxes
    post(warp, value, equal(lane, warp_size - 1));
    Reg total = identity_of(b_, op, value.type());
    Reg earlier = total;
    for (int other = 0; other < spec_.group / warp_size; ++other) {
      earlier = select(equal(warp, other), total, earlier);
      total = apply_op(op, {total, b_.load(value.type(), mailbox(other, value.type()))});
    }
    return {apply_op(op, {earlier, value}), total};
  }

  Builder& b_;
  const LoopsSpec& spec_;
  const std::vector<Term>& terms_;
  RowPasses passes_;
  /// In vectors, for the loop of the lanes.
  Regs reduced_;
  /// The thread's number in its group, and the group's in the block.
  Reg member_;
  Reg slot_;
  Reg has_row_;
  Point row_;
  Regs row_values_;
  int round_ = 0;
};

}  // namespace

void write_kernel(Builder& b, const LoopsSpec& spec, Constants constants) {
  LoopsWriter(b, spec).write(constants);
}

BlockSize block_of(const LoopsSpec& spec) { return {threads_of(spec), 2 * round_bytes(spec)}; }

Size count_blocks(const LoopsSpec& spec, AtPlanning get) {
  const Size rows = get.product(std::span(spec.extents).first(spec.parallel_loops));
  return ceil_div(rows / (spec.lanes_are_reduced ? 1 : spec.lanes), rows_per_block(spec));
}

}  // namespace jitney::kernels::cuda
