#pragma once

#include "runtime/core/host_call.h"

// Finds the tokens of a padded batch that can reach an output, so that kernels can skip the others.
namespace jitney::runtime {

/// Where each part of the i64 result starts. A sequence's live tokens are one span, so holes count as live.
template <class Integer>
struct TokenTable {
  TokenTable(Integer sequences, Integer length)
      : flags(2 * sequences),
        by_sequence(flags + sequences * length),
        by_position(by_sequence + 1 + sequences * length),
        size(by_position + 1 + sequences * length) {}

  /// For each sequence, its first live position and the end of its span.
  static constexpr int64_t spans = 0;
  /// [sequences, length]: 1 for a live token.
  Integer flags;
  /// Each holds the count of the live tokens and then their numbers, which are counted in [sequences, length]
  /// and in [length, sequences].
  Integer by_sequence;
  Integer by_position;
  Integer size;
};

/// The integers are: sequences, length, the first and the end of the positions that are read in every
/// sequence, and whether there are flags. Those would be the first input, bool[sequences, length], and name
/// more tokens that are read.
///
/// Each further input holds one attention's margins: for each query, the numbers of shut keys at the start
/// and at the end, as two u32. It has four integers: the strides of a sequence and of a query, the number of
/// queries, and whether they are the tokens themselves, so that only the live ones count.
void find_live_tokens(const HostLaunch& launch);

inline constexpr size_t live_token_integers = 5;
inline constexpr size_t integers_per_margins = 4;

}  // namespace jitney::runtime
