#include "runtime/step_runner.h"

#include <array>
#include <chrono>

#include "runtime/fail.h"

namespace jitney::runtime {

IndexFault StepRunner::launch(const Step& step, int64_t begin, int64_t end, int thread) const {
  std::array<void*, max_step_buffers> buffers;
  for (size_t i = 0; i < step.buffers.size(); ++i) {
    const BufferRef& buffer = step.buffers[i];
    const void* base = workspace;
    switch (buffer.space) {
      case Space::arena: break;
      case Space::input: base = call.inputs[buffer.index]; break;
      case Space::output: base = call.outputs[buffer.index]; break;
      case Space::constant: base = plan.constants[buffer.index].raw(); break;
    }
    buffers[i] = static_cast<std::byte*>(const_cast<void*>(base)) + buffer.offset;
  }
  IndexFault fault;
  std::byte* scratch = workspace + plan.arena_bytes + thread * plan.scratch_bytes;
  step.kernel->entry(buffers.data(), step.integers.data(), begin, end, scratch, &fault);
  return fault;
}

void report(const Step& step, const IndexFault& fault) {
  fail(ErrorCode::invalid_input, "index {} is out of range for an axis of size {}: expected {} to {}{}",
       fault.index, fault.extent, -fault.extent, fault.extent - 1, step.checks[fault.check - 1]);
}

void run_inline(const StepRunner& runner) {
  using Clock = std::chrono::steady_clock;
  const Call& call = runner.call;
  const bool may_stop = call.limits.cancellation || call.limits.deadline;
  const bool timed = !call.step_seconds.empty();
  for (size_t index = 0; index < runner.plan.steps.size(); ++index) {
    const Step& step = runner.plan.steps[index];
    const auto start = timed ? Clock::now() : Clock::time_point();
    const int64_t stride = may_stop ? step.tasks / step.chunks : step.tasks;
    for (int64_t begin = 0; begin < step.tasks; begin += stride) {
      if (may_stop) check_limits(call.limits);
      const IndexFault fault = runner.launch(step, begin, std::min(step.tasks, begin + stride), 0);
      if (fault.check != 0) report(step, fault);
    }
    if (timed) call.step_seconds[index] = std::chrono::duration<double>(Clock::now() - start).count();
  }
}

}  // namespace jitney::runtime
