#include "jit/tools/export/kernel_set.h"

#include <fmt/format.h>

#include "jit/driver/machines.h"
#include "jit/targets/cpu/llvm/compiler.h"
#include "runtime/base/hash.h"
#include "runtime/bundle/format.h"
#include "runtime/core/interruption.h"
#include "runtime/core/workers.h"
#include "runtime/os/float_mode.h"

namespace jitney::jit {

bundle::RecordId KernelSet::add(const StepDraft& step, const ExportTarget& target,
                                const TargetMachine& machine) {
  const std::pair key(machine.name(), machine.encode(step));
  bundle::RecordId& id = known_[key];
  if (id != 0) return id;

  // With the hash in it, a symbol means the same in every bundle that a program links.
  const std::string hash =
      runtime::Hasher().add(compiler_identity()).add(key.first).add(key.second).finish().hex();
  const std::string name = fmt::format("{:.48}_{:.16}", machine.kernel_name(step), hash);
  Kernel& kernel = kernels_.emplace_back(Kernel{target, step, fmt::format("{}_{}", symbol_prefix_, name)});
  bundle::RecordBuilder record;
  record.text(bundle::field::Kernel::name, machine.kernel_name(step));
  if (kernel.is_for_gpu()) {
    kernel.name = fmt::format("cubins/{}/{}.cubin", key.first, name);
    kernel.ptx_name = fmt::format("cubins/{}/{}.ptx", key.first, name);
    record.text(bundle::field::Kernel::cubin, kernel.name).text(bundle::field::Kernel::ptx, kernel.ptx_name);
  } else {
    record.number(bundle::field::Kernel::slot, slots_taken_[target.architecture()]++);
  }
  return id = records_.add(record);
}

void KernelSet::compile(const runtime::Settings& settings, const RunOptions& limits) {
  runtime::parallel_for(std::ssize(kernels_), settings.threads, [&](int64_t index) {
    runtime::check_limits(limits);
    const runtime::DefaultFloatMode float_mode;
    auto& [target, step, name, code, ptx_name, ptx] = kernels_[index];
    const TargetMachines machines = make_machines({*target.cpu}, target.cuda_architecture, settings.emit_dir);
    CompiledKernel compiled =
        machines.of(step).compile_for_bundle(step, name, runtime::Hasher().add(name).finish());
    code = std::move(compiled.code);
    ptx = std::move(compiled.portable_code);
  });
}

}  // namespace jitney::jit
