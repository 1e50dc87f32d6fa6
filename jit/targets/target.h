#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <span>
#include <vector>
#include "jit/schedule/draft.h"
#include "jit/schedule/fusion.h"
#include "kernels/ir/program.h"
#include "runtime/base/hash.h"
#include "runtime/core/settings.h"

// The interface between the compiler and a kind of processor. The shared passes ask it which operands it
// multiplies, and it adds passes of its own. The code in `lowering/` then arranges each fused kernel's loops
// in a way that suits any processor. The target picks a schedule for them, and later turns that into machine
// code. `cpu/` and `cuda/` each implement it.
namespace jitney::jit {

class BoundKernel;
class Planner;
struct AttentionOperands;
struct ConvolutionStep;
struct LoopsKind;

using KernelPointer = std::shared_ptr<const runtime::Kernel>;

struct CompiledKernel {
  /// What `link` takes: an ELF object, or a cubin.
  std::string code;
  /// A form that later processors of the same kind can still run, if there is one: PTX.
  std::string portable_code = {};
};

/// What the shared passes and lowering must know about a target's kernels.
struct TargetTraits {
  /// Its name in target lists.
  std::string_view kind;
  /// Whether every matmul multiplies 8- and 16-bit operands as they are. If not, only a packed weight can be
  /// that narrow, and the left operand has to suit it.
  bool has_tensor_cores = false;
  /// Whether `lower_matmul` wants to be given pads of zeros.
  bool reads_around_padding = false;
  /// Whether attention can round its result to 16 bits as it stores it.
  bool attention_stores_halves = false;
  /// Finding masked keys and padding takes steps of its own. They pay if attention has this many queries,
  /// over all its heads.
  int64_t fewest_queries_to_skip = 0;
};

/// A pass that only one target needs. It must leave the nodes of the other side alone.
struct TargetPass {
  enum class Stage : uint8_t { before_narrowing, after_narrowing };

  std::string_view name;
  void (*run)(Ir&, const runtime::Settings&);
  /// Its place in the pipeline, relative to `narrow_products`.
  Stage stage;
};

/// The 16-bit types to give the operands of a matmul. None leaves an operand as it is.
struct HalfOperands {
  std::optional<DType> left;
  std::optional<DType> right;
};

/// One processor's passes, lowering and compiler. Any number of threads may use it at once.
class TargetMachine {
 public:
  virtual ~TargetMachine() = default;

  virtual const TargetTraits& traits() const = 0;
  virtual std::span<const TargetPass> passes() const = 0;

  // The operands of a matmul or a convolution.

  virtual HalfOperands half_operands(const Ir& ir, const Node& node,
                                     const runtime::Settings& settings) const = 0;
  /// The type of the left operand beside a weight of i8, whose root mean square is `spread`. None if
  /// both u8 and i8 will do.
  virtual std::optional<DType> left_of_bytes(double /*spread*/, const runtime::Settings&) const { return {}; }
  /// The largest magnitude to quantize an f32 weight to, or 0 if quantizing would not make the node faster.
  virtual int quantized_range(const Ir&, const Node&, const runtime::Settings&) const { return 0; }
  /// Whether `lower_convolution` wants this convolution for Winograd's method.
  virtual bool uses_winograd(const Ir&, const Node&) const { return false; }
  /// Whether it wants this one for a kernel that is made for narrow groups.
  virtual bool has_grouped_kernel(const Ir&, const Node&) const { return false; }
  /// The schedules for the tuner to try besides the target's own choice.
  virtual std::vector<GemmConfig> other_configs(const Ir& ir, const Node& node,
                                                const runtime::Settings& settings) const = 0;

  // Lowering. Each of these adds its steps to the planner. One that returns false has added none, and its
  // kernel is then lowered in smaller pieces.

  virtual void lower_loops(Planner& planner, BoundKernel& bound, const LoopsKind& kind) const = 0;
  /// `padding` is the kernel of a pad that the left operand is a view of, or null. It has not been lowered:
  /// the matmul either reads around it, or lowers it and clears the pointer.
  virtual bool lower_matmul(Planner& planner, FusedKernel kernel, const FusedKernel*& padding) const = 0;
  /// `rows` is the kernel between the two matmuls, usually a softmax.
  virtual bool lower_attention(Planner& planner, BoundKernel& rows, const AttentionOperands& operands,
                               StepDraft& draft) const = 0;
  /// A depthwise convolution, or one that a pass has left for Winograd's method or for the grouped kernel.
  virtual void lower_convolution(Planner& planner, ConvolutionStep step) const = 0;
  /// Updates `result`, which already holds the scatter's data.
  virtual void lower_scatter(Planner& planner, const Node& scatter, const Buffer& result) const = 0;
  /// Returns false unless the target has kernels for this host call, as a GPU has for a sort.
  virtual bool replace_host_call(Planner&, const FusedKernel&) const { return false; }
  /// Optimizes across steps, once all have been lowered and before their buffers get offsets.
  virtual void finish_plan(PlanDraft&, const Planner&) const {}

  // Compilation, of steps that this machine has lowered.

  /// Such as "x86-64-v3" or "sm_90".
  virtual std::string name() const = 0;
  /// The processor that timings are valid for.
  virtual std::string hardware(const runtime::Settings& settings) const = 0;
  virtual std::string kernel_name(const StepDraft& step) const = 0;
  /// Together with `encode`, this determines a kernel's code, so the two make its key in the caches.
  virtual std::string compiler_identity() const = 0;
  virtual std::string encode(const StepDraft& step) const = 0;
  virtual kernels::Program generate(const StepDraft& step) const = 0;
  /// The text of a stage of `jitney::inspect`, such as "assembly", if this machine has that stage.
  virtual std::optional<std::string> listing(std::string_view stage, const StepDraft& step) const = 0;
  /// `symbol` names the kernel in an object file. `key` tells apart any files that are written for the user.
  virtual std::string compile(const StepDraft& step, const std::string& symbol,
                              const runtime::Hash& key) const = 0;
  virtual CompiledKernel compile_for_bundle(const StepDraft& step, const std::string& symbol,
                                            const runtime::Hash& key) const {
    return {compile(step, symbol, key)};
  }
  virtual KernelPointer link(const std::string& symbol, const std::string& code) const = 0;
  /// Attaches whatever the runtime needs to execute a finished plan's steps on this processor.
  virtual void load(runtime::Plan&) const {}
  /// Writes the files that `Options::emit_dir` asks for, for a linked step whose kernel came from a cache.
  virtual void emit(const StepDraft&, const runtime::Hash&) const {}
};

/// The processors of one plan.
struct TargetMachines {
  std::unique_ptr<const TargetMachine> host;
  /// Null unless the graph has a GPU among its targets.
  std::unique_ptr<const TargetMachine> device;

  const TargetMachine& on(runtime::Side side) const { return side == runtime::Side::host ? *host : *device; }
  const TargetMachine& of(const Node& node) const { return on(node.placement.side); }
  const TargetMachine& of(const StepDraft& step) const { return on(step.step.side); }
  std::vector<const TargetMachine*> all() const {
    return device ? std::vector{host.get(), device.get()} : std::vector{host.get()};
  }
  FusedGraph fuse(const Ir& ir, bool enabled) const {
    return jit::fuse(ir, enabled, [&](const Node& node) { return of(node).traits().reads_around_padding; });
  }
  /// Null for the kind of a back end.
  const TargetMachine* find(std::string_view kind) const {
    if (host->traits().kind == kind) return host.get();
    return device && device->traits().kind == kind ? device.get() : nullptr;
  }
};

}  // namespace jitney::jit
