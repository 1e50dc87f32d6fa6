#include "runtime/executor.h"

#include "runtime/fail.h"
#include "runtime/float_mode.h"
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

void execute(const Plan& plan, const Call& call, std::byte* memory) {
  const DefaultFloatMode float_mode;
  const StepRunner runner{plan, call, memory};
  if (plan.threads > 1) {
    run_in_region(runner);
  } else {
    run_inline(runner);
  }
}

}  // namespace jitney::runtime
