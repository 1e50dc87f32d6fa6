// Gives matmuls 16-bit operands, where that is exact or the precision allows it.
#include <optional>

#include "jit/passes/operands.h"
#include "jit/targets/passes/passes.h"

namespace jitney::jit {
namespace {

NodeId narrowed(Ir& ir, NodeId id, DType half) {
  const NodeId base = ir.base_of(id);
  const bool was_widened = ir[base].dtype() == f32 && exact_half(ir, base) == half;
  return with_base(ir, id, was_widened ? ir[base].inputs[0] : ir.cast(base, half));
}

/// For each activation, the 16-bit type to store it in instead of f32, which saves the kernel that would make
/// a rounded copy. All its readers must round it to that type. Additions, as in a residual connection, may
/// read it too if one of the rounding readers reads all of it.
std::vector<std::optional<DType>> choose_storage(const Ir& ir, const std::vector<int32_t>& uses,
                                                 const std::vector<HalfOperands>& halves) {
  struct Readers {
    std::optional<DType> half;
    bool round_all = false;
    bool include_sums = false;
    bool need_f32 = false;
  };
  std::vector<Readers> readers(uses.size());
  for (const NodeId output : ir.outputs) readers[ir.base_of(output)].need_f32 = true;
  for (NodeId id = 0; id < ir.size(); ++id) {
    if (uses[id] == 0 || ir[id].is<prim::View>()) continue;
    for (const NodeId input : ir[id].inputs) {
      const NodeId base = ir.base_of(input);
      if (!is_float(ir[base].dtype())) continue;
      Readers& its = readers[base];
      if (const auto half = halves[id].left; half && its.half.value_or(*half) == half) {
        its.half = half;
        its.round_all = its.round_all || ir[input].elements >= ir[base].elements;
      } else {
        (ir[id].is_map(ScalarOp::add) && ir[id].placement.side == ir[base].placement.side ? its.include_sums
                                                                                          : its.need_f32) =
            true;
      }
    }
  }
  std::vector<std::optional<DType>> stored(uses.size());
  for (NodeId id = 0; id < ir.size(); ++id) {
    const Readers& its = readers[id];
    const bool may_round = !its.need_f32 && (its.round_all || !its.include_sums);
    if (may_round && !ir[id].is<prim::Input>() && !ir[id].is_static && !exact_half(ir, id))
      stored[id] = its.half;
  }
  return stored;
}

}  // namespace

void narrow_products(Ir& ir, const Targets& targets) {
  const std::vector<int32_t> uses = ir.count_uses();
  std::vector<HalfOperands> halves(uses.size());
  bool has_work = false;
  for (NodeId id = 0; id < ir.size(); ++id) {
    if (uses[id] == 0 || !ir[id].is_matmul_or_conv()) continue;
    halves[id] = targets.machines.of(ir[id]).half_operands(ir, ir[id], targets.settings);
    has_work = has_work || halves[id].left || halves[id].right;
  }
  if (!has_work) return;
  const auto stored_as = choose_storage(ir, uses, halves);
  rewrite(ir, [&](NodeId id, NodeId original) {
    if (const auto [left, right] = halves[original]; left || right) {
      const Node& node = ir[id];
      std::vector<NodeId> inputs = node.inputs;
      if (right) inputs[1] = narrowed(ir, inputs[1], *right);
      if (left && !targets.machines.of(node).traits().has_tensor_cores)
        inputs[1] = packable(ir, inputs[1], node.is<prim::Conv>());
      if (left) inputs[0] = narrowed(ir, inputs[0], *left);
      id = ir.intern(node.primitive, node.type, std::move(inputs));
    }
    const auto stored = stored_as[original];
    return stored ? ir.cast(ir.cast(id, *stored), f32) : id;
  });
}

}  // namespace jitney::jit
