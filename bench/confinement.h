#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace jitney::bench {

struct Conduct {
  /// Calls of malloc and its relatives, through which `operator new` goes too.
  int64_t allocations = 0;
  /// The number of the system call at which the work was stopped.
  std::optional<int> system_call;
};

/// Runs `warm_up` and then `work` on a new thread, which may make no system call from `work` on. It cannot
/// even end, so it spins until the process does: leave by `_exit`.
Conduct run_confined(const std::function<void()>& warm_up, const std::function<void()>& work);

}  // namespace jitney::bench
