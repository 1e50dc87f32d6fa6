// Places each node on the host or on the GPU, and answers which kernels can run it there.
#include <algorithm>

#include "jit/passes/operands.h"
#include "jit/targets/passes/passes.h"
#include "jit/targets/plugins/registry.h"

namespace jitney::jit {
namespace {

using runtime::Side;

Side side_of_pin(const Node& node, const Targets& targets) {
  const TargetList& listed = targets.settings.target_list;
  const std::string_view kind = node.placement.pin;
  if (listed.find(kind) == nullptr) {
    fail(ErrorCode::invalid_input,
         R"(the node "{}" is pinned to "{}", which is none of the outer graph's targets {})", node.source,
         kind, to_string(listed));
  }
  return targets.side_of(kind);
}

}  // namespace

bool has_kernel(const Ir& ir, const Node& node, Side side) {
  if (const auto* host = node.as<prim::Host>()) {
    const auto* library = host->call->as<runtime::LibraryCall>();
    return host->call->as<runtime::KeySort>() || host->call->as<runtime::TokenSearch>() ||
           side == (library != nullptr ? library->side : Side::host);
  }
  if (has_narrow_form(ir, node)) return side == node.placement.side;
  if (side == Side::host) return true;
  const auto holds_strings = [&](NodeId input) { return ir[input].dtype() == DType::string; };
  return !node.is<prim::Input>() && !node.is<prim::Constant>() && node.dtype() != DType::string &&
         std::ranges::none_of(node.inputs, holds_strings);
}

bool is_left_to(std::string_view kind, const Node& node, const runtime::Settings& settings) {
  if ((!node.is<prim::MatMul>() && !node.is<prim::Conv>()) || node.is_static) return false;
  return node.placement.pin.empty() ? settings.target_list.begin()->kind == kind : node.placement.pin == kind;
}

const Target* Targets::own(Side side) const {
  return side == Side::device && !machines.device
             ? nullptr
             : settings.target_list.find(machines.on(side).traits().kind);
}

Side Targets::side_of(std::string_view kind) const {
  const Target* device = own(Side::device);
  const auto backend = find_backend(settings, kind);
  return device != nullptr && (backend ? backend->runs_on_device() : kind == device->kind) ? Side::device
                                                                                           : Side::host;
}

void assign_targets(Ir& ir, const Targets& targets) {
  const Target* device = targets.own(Side::device);
  const Side first = device != nullptr && device < targets.own(Side::host) ? Side::device : Side::host;
  for (NodeId id = 0; id < ir.size(); ++id) {
    Placement placement = ir[id].placement;
    placement.side = placement.pin.empty() ? first : side_of_pin(ir[id], targets);
    if (placement.side == Side::device && has_kernel(ir, ir[id], placement.side)) ir.place(id, placement);
  }
}

}  // namespace jitney::jit
