#include "runtime/memory_limit.h"

#include <unistd.h>

#include "runtime/control_groups.h"
#include "runtime/fail.h"

namespace jitney::runtime {

int64_t available_memory() {
  static const int64_t bytes = std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                        ControlGroups().memory_limit().value_or(INT64_MAX));
  return bytes;
}

void check_memory(std::string_view what, int64_t bytes, int64_t max_memory) {
  if (bytes <= max_memory) return;
  fail(ErrorCode::out_of_memory, "{} would take {} bytes, but max_memory is {}", what, bytes, max_memory);
}

void check_memory(const Plan& plan, int64_t max_memory) {
  // The sum may pass 64 bits.
  auto bytes = static_cast<double>(plan.arena_bytes) + plan.threads * static_cast<double>(plan.scratch_bytes);
  for (const TensorType& output : plan.outputs) {
    if (!is_container(output.dtype)) bytes += static_cast<double>(output.bytes());
  }
  check_memory("a call with these shapes", static_cast<int64_t>(std::min(bytes, 0x1p62)), max_memory);
}

}  // namespace jitney::runtime
