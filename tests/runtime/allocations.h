#pragma once

#include <cstdint>

namespace jitney::process {

/// How often this thread has called `operator new`. Always 0 under a sanitizer, which has its own operators.
int64_t allocations_on_this_thread();

}  // namespace jitney::process
