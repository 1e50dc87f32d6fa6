#include "jit/driver/pipeline.h"

#include <algorithm>
#include <functional>
#include "jit/driver/machines.h"
#include "jit/passes/instruments.h"
#include "jitney/passes.h"
#include "jitney/trace.h"
#include "runtime/core/interruption.h"

namespace jitney {
namespace jit {
namespace {

struct BuiltInPass {
  std::string_view name;
  std::function<void(Ir&, const Targets&)> run;
  bool optional = true;
};

/// For a pass that does not ask the targets anything.
auto on_any_target(void (*pass)(Ir&, const runtime::Settings&)) {
  return [pass](Ir& ir, const Targets& targets) { pass(ir, targets.settings); };
}

bool may_skip_keys(const Targets& targets) {
  const runtime::Settings& settings = targets.settings;
  // A back end would not understand a matmul with margins.
  return is_enabled(settings, "skip_keys") && is_enabled(settings, optional_stage::fuse_attention) &&
         std::ranges::all_of(settings.target_list, [&](const Target& target) {
           return targets.machines.find(target.kind) != nullptr;
         });
}

IsWorthSkipping worth_skipping_on(const Targets& targets) {
  return [&targets](const Node& attention) {
    const int64_t fewest = targets.machines.of(attention).traits().fewest_queries_to_skip;
    return fewest == 0 || attention.elements >= fewest * attention.shape().back();
  };
}

void lower_attention_for(Ir& ir, const Targets& targets) {
  lower_attention(ir, may_skip_keys(targets) ? worth_skipping_on(targets) : nullptr);
}

void skip_keys_for(Ir& ir, const Targets& targets) {
  if (may_skip_keys(targets)) skip_keys(ir, worth_skipping_on(targets));
}

void skip_padding_for(Ir& ir, const Targets& targets) { skip_padding(ir, worth_skipping_on(targets)); }

std::vector<BuiltInPass> graph_passes(const TargetMachines& machines) {
  std::vector<BuiltInPass> passes{
      {"assign_targets", assign_targets, false},
      {"raise_attention", on_any_target(raise_attention)},
      {"lower_attention", lower_attention_for, false},
      {"zero_padding", on_any_target(zero_padding), false},
      {"skip_keys", skip_keys_for},
      {"coded_products", coded_products},
      {"dequantized_weights", dequantized_weights},
      {"integer_products", integer_products},
      {"push_slices", on_any_target(push_slices)},
      {"merge_ranges", on_any_target(merge_ranges)},
  };
  const auto add_passes_of_targets = [&](TargetPass::Stage stage) {
    for (const TargetMachine* machine : machines.all()) {
      for (const TargetPass& pass : machine->passes()) {
        if (pass.stage == stage) passes.push_back({pass.name, on_any_target(pass.run)});
      }
    }
  };
  add_passes_of_targets(TargetPass::Stage::before_narrowing);
  passes.push_back({"narrow_products", narrow_products, false});
  add_passes_of_targets(TargetPass::Stage::after_narrowing);
  passes.insert(passes.end(), {
                                  {"fold_constants", on_any_target(fold_constants)},
                                  {"gather_first", on_any_target(gather_first)},
                                  {"simplify", on_any_target(simplify)},
                                  {"split_reductions", on_any_target(split_reductions)},
                              });
  return passes;
}

std::vector<BuiltInPass> lowering_passes() {
  return {{"lower_convolutions", lower_convolutions, false},
          {"nest_concats", on_any_target(nest_concats)},
          {"skip_padding", skip_padding_for}};
}

void run_all(const std::vector<BuiltInPass>& passes, Ir& ir, const Targets& targets) {
  for (const BuiltInPass& pass : passes) {
    if (!is_enabled(targets.settings, pass.name)) continue;
    runtime::poll_limits();
    if (run_instrumented(pass.name, pass.optional, ir, targets.settings, [&] { pass.run(ir, targets); }))
      show_stage(pass.name, ir, targets.settings);
  }
}

}  // namespace

void run_passes(Ir& ir, const Targets& targets) {
  const runtime::Settings& settings = targets.settings;
  show_stage("trace", ir, settings);
  for (const auto& pass : settings.passes) {
    const std::string name = pass->name();
    if (run_instrumented(name, true, ir, settings, [&] { run_user_pass(*pass, ir); }))
      show_stage(name, ir, settings);
  }
  run_all(graph_passes(targets.machines), ir, targets);
}

void run_lowering_passes(Ir& ir, const Targets& targets) { run_all(lowering_passes(), ir, targets); }

}  // namespace jit

std::vector<std::string> pass_names() {
  namespace stage = jit::optional_stage;
  std::vector<std::string> names;
  for (const auto& list : {jit::graph_passes(jit::machines_of_every_kind()), jit::lowering_passes()}) {
    for (const jit::BuiltInPass& pass : list) {
      if (pass.optional) names.emplace_back(pass.name);
    }
  }
  for (auto name :
       {stage::winograd, stage::fast_inner_product, stage::warpgroups, stage::fuse, stage::fuse_attention,
        stage::bands, stage::flush_subnormals, stage::reuse_memory, stage::split_batches})
    names.emplace_back(name);
  return names;
}

}  // namespace jitney
