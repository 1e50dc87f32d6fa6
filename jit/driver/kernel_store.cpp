#include "jit/driver/kernel_store.h"

#include "cache/disk_store.h"
#include "runtime/base/fail.h"
#include "runtime/core/interruption.h"
#include "runtime/core/memo.h"

namespace jitney::jit {
namespace {

using runtime::Counter;
using KernelMemo = runtime::Memo<runtime::Hash, runtime::Kernel>;

// About 16 MB of code, besides what live plans hold on to.
constexpr size_t most_kernels_in_memory = 2048;

KernelMemo& kernels_in_memory() {
  static auto* memo =
      new KernelMemo(most_kernels_in_memory);  // never destroyed: calls may be in flight at exit
  return *memo;
}

runtime::Hash compiler_hash(const TargetMachine* machine) {
  return machine == nullptr ? runtime::Hash() : runtime::Hasher().add(machine->compiler_identity()).finish();
}

}  // namespace

KernelStore::KernelStore(const runtime::PlanRequest& request, const TargetMachines& machines)
    : request_(request),
      machines_(machines),
      host_compiler_(compiler_hash(machines.host.get())),
      device_compiler_(compiler_hash(machines.device.get())) {}

runtime::Hash KernelStore::key_of(const StepDraft& step) const {
  const runtime::Hash& compiler = step.step.side == runtime::Side::host ? host_compiler_ : device_compiler_;
  return runtime::Hasher().add(compiler).add(machines_.of(step).encode(step)).finish();
}

KernelPointer KernelStore::find(const runtime::Hash& key) const {
  KernelPointer kernel = kernels_in_memory().find(key);
  if (kernel) request_.counters.add(Counter::memory_hits);
  return kernel;
}

KernelPointer KernelStore::get(const runtime::Hash& key, const StepDraft& step) const {
  bool made_here = false;
  const auto make = [&] {
    made_here = true;
    return load_or_compile(key, step);
  };
  KernelPointer kernel = kernels_in_memory().get_or_build(
      key, make, {.while_waiting = [&] { runtime::check_limits(request_.limits); }});
  if (!made_here) request_.counters.add(Counter::memory_hits);
  return kernel;
}

KernelPointer KernelStore::load_or_compile(const runtime::Hash& key, const StepDraft& step) const {
  runtime::Counters& counters = request_.counters;
  const runtime::Settings& settings = request_.settings;
  const cache::DiskStore disk(settings, counters);
  const TargetMachine& machine = machines_.of(step);
  const std::string name = machine.kernel_name(step);
  if (const auto object = disk.load(key)) {
    try {
      KernelPointer kernel = link(step, *object);
      counters.add(Counter::disk_hits);
      return kernel;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory) throw;
      disk.discard(key);
    }
  }
  if (!request_.may_compile) {
    fail(ErrorCode::not_prepared,
         "kernel {} is in no cache, and the graph may not compile: prepare these shapes first", name);
  }
  if (settings.logs("cache")) {
    settings.write_log("cache", fmt::format("compiling kernel {} for {}: key {} is in no cache", name,
                                            machine.name(), key.hex()));
  }
  const std::string object = [&] {
    const runtime::ScopedTimer timer(counters, Counter::compile_time);
    return machine.compile(step, name, key);
  }();
  counters.add(Counter::kernels_compiled);
  KernelPointer kernel = link(step, object);
  disk.store(key, fmt::format("{} {}", name, machine.name()), object);
  return kernel;
}

KernelPointer KernelStore::link(const StepDraft& step, const std::string& code) const {
  const runtime::ScopedTimer timer(request_.counters, Counter::link_time);
  const TargetMachine& machine = machines_.of(step);
  return machine.link(machine.kernel_name(step), code);
}

void KernelStore::show(const StepDraft& step) const {
  const auto& observer = request_.settings.observer;
  const TargetMachine& machine = machines_.of(step);
  observer("kernel", to_text(machine.generate(step)));
  if (const auto source = machine.listing("cuda", step)) observer("cuda", *source);
}

}  // namespace jitney::jit
