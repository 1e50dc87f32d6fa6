#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "jitney/options.h"
#include "runtime/counters.h"
#include "runtime/fork_safety.h"
#include "runtime/plan.h"

namespace jitney::runtime {

struct Call {
  /// One for each input of the signature (null for a default), and one for each output. Outputs overlap
  /// neither inputs nor each other.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  const RunOptions& limits;
  /// If not empty, receives the time of each step.
  std::span<double> step_seconds = {};
};

/// Throws `cancelled` or `deadline` if a call should stop.
void check_limits(const RunOptions& limits);

/// Runs plans, for any number of callers at once, each in an arena from a pool.
class Executor {
 public:
  explicit Executor(std::shared_ptr<Counters> counters);
  ~Executor();

  /// No buffer of the call is touched once this returns or throws.
  void run(const Plan& plan, const Call& call);

 private:
  struct Workspace;
  std::unique_ptr<Workspace> take_workspace(int64_t bytes);

  std::shared_ptr<Counters> counters_;
  std::mutex& mutex_ = fork_safe_mutex();
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace jitney::runtime
