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
  execute_steps({plan, call, memory, 0, plan.step_count()});
}

void execute_steps(const StepRunner& runner) {
  const DefaultFloatMode float_mode;
  const auto is_shared = [](const Step& step) { return step.chunks > 1 || step.kind == StepKind::library; };
  if (runner.plan.threads > 1 && runner.plan.any_step(is_shared, runner.first_step, runner.end_step)) {
    run_in_region(runner);
  } else {
    run_inline(runner);
  }
}

}  // namespace jitney::runtime
