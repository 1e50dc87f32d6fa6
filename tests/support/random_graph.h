#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "jitney/graph.h"

namespace jitney::test {

inline uint64_t from_environment(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text ? std::stoull(text) : fallback;
}

/// A graph of several ops at awkward sizes, with inputs to match. It depends on the seed alone.
///
/// Ops that jump, such as comparisons and casts to integers, only see values that every correct
/// implementation computes exactly. So rounding errors stay small, and a tolerance can tell them from faults.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed);

  Graph graph(const Options& options = {}) const;
  const std::vector<Tensor>& inputs() const { return inputs_; }
  /// For `tensors_agree`, by output.
  const std::vector<double>& tolerances() const { return tolerances_; }

 private:
  uint64_t seed_;
  std::vector<Tensor> inputs_;
  std::vector<double> tolerances_;
};

}  // namespace jitney::test
