// The search for a padded batch's live tokens, as two kernels: one finds the spans, and one lists their
// tokens.
#include "jit/targets/cuda/device_step.h"
#include "jit/targets/cuda/lowering.h"
#include "runtime/host/live_tokens.h"

namespace jitney::jit::cuda {

void lower_live_tokens(Planner& planner, const FusedKernel& kernel) {
  const Node& node = planner.ir[kernel.root];
  // In the order that runtime::find_live_tokens takes them.
  const std::span<const Size> integers = node.as<prim::Host>()->sizes.integers;
  std::vector<Buffer> inputs;
  inputs.reserve(node.inputs.size());
  for (const NodeId input : node.inputs) inputs.push_back(planner.dense(input));
  const Buffer table = planner.result_of(kernel, {0});

  for (const bool makes_lists : {false, true}) {
    StepDraft draft = planner.new_step(runtime::StepKind::row);
    DeviceStep step(draft);
    kernels::cuda::LiveTokensSpec spec{
        .makes_lists = makes_lists, .sequences = draft.pass(integers[0]), .length = draft.pass(integers[1])};
    if (!makes_lists) {
      spec.first_read = draft.pass(integers[2]);
      spec.end_read = draft.pass(integers[3]);
      auto input = inputs.begin();
      if (integers[4] != 0) spec.flags = draft.access(*input++, {}).buffer;
      for (auto rest = integers.subspan(runtime::live_token_integers); !rest.empty();
           rest = rest.subspan(runtime::integers_per_margins)) {
        spec.margins.push_back({draft.access(*input++, {}).buffer, draft.pass(rest[0]), draft.pass(rest[1]),
                                draft.pass(rest[2]), rest[3] != 0});
      }
      for (const NodeId read : node.inputs) step.count(planner.ir[read].type.bytes());
    }
    draft.result = spec.table = draft.access(table, {}).buffer;
    step.count(node.type.bytes());
    step.add_to(planner, std::move(spec));
  }
}

}  // namespace jitney::jit::cuda
