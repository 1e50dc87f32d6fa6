#pragma once

#include <memory>

#include "cache/hash.h"
#include "kernels/cpu/target.h"
#include "kernels/spec.h"
#include "runtime/plan_source.h"

namespace jitney::jit {

using KernelPointer = std::shared_ptr<const runtime::Kernel>;

/// Gets kernels for one plan: from the process's memory, else from disk, else from the compiler.
class KernelStore {
 public:
  KernelStore(const runtime::PlanRequest& request, const kernels::CpuTarget& target);

  cache::Hash key_of(const kernels::KernelSpec& spec) const;
  /// Null if it is not in memory.
  KernelPointer find(const cache::Hash& key) const;
  /// Any number of threads may call it; those that want one kernel make it once.
  KernelPointer get(const cache::Hash& key, const kernels::KernelSpec& spec) const;

 private:
  KernelPointer load_or_compile(const cache::Hash& key, const kernels::KernelSpec& spec) const;

  const runtime::PlanRequest& request_;
  const kernels::CpuTarget& target_;
  cache::Hash compiler_;
};

}  // namespace jitney::jit
