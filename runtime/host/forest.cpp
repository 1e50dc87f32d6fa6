#include "runtime/host/forest.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace jitney::runtime {
namespace {

/// A group's nodes stay in L1 while this many rows pass through it, and the rows' keys in L2.
constexpr int64_t block_rows = 64;
/// Deep trees are lopsided: past this many steps, it pays to look whether every lane is at a leaf.
constexpr int64_t blind_steps = 12;
constexpr int64_t steps_between_looks = 4;

/// `count(leaf, scores)` adds a leaf's votes to a row's scores. Folds over the lanes keep them in registers.
template <class T, class Count, size_t... lane>
void walk(const Forest<T>& forest, const typename Forest<T>::Key* keys, int64_t rows, T* scores,
          const Count& count, std::index_sequence<lane...>) {
  const auto* const nodes = forest.nodes.data();
  const int64_t columns = std::ssize(forest.features);
  for (const auto& group : forest.groups) {
    for (int64_t row = 0; row < rows; ++row) {
      const auto* const row_keys = keys + row * columns;
      const auto next = [&](uint32_t at) -> uint32_t {
        return nodes[at].children + (row_keys[nodes[at].column] > nodes[at].threshold);
      };
      std::array<uint32_t, sizeof...(lane)> at = {group.roots[lane]...};
      for (int64_t left = group.depth, steps = blind_steps;; steps = steps_between_looks) {
        steps = std::min(steps, left);
        left -= steps;
        for (; steps > 0; --steps) ((at[lane] = next(at[lane])), ...);
        if (left == 0 || ((nodes[at[lane]].children ^ at[lane]) | ...) == 0) break;
      }
      T* const row_scores = scores + row * forest.targets;
      (count(at[lane], row_scores), ...);
    }
  }
}

template <class T>
void score_block(const Forest<T>& forest, const typename Forest<T>::Key* keys, int64_t rows, T* scores) {
  const auto* const votes = forest.votes.data();
  const auto* const ballots = forest.ballots.data();
  const auto walk_with = [&](const auto& count) {
    walk(forest, keys, rows, scores, count, std::make_index_sequence<Forest<T>::lanes>());
  };
  const auto combine_with = [&](const auto& combine) {
    walk_with([=](uint32_t leaf, T* row) {
      for (auto [vote, end] = ballots[leaf]; vote < end; ++vote) {
        T& score = row[votes[vote].target];
        score = combine(score, votes[vote].weight);
      }
    });
  };
  std::fill_n(scores, rows * forest.targets, forest.aggregate == Aggregate::sum ? 0 : NAN);
  if (forest.ballots.empty()) {
    return walk_with([=](uint32_t leaf, T* row) { row[votes[leaf].target] += votes[leaf].weight; });
  }
  switch (forest.aggregate) {
    case Aggregate::sum: return combine_with([](T score, T weight) { return score + weight; });
    case Aggregate::minimum:
      return combine_with([](T score, T weight) { return score < weight ? score : weight; });
    case Aggregate::maximum:
      return combine_with([](T score, T weight) { return score > weight ? score : weight; });
  }
}

}  // namespace

template <class T>
void score_rows(const Forest<T>& forest, const typename Forest<T>::Key* keys, int64_t rows, T* scores) {
  for (int64_t row = 0; row < rows; row += block_rows) {
    score_block(forest, keys + row * std::ssize(forest.features), std::min(block_rows, rows - row),
                scores + row * forest.targets);
  }
}

template void score_rows(const Forest<float>&, const uint32_t*, int64_t, float*);
template void score_rows(const Forest<double>&, const uint64_t*, int64_t, double*);

}  // namespace jitney::runtime
