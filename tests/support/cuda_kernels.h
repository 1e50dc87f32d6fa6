#pragma once

#include <dlfcn.h>

#include <fstream>

#include "jit/targets/cuda/nvrtc/compiler.h"
#include "runtime/cuda/device_code.h"
#include "tests/cuda_driver/controls.h"
#include "tests/support/process.h"

// Hand-written kernels, and the stand-in's controls.
namespace jitney::cuda_testing {

/// Null with a real driver.
#define STAND_IN(control) \
  reinterpret_cast<decltype(&stand_in_##control)>(cuda_testing::find_control("stand_in_" #control))
#define REQUIRE_STAND_IN() \
  if (STAND_IN(calls) == nullptr) GTEST_SKIP() << "needs the stand-in driver"

inline void* find_control(const char* name) {
  runtime::cuda::driver();
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

/// A kernel named "test" with two buffers and one integer, which `at(T, buffer, index)` reads and writes.
inline std::string cubin_of(const std::string& body, int architecture = runtime::cuda::architecture_of(0),
                            const std::string& prologue = "await_earlier_kernels();\n") {
  const std::string source = R"(#include "jitney_prelude.cuh"
#define at(T, buffer, index) *reinterpret_cast<T*>(buffer + i64(index) * i64(sizeof(T)))
JITNEY_KERNEL(64, 1) test(char* fault, i64 step, char* in, char* out, i64 n) {
  const i32 t = thread_index();
  char* shared = shared_memory();
)" + prologue + body + "\n}\n";
  std::string cubin = jit::compile_cuda(source, architecture).image;
  std::filesystem::path path = std::getenv("JITNEY_EMIT_DIR");
  std::filesystem::create_directories(path);
  path /= "test_" + std::to_string(std::hash<std::string>()(cubin));
  std::ofstream(path.replace_extension(".cu")) << source;
  std::ofstream(path.replace_extension(".cubin"), std::ios::binary) << cubin;
  return cubin;
}

}  // namespace jitney::cuda_testing
