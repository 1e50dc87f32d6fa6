#include "jit/passes/passes.h"

namespace jitney::jit {
namespace {

// A gather that picks more than this share would not pay for being done once for each operand.
constexpr int64_t least_saving = 4;
constexpr int deepest_expression = 16;

class Mover {
 public:
  explicit Mover(Ir& ir) : ir_(ir), uses_(ir.count_uses()) {}

  bool pays(NodeId id) const {
    const Node& node = ir_[id];
    return node.is<prim::Gather>() && is_private_map(node.inputs[0], node.elements);
  }

  /// `data` stands in for the gather's own, and is `original` under some more views.
  NodeId gather(const Node& picking, NodeId data, NodeId original, int depth = 0) {
    if (ir_.uniform_bits(data))
      return ir_.view(ir_.base_of(data), picking.shape(), Shape::filled(picking.shape().size(), 0), 0);
    if (depth == deepest_expression || !is_private_map(original, picking.elements)) {
      return ir_.gather(data, {picking.inputs.begin() + 1, picking.inputs.end()});
    }
    const Node& map = ir_[ir_.base_of(data)];
    std::vector<NodeId> inputs = map.inputs;
    for (NodeId& input : inputs) input = gather(picking, viewed_like(data, input), input, depth + 1);
    return ir_.intern(map.primitive, {map.dtype(), picking.shape()}, std::move(inputs));
  }

 private:
  /// Whether the node is a map, or a view of one, that is much larger than what is picked and has no other
  /// reader.
  bool is_private_map(NodeId id, int64_t picked) const {
    for (; id < std::ssize(uses_) && uses_[id] == 1; id = ir_[id].inputs[0]) {
      if (!ir_[id].is<prim::View>())
        return ir_[id].is<prim::Map>() && ir_[id].elements / least_saving >= picked;
    }
    return false;
  }

  NodeId viewed_like(NodeId model, NodeId base) {
    const Node& node = ir_[model];
    const auto* view = node.as<prim::View>();
    return view ? ir_.view(viewed_like(node.inputs[0], base), node.shape(), view->strides, view->offset)
                : base;
  }

  Ir& ir_;
  std::vector<int32_t> uses_;
};

}  // namespace

void gather_first(Ir& ir, const runtime::Settings&) {
  Mover mover(ir);
  NodeId first = 0;
  while (first < ir.size() && !mover.pays(first)) ++first;
  if (first == ir.size()) return;  // as in most graphs, whose planning should not pay for a rewrite
  rewrite(ir, [&](NodeId id, NodeId) {
    return mover.pays(id) ? mover.gather(ir[id], ir[id].inputs[0], ir[id].inputs[0]) : id;
  });
}

}  // namespace jitney::jit
