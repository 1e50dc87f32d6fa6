#pragma once

#include "runtime/executor.h"

namespace jitney::runtime {

/// Launches the steps of one call.
struct StepRunner {
  const Plan& plan;
  const Call& call;
  /// The arena, and behind it the scratch memory of each thread.
  std::byte* workspace;

  IndexFault launch(const Step& step, int64_t begin, int64_t end, int thread) const;
};

[[noreturn]] void report(const Step& step, const IndexFault& fault);

/// Runs every step on the calling thread.
void run_inline(const StepRunner& runner);

/// Runs the steps in one parallel region, on the caller and on whichever workers come.
void run_in_region(const StepRunner& runner);

}  // namespace jitney::runtime
