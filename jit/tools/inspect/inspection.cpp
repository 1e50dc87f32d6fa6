// The public `inspect`, which shows a graph at each stage of compilation.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "jit/driver/drafting.h"
#include "jit/driver/machines.h"
#include "jit/ir/text.h"
#include "jitney/inspect.h"
#include "jitney/passes.h"
#include "kernels/sizes/size_compiler.h"
#include "runtime/base/fail.h"
#include "runtime/call/arguments.h"
#include "runtime/call/graph_state.h"

namespace jitney {
namespace jit {
namespace {

using runtime::Space;

std::string list_refusals(const Ir& ir, const FusedGraph& fused) {
  std::string text;
  for (const FusedKernel& kernel : fused.kernels) {
    std::set<NodeId> listed;
    const auto refuse = [&](NodeId id, std::string_view reason) {
      if (ir[id].inputs.empty() || !listed.insert(id).second) return;
      text += fmt::format("{} is not fused into {}: {}\n", name_of(ir, id), name_of(ir, kernel.root), reason);
    };
    for (const FusedValue& value : kernel.values) {
      const Node& node = ir[value.node];
      if (value.kind == FusedValue::Kind::leaf) refuse(value.node, value.refusal);
      if (value.kind == FusedValue::Kind::anchor) {
        for (const NodeId input : node.inputs)
          refuse(ir.base_of(input), "a matmul, convolution, scatter or call reads its operands from memory");
      } else if (value.kind == FusedValue::Kind::inlined &&
                 (node.is<prim::Pad>() || node.is<prim::Gather>())) {
        refuse(ir.base_of(node.inputs[0]), "a pad or a gather reads its data from memory");
      }
    }
  }
  return text;
}

/// Gives the draft's steps kernels that have only a name.
void name_kernels(PlanDraft& draft, const TargetMachines& machines) {
  for (StepDraft& step : draft.steps) {
    if (step.has_kernel())
      step.step.kernel =
          std::make_shared<runtime::Kernel>(runtime::Kernel{machines.of(step).kernel_name(step)});
  }
}

std::vector<InspectedStep> list_steps(const PlanDraft& draft) {
  std::vector<InspectedStep> steps;
  // A concat's block has several.
  std::map<std::pair<Space, int32_t>, std::vector<int64_t>> writers;
  for (const StepDraft& drafted : draft.steps) {
    const DraftedStep& step = drafted.step;
    const int64_t number = std::ssize(steps);
    std::set<int64_t> reads;
    if (step.band.producers > 0) reads.insert(number - 1);
    for (const DraftBuffer& buffer : step.buffers) {
      if (buffer.space == Space::band) continue;
      std::vector<int64_t>& earlier = writers[{buffer.space, buffer.index}];
      if (&buffer == &step.buffers[drafted.result]) {
        earlier.push_back(number);
      } else {
        reads.insert(earlier.begin(), earlier.end());
      }
    }
    reads.erase(number);
    steps.push_back({step.name(),
                     std::string(step.target()),
                     {step.sources.begin(), step.sources.end()},
                     {reads.begin(), reads.end()},
                     step.band.producers > 0});
  }
  return steps;
}

std::string as_lines(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  return text;
}

std::string list_skipped(const Ir& ir, const std::vector<InspectedStep>& steps) {
  const auto reads_the_table = [&](const InspectedStep& step) {
    return std::ranges::any_of(step.reads,
                               [&](int64_t read) { return steps[read].kernel.ends_with("live_tokens"); });
  };
  const bool is_in_vain = ir.live_tokens && std::ranges::none_of(steps, reads_the_table);
  return as_lines(ir.remarks) +
         (is_in_vain ? "but attention is not one kernel, so no padded row is skipped\n" : "");
}

/// One stage of each distinct kernel.
std::string list_code(std::string_view stage, const PlanDraft& draft, const TargetMachines& machines) {
  std::string text;
  std::set<std::string> listed;
  for (const StepDraft& step : draft.steps) {
    const TargetMachine& machine = machines.of(step);
    if (!step.has_kernel() || !listed.insert(machine.name() + machine.encode(step)).second) continue;
    text += stage == "kernel" ? to_text(machine.generate(step)) : machine.listing(stage, step).value_or("");
  }
  return text;
}

}  // namespace
}  // namespace jit

std::vector<std::string> inspection_stages() {
  return {"graph",    "optimized", "fused", "refusals", "kernel", "llvm",
          "assembly", "cuda",      "plan",  "guards",   "skipped"};
}

Inspection inspect(const Graph& graph, const InputTypes& types, const std::vector<std::string>& stages) {
  const std::vector<std::string> known = inspection_stages();
  for (const std::string& stage : stages) {
    if (std::ranges::count(known, stage) == 0)
      fail(ErrorCode::invalid_input, "there is no stage \"{}\": expected one of {}", stage,
           fmt::join(known, ", "));
  }
  return runtime::reporting_out_of_memory([&] {
    const auto inputs =
        runtime::flat_types(graph.state()->signature(), runtime::argument_types(types.list()));
    runtime::Settings settings = graph.state()->settings();
    std::string traced;
    settings.observer = [&](std::string_view stage, std::string_view text) {
      traced += stage == "trace" ? text : "";
    };
    const RunOptions no_limits;
    Inspection inspection;
    const auto read = [&](const jit::Ir& ir, const jit::FusedGraph& fused, jit::PlanDraft& draft) {
      const jit::TargetMachines machines = jit::local_machines(settings);
      jit::name_kernels(draft, machines);
      inspection.steps = jit::list_steps(draft);
      for (const std::string& stage : stages) {
        inspection.stages.emplace_back(stage, stage == "graph"       ? traced
                                              : stage == "optimized" ? to_text(ir)
                                              : stage == "fused"     ? to_text(ir, fused)
                                              : stage == "refusals"  ? jit::list_refusals(ir, fused)
                                              : stage == "plan"      ? to_text(example_plan(draft))
                                              : stage == "guards"
                                                  ? jit::as_lines(describe_guards(SizeTable::current()))
                                              : stage == "skipped" ? jit::list_skipped(ir, inspection.steps)
                                                                   : jit::list_code(stage, draft, machines));
      }
    };
    jit::read_draft(graph, {inputs, settings, graph.state()->counters(), true, settings.threads, no_limits},
                    read);
    return inspection;
  });
}

std::string optimized_ir(const Graph& graph, const InputTypes& types) {
  return inspect(graph, types, {"optimized"}).stages[0].second;
}

}  // namespace jitney
