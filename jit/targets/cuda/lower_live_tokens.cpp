// Schedules the search for a padded batch's live tokens on the GPU.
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

  using Part = kernels::cuda::LiveTokensSpec::Part;
  for (const Part part : {Part::spans, Part::lists}) {
    StepDraft draft = planner.new_step(runtime::StepKind::row);
    DeviceStep step(draft);
    kernels::cuda::LiveTokensSpec spec{
        .part = part, .sequences = draft.pass(integers[0]), .length = draft.pass(integers[1])};
    if (part == Part::spans) {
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
