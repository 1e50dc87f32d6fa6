#include "jit/plan/available_targets.h"

#include "runtime/fail.h"

namespace jitney::jit {

void keep_available_targets(runtime::Settings& settings) {
  for (const Target& target : settings.target_list) {
    if (target.kind != "cpu")
      fail(ErrorCode::unsupported, "the target \"{}\" is not supported; expected cpu", to_string(target));
  }
}

}  // namespace jitney::jit
