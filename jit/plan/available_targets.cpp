#include "jit/plan/available_targets.h"

#include <algorithm>

#include "jit/nvrtc/compiler.h"
#include "runtime/cuda/device.h"
#include "runtime/fail.h"
#include "runtime/text.h"

namespace jitney::jit {
namespace {

/// 0 if the target names none.
int named_architecture(const Target& target) {
  if (target.detail.empty()) return 0;
  constexpr std::string_view prefix = "sm_";
  constexpr int64_t highest = 9999;
  const auto number = target.detail.starts_with(prefix)
                          ? runtime::parse_integer(std::string_view(target.detail).substr(prefix.size()))
                          : std::nullopt;
  if (!number || *number <= 0 || *number > highest) {
    fail(ErrorCode::invalid_input, "the target \"{}\" names no architecture: expected one such as cuda:sm_90",
         to_string(target));
  }
  return static_cast<int>(*number);
}

/// With nothing to stand in for it, a named architecture needs no GPU until a plan runs.
int cuda_architecture(const Target& target, int device, bool is_only_choice) {
  const int named = named_architecture(target);
  const int present = named != 0 && is_only_choice ? named : runtime::cuda::architecture_of(device);
  if (named != 0 && (named / 10 != present / 10 || named > present))
    fail(ErrorCode::unsupported, "GPU {} is sm_{}, and cannot run sm_{}", device, present, named);
  const int architecture = named != 0 ? named : present;
  expect_cuda_compiler(architecture);
  return architecture;
}

}  // namespace

void keep_available_targets(runtime::Settings& settings) {
  const TargetList& listed = settings.target_list;
  std::vector<std::string> kept;
  for (const Target& target : listed) {
    if (target.kind != "cpu" && target.kind != "cuda")
      fail(ErrorCode::unsupported, "the target \"{}\" is not supported; expected cpu or cuda",
           to_string(target));
    try {
      if (target.kind == "cuda")
        settings.cuda_architecture = cuda_architecture(target, settings.device, listed.host().is_implied);
      if (!target.is_implied) kept.push_back(to_string(target));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      const std::string message =
          fmt::format("the target \"{}\" is unavailable: {}", to_string(target), error.what());
      if (listed.host().is_implied) throw Error(ErrorCode::unsupported, message);
      settings.write_log("targets", message);
    }
  }
  settings.target_list = TargetList(kept);
}

}  // namespace jitney::jit
