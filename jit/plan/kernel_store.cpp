#include "jit/plan/kernel_store.h"

#include "cache/disk_store.h"
#include "jit/llvm/compiler.h"
#include "jit/llvm/linker.h"
#include "kernels/cpu/generate.h"
#include "runtime/executor.h"
#include "runtime/fail.h"
#include "runtime/memo.h"

namespace jitney::jit {
namespace {

using runtime::Counter;
using KernelMemo = runtime::Memo<cache::Hash, runtime::Kernel>;

// About 16 MB of code, besides what live plans hold on to.
constexpr size_t most_kernels_in_memory = 2048;

KernelMemo& kernels_in_memory() {
  static auto* memo =
      new KernelMemo(most_kernels_in_memory);  // never destroyed: calls may be in flight at exit
  return *memo;
}

}  // namespace

KernelStore::KernelStore(const runtime::PlanRequest& request, const kernels::CpuTarget& target)
    : request_(request),
      target_(target),
      compiler_(cache::Hasher().add(compiler_identity()).add(target.triple).add(target.level).finish()) {}

cache::Hash KernelStore::key_of(const kernels::KernelSpec& spec) const {
  return cache::Hasher().add(compiler_).add(kernels::encode(spec)).finish();
}

KernelPointer KernelStore::find(const cache::Hash& key) const {
  KernelPointer kernel = kernels_in_memory().find(key);
  if (kernel) request_.counters.add(Counter::memory_hits);
  return kernel;
}

KernelPointer KernelStore::get(const cache::Hash& key, const kernels::KernelSpec& spec) const {
  bool made_here = false;
  const auto make = [&] {
    made_here = true;
    return load_or_compile(key, spec);
  };
  KernelPointer kernel = kernels_in_memory().get_or_build(
      key, make, {.while_waiting = [&] { runtime::check_limits(request_.limits); }});
  if (!made_here) request_.counters.add(Counter::memory_hits);
  return kernel;
}

KernelPointer KernelStore::load_or_compile(const cache::Hash& key, const kernels::KernelSpec& spec) const {
  runtime::Counters& counters = request_.counters;
  const runtime::Settings& settings = request_.settings;
  const cache::DiskStore disk(settings, counters);
  const std::string name = kernels::describe(spec);
  const auto link = [&](std::string_view object) {
    const runtime::ScopedTimer timer(counters, Counter::link_time);
    return link_kernel(object, name);
  };

  if (const auto object = disk.load(key)) {
    try {
      KernelPointer kernel = link(*object);
      counters.add(Counter::disk_hits);
      return kernel;
    } catch (const Error&) {
      disk.discard(key);
    }
  }
  if (!request_.may_compile) {
    fail(ErrorCode::not_prepared,
         "kernel {} is in no cache, and the graph may not compile: prepare these shapes first", name);
  }
  if (settings.logs("cache")) {
    settings.write_log("cache", fmt::format("compiling kernel {} for {}: key {} is in no cache", name,
                                            target_.level, key.hex()));
  }
  std::string object;
  {
    const runtime::ScopedTimer timer(counters, Counter::compile_time);
    object = compile_object(kernels::generate(spec, target_), target_);
  }
  counters.add(Counter::kernels_compiled);
  KernelPointer kernel = link(object);
  disk.store(key, fmt::format("{} {}", name, target_.level), object);
  return kernel;
}

}  // namespace jitney::jit
