#pragma once

#include <cstdint>
#include <vector>

// Decision trees as a model describes them. forest.h has the form that runs.
namespace jitney::runtime {

enum class Comparison : uint8_t { at_most, less, at_least, greater, equal, not_equal, member, leaf };
enum class Aggregate : uint8_t { sum, minimum, maximum };

struct TreeNode {
  struct Vote {
    int64_t target;
    double weight;
  };

  Comparison comparison = Comparison::leaf;
  /// Whether NaN passes the test. It always passes `not_equal`.
  bool missing_passes = false;
  int64_t feature = 0;
  /// The threshold, or the members of a set.
  std::vector<double> operands;
  /// Positions in `TreeEnsemble::nodes`. Several nodes may have the same child.
  int64_t if_true = 0;
  int64_t if_false = 0;
  std::vector<Vote> votes;
};

struct TreeEnsemble {
  std::vector<TreeNode> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 1;
  Aggregate aggregate = Aggregate::sum;
};

/// Each tree's nodes, every one after its children. Throws `invalid_model` for a cycle, or a child, root,
/// feature or target that is out of range.
std::vector<int64_t> children_first(const TreeEnsemble& ensemble);

}  // namespace jitney::runtime
