#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace stand_in {

/// An mbarrier at which one thread arrives in each phase, and says how many bytes to expect.
struct Mbarrier {
  struct BulkCopy {
    size_t offset;
    std::vector<std::byte> contents;
  };

  int phase = 0;
  std::optional<int> expected_bytes;
  int arrived_bytes = 0;
  /// It lands as late as it may: when a thread waits for its phase.
  std::optional<BulkCopy> copy;

  bool has_ended(int parity) const { return phase % 2 != parity; }
  bool can_end() const { return expected_bytes == arrived_bytes; }
  void end_phase() { *this = {.phase = phase + 1}; }
};

}  // namespace stand_in
