#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <vector>

#include "jitney/graph.h"

// Sanitizers do not see generated code, but the processor does.
namespace jitney::test {

/// The end of a buffer that touches a guard page.
enum class Edge : uint8_t { front, back };

/// Bytes between two pages that can be neither read nor written.
class GuardedMemory {
 public:
  GuardedMemory(int64_t bytes, Edge edge);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  std::byte* data() const { return data_; }

 private:
  int64_t mapped_bytes_;
  std::byte* mapping_;
  std::byte* data_;
};

/// Runs a graph for the CPU once for each edge, with guard pages around every input, output, constant and
/// block of the arena, and around the scratch memory. A stray access ends the process. `graph` must be made
/// `with_separate_blocks`.
testing::AssertionResult stays_in_its_buffers(const Graph& graph, const std::vector<Tensor>& inputs,
                                              const Outputs& expected);

inline Options with_separate_blocks(Options options) {
  options.disabled_passes.insert(options.disabled_passes.end(), {"reuse_memory", "split_batches"});
  return options;
}

}  // namespace jitney::test
