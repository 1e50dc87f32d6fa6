#include "kernels/cpu/target.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/fail.h"

namespace jitney::kernels {
namespace {

constexpr std::string_view x86 = "x86_64-unknown-linux-gnu";
constexpr CpuTarget targets[] = {
    {{16, 16, false, false}, "x86-64", x86, "x86-64"},
    {{32, 16, true, true}, "x86-64-v3", x86, "x86-64-v3"},
    {{64, 32, true, true}, "x86-64-v4", x86, "x86-64-v4"},
    {{16, 32, true, true}, "neon", "aarch64-unknown-linux-gnu", "generic"},
};

}  // namespace

std::vector<std::string> runnable_cpu_levels() {
#if defined(__x86_64__)
  std::vector<std::string> levels{"x86-64"};
  if (__builtin_cpu_supports("x86-64-v3")) levels.emplace_back("x86-64-v3");
  if (__builtin_cpu_supports("x86-64-v4")) levels.emplace_back("x86-64-v4");
  return levels;
#else
  return {"neon"};
#endif
}

const CpuTarget& cpu_target(std::string_view level) {
  const std::vector<std::string> runnable = runnable_cpu_levels();
  if (level.empty()) level = runnable.back();
  const auto* target = std::ranges::find(targets, level, &CpuTarget::level);
  if (target == std::end(targets)) {
    fail(ErrorCode::invalid_input, "unknown CPU level \"{}\": this CPU runs {}", level,
         fmt::join(runnable, ", "));
  }
  if (std::ranges::find(runnable, level) == runnable.end()) {
    fail(ErrorCode::unsupported, "this CPU cannot run level {}: it runs {}", level,
         fmt::join(runnable, ", "));
  }
  return *target;
}

}  // namespace jitney::kernels
