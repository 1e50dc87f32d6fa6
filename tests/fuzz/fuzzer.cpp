// libFuzzer's entry. JITNEY_FUZZ_TARGET names the target; see scripts/fuzz.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace jitney::fuzz;
  static const char* const name = std::getenv("JITNEY_FUZZ_TARGET");
  static const Target* const target = std::ranges::find(targets, name == nullptr ? "" : name, &Target::name);
  if (target == std::end(targets)) {
    std::fputs("JITNEY_FUZZ_TARGET names no target\n", stderr);
    std::exit(EXIT_FAILURE);
  }
  try_input(*target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
