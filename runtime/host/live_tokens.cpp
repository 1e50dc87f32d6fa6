#include "runtime/host/live_tokens.h"

#include <algorithm>

namespace jitney::runtime {
namespace {

struct Span {
  int64_t first = 0;
  int64_t end = 0;

  void add(const Span& other) {
    if (other.first >= other.end) return;
    *this = first < end ? Span{std::min(first, other.first), std::max(end, other.end)} : other;
  }
  bool operator==(const Span&) const = default;
};

/// The keys that any of these tokens attends to, or that a query does which is no token.
Span open_keys(const HostLaunch& launch, int64_t sequence, const Span& tokens) {
  const int64_t length = launch.integers[1];
  Span keys;
  size_t input = launch.integers[4];
  for (auto rest = launch.integers.subspan(live_token_integers); !rest.empty();
       rest = rest.subspan(integers_per_margins)) {
    const uint32_t* margins = launch.input<uint32_t>(input++) + 2 * sequence * rest[0];
    const Span queries = rest[3] != 0 ? tokens : Span{0, rest[2]};
    for (int64_t query = queries.first; query < queries.end; ++query) {
      keys.add({margins[2 * query * rest[1]], length - margins[2 * query * rest[1] + 1]});
      if (rest[1] == 0) break;
    }
  }
  return keys;
}

Span live_span(const HostLaunch& launch, int64_t sequence) {
  const int64_t length = launch.integers[1];
  Span span;
  span.add({launch.integers[2], launch.integers[3]});
  for (int64_t position = 0; launch.integers[4] != 0 && position < length; ++position) {
    if (launch.input<uint8_t>(0)[sequence * length + position] != 0) span.add({position, position + 1});
  }
  // A key is a query in the layer before. Each round takes only the new ones, so sliding windows stay linear.
  Span seen = span;
  span.add(open_keys(launch, sequence, seen));
  while (span != seen) {
    const Span known = span;
    span.add(open_keys(launch, sequence, {known.first, seen.first}));
    span.add(open_keys(launch, sequence, {std::max(seen.end, known.first), known.end}));
    seen = known;
  }
  return span;
}

}  // namespace

void find_live_tokens(const HostLaunch& launch) {
  const int64_t sequences = launch.integers[0];
  const int64_t length = launch.integers[1];
  const TokenTable layout(sequences, length);
  auto* table = launch.result<int64_t>();
  int64_t* flags = table + layout.flags;
  std::fill_n(flags, sequences * length, 0);
  int64_t count = 0;
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    const Span span = live_span(launch, sequence);
    table[2 * sequence] = span.first;
    table[2 * sequence + 1] = span.end;
    for (int64_t token = sequence * length + span.first; token < sequence * length + span.end; ++token) {
      flags[token] = 1;
      table[layout.by_sequence + ++count] = token;
    }
  }
  table[layout.by_sequence] = table[layout.by_position] = count;
  int64_t* next = table + layout.by_position + 1;
  for (int64_t position = 0; position < length; ++position) {
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      if (flags[sequence * length + position] != 0) *next++ = position * sequences + sequence;
    }
  }
}

}  // namespace jitney::runtime
