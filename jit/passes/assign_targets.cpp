#include <algorithm>

#include "jit/passes/passes.h"

namespace jitney::jit {
namespace {

bool has_device_kernel(const Ir& ir, const Node& node) {
  if (const auto* host = node.as<prim::Host>())
    return host->call->sorts_keys || host->call->side == runtime::Side::device;
  const auto holds_strings = [&](NodeId input) { return ir[input].dtype() == DType::string; };
  return !node.is<prim::Input>() && !node.is<prim::Constant>() && node.dtype() != DType::string &&
         std::ranges::none_of(node.inputs, holds_strings);
}

}  // namespace

void assign_targets(Ir& ir, const runtime::Settings& settings) {
  const Target* gpu = settings.target_list.find("cuda");
  if (gpu == nullptr || gpu > &settings.target_list.host()) return;
  for (NodeId id = 0; id < ir.size(); ++id) {
    if (has_device_kernel(ir, ir[id])) ir.place(id, {runtime::Side::device});
  }
}

}  // namespace jitney::jit
