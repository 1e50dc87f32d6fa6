#include "jit/targets/cuda/nvrtc/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "jit/targets/cuda/nvrtc/library.h"
#include "jit/targets/cuda/nvrtc/translate.h"
#include "runtime/base/fail.h"
#include "runtime/os/fork_safety.h"

namespace jitney::jit {
namespace {

void check(nvrtc::Result result, std::string_view detail = {}) {
  if (result == 0) return;
  fail(result == nvrtc::out_of_memory ? ErrorCode::out_of_memory : ErrorCode::internal,
       "NVRTC failed with {}{}{}", nvrtc::library().GetErrorString(result), detail.empty() ? "" : ":\n",
       detail);
}

std::string fetch(nvrtc::Program program, nvrtc::Result (*measure)(nvrtc::Program, size_t*),
                  nvrtc::Result (*copy)(nvrtc::Program, char*)) {
  size_t size = 0;
  check(measure(program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(copy(program, bytes.data()));
  return bytes;
}

std::string without_terminator(std::string text) {
  return text.erase(std::min(text.find('\0'), text.size()));
}

std::vector<int> known_architectures() {
  const nvrtc::Library& api = nvrtc::library();
  int count = 0;
  check(api.GetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(api.GetSupportedArchs(known.data()));
  std::erase_if(known, [](int number) { return number < oldest_cuda_architecture; });
  return known;
}

CudaBinary compile(const std::string& source, std::string_view architecture) {
  const runtime::ForkDelay delay;  // NVRTC has locks of its own
  const nvrtc::Library& api = nvrtc::library();
  const char* prelude = cuda_prelude().data();
  nvrtc::Program program = nullptr;
  check(api.CreateProgram(&program, source.c_str(), "kernel.cu", 1, &prelude, &prelude_name));
  const std::unique_ptr<nvrtc::Program, decltype(api.DestroyProgram)> owner(&program, api.DestroyProgram);

  const std::string target = fmt::format("--gpu-architecture={}", architecture);
  // Generators write each FMA themselves. NVRTC would otherwise raise the process's stack limit.
  std::vector options{target.c_str(),       "--std=c++17",       "--fmad=false", "--modify-stack-limit=false",
                      "--disable-warnings", "--ptxas-options=-v"};
  constexpr int first_with_a_cache = 1209;
  if (api.version >= first_with_a_cache) options.push_back("--no-cache");
  const nvrtc::Result result = api.CompileProgram(program, static_cast<int>(options.size()), options.data());
  std::string log = without_terminator(fetch(program, api.GetProgramLogSize, api.GetProgramLog));
  check(result, log);
  return {fetch(program, api.GetCUBINSize, api.GetCUBIN),
          without_terminator(fetch(program, api.GetPTXSize, api.GetPTX)), std::move(log)};
}

}  // namespace

void expect_cuda_compiler(int architecture) {
  if (const std::vector<int> known = known_architectures(); std::ranges::count(known, architecture) == 0) {
    const int version = nvrtc::library().version;
    fail(ErrorCode::unsupported, "sm_{} is not supported: with NVRTC {}.{}, expected one of sm_{}",
         architecture, version / 100, version % 100, fmt::join(known, ", sm_"));
  }
}

int newest_architecture_up_to(int architecture) {
  std::vector<int> known = known_architectures();
  std::erase_if(known, [&](int number) { return number > architecture; });
  return known.empty() ? architecture : std::ranges::max(known);
}

CudaBinary compile_cuda(const std::string& source, int architecture, std::string_view suffix) {
  if (newest_architecture_up_to(architecture) != architecture) {
    const std::string ptx = compile_to_ptx(source, architecture);
    return {ptx, ptx, {}};
  }
  return compile(source, fmt::format("sm_{}{}", architecture, suffix));
}

std::string compile_to_ptx(const std::string& source, int architecture) {
  return compile(source, fmt::format("compute_{}", newest_architecture_up_to(architecture))).ptx;
}

std::string cuda_compiler_identity(int architecture) {
  return fmt::format("NVRTC {} sm_{}", nvrtc::library().version, architecture);
}

}  // namespace jitney::jit
