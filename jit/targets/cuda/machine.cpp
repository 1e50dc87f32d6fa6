// Connects the GPU's schedules and NVRTC to the TargetMachine interface.
#include <fmt/format.h>

#include <algorithm>
#include "jit/passes/operands.h"
#include "jit/targets/cuda/gpu.h"
#include "jit/targets/cuda/lowering.h"
#include "jit/targets/cuda/nvrtc/compiler.h"
#include "jit/targets/cuda/nvrtc/emitted_files.h"
#include "jit/targets/cuda/nvrtc/translate.h"
#include "jit/targets/cuda/operands.h"
#include "jit/targets/cuda/tiles.h"
#include "jit/targets/source_hash.h"
#include "kernels/cuda/generate.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/device_code.h"
#include "runtime/cuda/device_plan.h"

namespace jitney::jit::cuda {
namespace {

const kernels::cuda::Spec& spec_of(const StepDraft& step) {
  return std::any_cast<const kernels::cuda::Spec&>(step.spec);
}

class CudaMachine final : public TargetMachine {
 public:
  CudaMachine(int architecture, std::filesystem::path emit_dir)
      : architecture_(architecture), emit_dir_(std::move(emit_dir)) {}

  const TargetTraits& traits() const override {
    static constexpr TargetTraits traits{.kind = "cuda",
                                         .has_tensor_cores = true,
                                         .reads_around_padding = true,
                                         .attention_stores_halves = true,
                                         .fewest_queries_to_skip = 8192};
    return traits;
  }
  std::span<const TargetPass> passes() const override {
    static constexpr TargetPass passes[] = {
        {"scale_products", scale_products, TargetPass::Stage::before_narrowing},
        {"merge_products", merge_products, TargetPass::Stage::before_narrowing}};
    return passes;
  }

  HalfOperands half_operands(const Ir& ir, const Node& node, const runtime::Settings&) const override {
    return cuda::half_operands(ir, node);
  }
  std::vector<GemmConfig> other_configs(const Ir& ir, const Node& node,
                                        const runtime::Settings& settings) const override {
    return is_depthwise(ir, node) ? std::vector<GemmConfig>()
                                  : tile_configs(may_use_warpgroups(ir, node, settings));
  }

  void lower_loops(Planner& planner, BoundKernel& bound, const LoopsKind& kind) const override {
    cuda::lower_loops(planner, bound, kind);
  }
  bool lower_matmul(Planner& planner, FusedKernel kernel, const FusedKernel*& padding) const override {
    return cuda::lower_matmul(planner, std::move(kernel), padding);
  }
  bool lower_attention(Planner& planner, BoundKernel& rows, const AttentionOperands& operands,
                       StepDraft& draft) const override {
    return cuda::lower_attention(planner, rows, operands, draft);
  }
  void lower_convolution(Planner& planner, ConvolutionStep step) const override {
    lower_depthwise(planner, step.conv, std::move(step.image), step.draft);
  }
  void lower_scatter(Planner& planner, const Node& scatter, const Buffer& result) const override {
    cuda::lower_scatter(planner, scatter, result);
  }
  bool replace_host_call(Planner& planner, const FusedKernel& kernel) const override {
    const runtime::HostCall& call = *planner.ir[kernel.root].as<prim::Host>()->call;
    if (call.as<runtime::KeySort>() != nullptr) {
      lower_sort(planner, kernel);
    } else if (call.as<runtime::TokenSearch>() != nullptr) {
      lower_live_tokens(planner, kernel);
    } else {
      return false;
    }
    return true;
  }
  void finish_plan(PlanDraft& draft, const Planner&) const override { chain_prefetches(draft); }

  std::string name() const override { return fmt::format("sm_{}", architecture_); }
  std::string hardware(const runtime::Settings& settings) const override {
    return runtime::cuda::name_of(settings.device);
  }
  std::string kernel_name(const StepDraft& step) const override { return describe(spec_of(step)); }
  std::string compiler_identity() const override {
    return fmt::format("{} {}", generator_source_hash(), cuda_compiler_identity(architecture_));
  }
  std::string encode(const StepDraft& step) const override { return kernels::cuda::encode(spec_of(step)); }
  kernels::Program generate(const StepDraft& step) const override {
    return kernels::cuda::generate(spec_of(step));
  }
  std::optional<std::string> listing(std::string_view stage, const StepDraft& step) const override {
    return stage == "cuda" ? std::optional(to_cuda(generate(step))) : std::nullopt;
  }

  /// Each kernel is a module of its own, so it needs no symbol.
  std::string compile(const StepDraft& step, const std::string&, const runtime::Hash& key) const override {
    return compile_kernel(step, key, false).image;
  }

  CompiledKernel compile_for_bundle(const StepDraft& step, const std::string&,
                                    const runtime::Hash& key) const override {
    CudaBinary binary = compile_kernel(step, key, true);
    return {std::move(binary.image), std::move(binary.ptx)};
  }

  KernelPointer link(const std::string& symbol, const std::string& code) const override {
    return std::make_shared<runtime::Kernel>(
        runtime::Kernel{.name = symbol, .device = std::make_shared<runtime::cuda::DeviceCode>(code)});
  }

  void load(runtime::Plan& plan) const override {
    if (std::ranges::count(plan.steps, runtime::Side::device, &runtime::Step::side) > 0)
      runtime::cuda::attach_device_plan(plan, architecture_);
  }

  void emit(const StepDraft& step, const runtime::Hash& key) const override {
    if (emit_dir_.empty()) return;
    const EmittedFiles files(emit_dir_, kernel_name(step), key);
    if (files.has("cubin")) return;
    files.write("cu", to_cuda(generate(step)));
    files.write("cubin", step.step.kernel->device->cubin());
  }

 private:
  CudaBinary compile_kernel(const StepDraft& step, const runtime::Hash& key, bool needs_portable_ptx) const {
    const kernels::Program program = generate(step);
    const std::string source = to_cuda(program);
    CudaBinary binary = compile_cuda(source, architecture_, program.features);
    if (needs_portable_ptx && !program.features.empty()) binary.ptx = compile_to_ptx(source, architecture_);
    if (!emit_dir_.empty()) {
      const EmittedFiles files(emit_dir_, kernel_name(step), key);
      files.write("cu", source);
      files.write("ptx", binary.ptx);
      files.write("log", binary.log);
      files.write("cubin", binary.image);
    }
    return binary;
  }

  int architecture_;
  std::filesystem::path emit_dir_;
};

}  // namespace

std::unique_ptr<TargetMachine> make_machine(int architecture, std::filesystem::path emit_dir) {
  return std::make_unique<CudaMachine>(architecture, std::move(emit_dir));
}

}  // namespace jitney::jit::cuda
