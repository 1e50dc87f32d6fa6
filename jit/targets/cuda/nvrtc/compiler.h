#pragma once

#include <string>
#include <string_view>

// Compiles a kernel's CUDA source with NVRTC.
namespace jitney::jit {

/// The first architecture with asynchronous copies and the tensor core shapes that the kernels use.
inline constexpr int oldest_cuda_architecture = 80;

struct CudaBinary {
  /// What the driver loads: a cubin, or PTX for an architecture that the compiler does not know.
  std::string image;
  std::string ptx;
  /// The assembler's account of registers and spills.
  std::string log;
};

/// Throws `unsupported`, saying what is missing, unless kernels can be compiled for the architecture.
void expect_cuda_compiler(int architecture);

/// The newest architecture that NVRTC knows, up to the given one. If there is none, returns the given one.
int newest_architecture_up_to(int architecture);

/// Any number of threads may compile at once. A `suffix`, as in sm_90a, allows instructions that only this
/// architecture has.
CudaBinary compile_cuda(const std::string& source, int architecture, std::string_view suffix = {});

/// PTX that runs on the architecture and on all later ones.
std::string compile_to_ptx(const std::string& source, int architecture);

/// Besides its spec and the generators' sources, what decides a kernel's code.
std::string cuda_compiler_identity(int architecture);

}  // namespace jitney::jit
