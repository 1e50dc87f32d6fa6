#include "runtime/executor.h"

#include "runtime/arithmetic.h"
#include "runtime/fail.h"
#include "runtime/float_mode.h"
#include "runtime/memory.h"
#include "runtime/step_runner.h"

namespace jitney::runtime {

void check_limits(const RunOptions& limits) {
  if (limits.cancellation && limits.cancellation->cancelled()) {
    fail(ErrorCode::cancelled, "the call was cancelled");
  }
  if (limits.deadline && std::chrono::steady_clock::now() >= *limits.deadline) {
    fail(ErrorCode::deadline, "the call passed its deadline");
  }
}

struct Executor::Workspace {
  Workspace(Counters& counters, int64_t bytes) : counters(counters), bytes(bytes), memory(allocate(bytes)) {
    counters.add(Counter::arena_bytes, bytes);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { counters.add(Counter::arena_bytes, -bytes); }

  Counters& counters;
  int64_t bytes;
  std::shared_ptr<void> memory;
};

Executor::Executor(std::shared_ptr<Counters> counters) : counters_(std::move(counters)) {}
Executor::~Executor() = default;

std::unique_ptr<Executor::Workspace> Executor::take_workspace(int64_t bytes) {
  std::unique_ptr<Workspace> workspace;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      workspace = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (workspace && workspace->bytes >= bytes) return workspace;
  workspace.reset();  // first, so that its pages can serve the larger one
  return std::make_unique<Workspace>(*counters_, bytes);
}

void Executor::run(const Plan& plan, const Call& call) {
  auto workspace = take_workspace(plan.arena_bytes + plan.threads * plan.scratch_bytes);
  const DefaultFloatMode float_mode;
  const StepRunner runner{plan, call, static_cast<std::byte*>(workspace->memory.get())};
  if (plan.threads > 1) {
    run_in_region(runner);
  } else {
    run_inline(runner);
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(workspace));
}

}  // namespace jitney::runtime
