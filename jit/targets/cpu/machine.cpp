// Connects the CPU's schedules and LLVM to the TargetMachine interface.
#include <fmt/format.h>

#include <fstream>
#include "jit/targets/cpu/llvm/compiler.h"
#include "jit/targets/cpu/llvm/linker.h"
#include "jit/targets/cpu/lowering.h"
#include "jit/targets/cpu/operands.h"
#include "kernels/cpu/generate.h"

namespace jitney::jit::cpu {
namespace {

/// The first processor's model. Arm's has a number in place of a name.
std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos && (line.starts_with("model name") || line.starts_with("CPU part")))
      return line.substr(colon + 2);
  }
  return "unknown CPU";
}

class CpuMachine final : public TargetMachine {
 public:
  explicit CpuMachine(const Cpu& cpu) : cpu_(cpu) {}

  const TargetTraits& traits() const override {
    static constexpr TargetTraits traits{.kind = "cpu"};
    return traits;
  }
  std::span<const TargetPass> passes() const override {
    static constexpr TargetPass passes[] = {{"keep_digits", keep_digits, TargetPass::Stage::after_narrowing}};
    return passes;
  }

  HalfOperands half_operands(const Ir& ir, const Node& node,
                             const runtime::Settings& settings) const override {
    return cpu::half_operands(ir, node, settings);
  }
  std::optional<DType> left_of_bytes(double spread, const runtime::Settings& settings) const override {
    return cpu::left_of_bytes(cpu_, spread, settings);
  }
  int quantized_range(const Ir& ir, const Node& node, const runtime::Settings& settings) const override {
    return cpu::quantized_range(cpu_, ir, node, settings);
  }
  bool uses_winograd(const Ir& ir, const Node& conv) const override { return winograd_patch(ir, conv) != 0; }
  bool has_grouped_kernel(const Ir& ir, const Node& conv) const override {
    return cpu::has_grouped_kernel(cpu_, ir, conv);
  }
  std::vector<GemmConfig> other_configs(const Ir& ir, const Node& node,
                                        const runtime::Settings& settings) const override {
    return cpu::other_configs(cpu_, ir, node, settings);
  }

  void lower_loops(Planner& planner, BoundKernel& bound, const LoopsKind& kind) const override {
    cpu::lower_loops(planner, cpu_, bound, kind);
  }
  bool lower_matmul(Planner& planner, FusedKernel kernel, const FusedKernel*&) const override {
    return cpu::lower_matmul(planner, cpu_, std::move(kernel));
  }
  bool lower_attention(Planner& planner, BoundKernel& rows, const AttentionOperands& operands,
                       StepDraft& draft) const override {
    cpu::lower_attention(planner, cpu_, rows, operands, draft);
    return true;
  }
  void lower_convolution(Planner& planner, ConvolutionStep step) const override {
    cpu::lower_convolution(planner, cpu_, std::move(step));
  }
  void lower_scatter(Planner& planner, const Node& scatter, const Buffer& result) const override {
    cpu::lower_scatter(planner, scatter, result);
  }
  bool replace_host_call(Planner& planner, const FusedKernel& kernel) const override {
    return lower_kernel_call(planner, cpu_, kernel);
  }
  void finish_plan(PlanDraft& draft, const Planner& planner) const override {
    cpu::finish_plan(draft, planner, cpu_);
  }

  std::string name() const override { return std::string(cpu_.target.level); }
  std::string hardware(const runtime::Settings& settings) const override {
    return fmt::format("{}; threads={}", cpu_model(), settings.threads);
  }
  std::string kernel_name(const StepDraft& step) const override { return describe(*spec_of(step)); }
  std::string compiler_identity() const override {
    return fmt::format("{} {} {}", jit::compiler_identity(), cpu_.target.triple, cpu_.target.level);
  }
  std::string encode(const StepDraft& step) const override { return kernels::encode(*spec_of(step)); }
  kernels::Program generate(const StepDraft& step) const override {
    return kernels::generate(*spec_of(step), cpu_.target);
  }

  std::optional<std::string> listing(std::string_view stage, const StepDraft& step) const override {
    if (stage == "llvm") return llvm_text(generate(step), cpu_.target);
    if (stage == "assembly") return assembly_text(generate(step), cpu_.target);
    return std::nullopt;
  }

  std::string compile(const StepDraft& step, const std::string& symbol, const runtime::Hash&) const override {
    kernels::Program program = generate(step);
    program.name = symbol;
    return compile_object(program, cpu_.target);
  }

  KernelPointer link(const std::string& symbol, const std::string& code) const override {
    return link_kernel(code, symbol);
  }

 private:
  Cpu cpu_;
};

}  // namespace

std::unique_ptr<TargetMachine> make_machine(const Cpu& cpu) { return std::make_unique<CpuMachine>(cpu); }

}  // namespace jitney::jit::cpu
