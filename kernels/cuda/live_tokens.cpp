// The GPU's kernels for the table of a padded batch's live tokens, so that no call waits for the host to make
// it. runtime/host/live_tokens.h describes the table. A warp takes one sequence, or one position.
#include "runtime/host/live_tokens.h"

#include "kernels/cuda/families.h"
#include "kernels/cuda/overlap.h"
#include "kernels/cuda/search.h"
#include "kernels/cuda/threads.h"

namespace jitney::kernels::cuda {
namespace {

using Part = LiveTokensSpec::Part;

constexpr int warps = 4;
// Each round adds the keys that the span's queries attend to. Padding and causal masks settle in the second.
// A span that still grows in the last, as under a sliding window, becomes its whole sequence.
constexpr int rounds = 3;

/// Empty spans are [length, 0) while they are searched for, so that the smaller and the larger unite two.
struct Span {
  Reg first;
  Reg end;

  Span with(const Span& other) const {
    const Reg is_some = other.first < other.end;
    return {select(is_some, at_most(first, other.first), first),
            select(is_some, at_least(end, other.end), end)};
  }
};

class TokenWriter {
 public:
  TokenWriter(Builder& b, const LiveTokensSpec& spec)
      : b_(b),
        spec_(spec),
        sequences_(b.size(spec.sequences)),
        length_(b.size(spec.length)),
        layout_(sequences_, length_),
        warp_(block_index(b) * warps + quotient(thread_index(b), warp_size)),
        lane_(remainder(thread_index(b), warp_size)) {}

  void write() {
    await_earlier_kernels(b_);
    if (spec_.part == Part::spans) return b_.when(warp_ < sequences_, [&] { find_span(warp_); });
    b_.when(warp_ < sequences_, [&] { list_sequence(warp_); });
    b_.when((warp_ >= sequences_) & (warp_ - sequences_ < length_),
            [&] { list_position(warp_ - sequences_); });
  }

 private:
  using Sweep = std::function<Regs(Reg number, Reg is_inside, const Regs& carried)>;

  /// The lanes share [first, end). Those past the end repeat its last number.
  Regs sweep(Reg first, Reg end, const Regs& initial, const Sweep& visit) {
    return b_.loop_if_any(first, end, warp_size, initial, [&](Reg start, const Regs& carried) {
      return visit(at_most(start + lane_, end - 1), start + lane_ < end, carried);
    });
  }

  Span unite(const Span& known, const Span& over, const std::function<Span(Reg)>& span_at) {
    const Regs own =
        sweep(over.first, over.end, {known.first, known.end}, [&](Reg number, Reg, const Regs& so_far) {
          const Span more = Span{so_far[0], so_far[1]}.with(span_at(number));
          return Regs{more.first, more.end};
        });
    return {combine_lanes(own[0], warp_size, [](Reg x, Reg y) { return at_most(x, y); }),
            combine_lanes(own[1], warp_size, [](Reg x, Reg y) { return at_least(x, y); })};
  }

  Span with_open_keys(const Span& tokens, Reg sequence) {
    Span all = tokens;
    for (const LiveTokensSpec::Margins& margins : spec_.margins) {
      const Span queries = margins.are_of_tokens ? tokens : Span{b_.index(0), b_.size(margins.queries)};
      all = unite(all, queries, [&](Reg query) {
        const Reg pair = sequence * b_.size(margins.sequence_step) + query * b_.size(margins.query_step);
        const auto margin = [&](int side) {
          return b_.convert(b_.read({u32}, element_of(b_, margins.buffer, u32, 2 * pair + side)),
                            b_.target().index);
        };
        return Span{margin(0), length_ - margin(1)};
      });
    }
    return all;
  }

  void find_span(Reg sequence) {
    const Reg zero = b_.index(0);
    Span span = Span{length_, zero}.with({b_.size(spec_.first_read), b_.size(spec_.end_read)});
    if (spec_.flags) {
      span = unite(span, {zero, length_}, [&](Reg position) {
        const Reg is_read =
            b_.read({boolean}, element_of(b_, *spec_.flags, boolean, sequence * length_ + position));
        return Span{position, select(is_read, position + 1, zero)};
      });
    }
    const Regs last =
        b_.loop(0, rounds, 1, {span.first, span.end, b_.number({boolean}, 1)}, [&](Reg, const Regs& known) {
          const auto grow = [&] {
            const Span grown = with_open_keys({known[0], known[1]}, sequence);
            return Regs{grown.first, grown.end,
                        not_equal(grown.first, known[0]) | not_equal(grown.end, known[1])};
          };
          return b_.branch(known[2], grow, [&] { return known; });
        });
    const Reg end = select(last[2], length_, last[1]);
    const Reg first = select(last[2], zero, at_most(last[0], end));
    store(2 * sequence + lane_, select(equal(lane_, 0), first, end), lane_ < 2);
  }

  void store(Reg position, Reg value, Reg is_wanted) {
    b_.store(element_of(b_, spec_.table, i64, position), b_.convert(value, i64), is_wanted);
  }

  Span span_of(Reg sequence) {
    return {position_at(b_, spec_.table, 2 * sequence), position_at(b_, spec_.table, 2 * sequence + 1)};
  }

  /// How many live tokens the first `sequences` have before a position.
  Reg count_before(Reg sequences, Reg position) {
    const Regs own =
        sweep(b_.index(0), sequences, {b_.index(0)}, [&](Reg sequence, Reg is_inside, const Regs& sum) {
          const Span span = span_of(sequence);
          return Regs{sum[0] + select(is_inside, at_least(at_most(span.end, position) - span.first, 0), 0)};
        });
    return combine_lanes(own[0], warp_size, [](Reg x, Reg y) { return x + y; });
  }

  void list_sequence(Reg sequence) {
    const Span span = span_of(sequence);
    const Reg earlier = count_before(sequence, length_);
    sweep(b_.index(0), length_, {}, [&](Reg position, Reg is_inside, const Regs&) {
      const Reg token = sequence * length_ + position;
      const Reg is_live = (span.first <= position) & (position < span.end);
      store(layout_.flags + token, b_.convert(is_live, i32), is_inside);
      store(layout_.by_sequence + 1 + earlier + position - span.first, token, is_inside & is_live);
      return Regs{};
    });
    store(select(equal(lane_, 0), layout_.by_sequence, layout_.by_position), earlier + span.end - span.first,
          equal(sequence, sequences_ - 1) & (lane_ < 2));
  }

  void list_position(Reg position) {
    const Reg earlier = count_before(sequences_, position);
    sweep(b_.index(0), sequences_, {earlier}, [&](Reg sequence, Reg is_inside, const Regs& listed) {
      const Span span = span_of(sequence);
      const Reg is_live = is_inside & (span.first <= position) & (position < span.end);
      const Reg rank = scan_lanes(b_.convert(is_live, b_.target().index), [](Reg x, Reg y) { return x + y; });
      store(layout_.by_position + listed[0] + rank, position * sequences_ + sequence, is_live);
      return Regs{listed[0] + exchange("shuffle_from", rank, warp_size - 1)};
    });
  }

  Builder& b_;
  const LiveTokensSpec& spec_;
  Reg sequences_;
  Reg length_;
  runtime::TokenTable<Reg> layout_;
  Reg warp_;
  Reg lane_;
};

}  // namespace

void write_kernel(Builder& b, const LiveTokensSpec& spec, Constants) { TokenWriter(b, spec).write(); }

BlockSize block_of(const LiveTokensSpec&) { return {warps * warp_size}; }

Size count_blocks(const LiveTokensSpec& spec, AtPlanning get) {
  return ceil_div(get(spec.sequences) + (spec.part == Part::lists ? get(spec.length) : Size(0)), warps);
}

}  // namespace jitney::kernels::cuda
