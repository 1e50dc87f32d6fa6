#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jitney/dtype.h"

namespace jitney::kernels {

/// A CPU level. Code depends on the level alone, never on the CPU's model, so that a cache can be shared.
struct CpuTarget {
  std::string_view level;
  std::string_view triple;
  std::string_view llvm_cpu;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool converts_f16 = false;

  /// Expressions use one lane count for all their types: that of f32.
  int lanes() const { return vector_bytes / 4; }
  int lanes(DType sum) const { return vector_bytes / static_cast<int>(size_of(sum)); }
};

/// The levels that this CPU can run, the best one last.
std::vector<std::string> runnable_cpu_levels();

/// The named level, or the best one for an empty name. Throws if it is unknown or this CPU cannot run it.
const CpuTarget& cpu_target(std::string_view level);

}  // namespace jitney::kernels
