#include "jit/targets/cuda/operands.h"

#include <cmath>

#include "jit/ir/evaluator.h"
#include "jit/passes/operands.h"
#include "jit/passes/passes.h"

namespace jitney::jit::cuda {
namespace {

/// A GPU dequantizes a weight to the left operand's type. In a 16-bit model, the scales have that type too.
std::optional<DType> half_beside_quantized_weight(const Ir& ir, const Node& node) {
  const auto exact = exact_half(ir, node.inputs[0]);
  if (exact && exact == exact_half(ir, node.inputs[prim::QuantizedMatMul::scales])) return exact;
  const Precision precision = precision_of(node);
  if (precision < Precision::f16) return std::nullopt;
  return precision == Precision::bf16 ? bf16 : f16;
}

/// Takes a factor off an operand, if that moves its values little within the range of f16.
double take_scale(Ir& ir, NodeId& operand) {
  const Node& base = ir[ir.base_of(operand)];
  if (!base.is_map(ScalarOp::mul)) return 1;
  for (const size_t side : {0, 1}) {
    // Exporters work it out from the shapes, and constants are folded later.
    const NodeId factor = ir.base_of(base.inputs[side]);
    if (!ir[factor].is_static || ir[factor].elements != 1 || ir[factor].dtype() != f32) continue;
    const double scale = Evaluator(ir).evaluate(factor).data<float>()[0];
    if (!(std::abs(scale) >= 1.0 / 16 && std::abs(scale) <= 16)) continue;
    operand = with_base(ir, operand, base.inputs[1 - side]);
    return scale;
  }
  return 1;
}

}  // namespace

void scale_products(Ir& ir, const runtime::Settings&) {
  rewrite(ir, [&](NodeId id, NodeId) {
    const Node& node = ir[id];
    if (!node.is<prim::MatMul>() || !node.on_device() || !allowed_half(ir, node) ||
        ir[node.inputs[1]].is_static)
      return id;
    std::vector<NodeId> operands = node.inputs;
    const double left_scale = take_scale(ir, operands[0]);
    const double scale = left_scale * take_scale(ir, operands[1]);
    const NodeId matmul = ir.intern(node.primitive, node.type, std::move(operands));
    return scale == 1 ? matmul : ir.map(ScalarOp::mul, {matmul, ir.full(node.shape(), f32, scale)});
  });
}

HalfOperands half_operands(const Ir& ir, const Node& node) {
  if (node.is<prim::QuantizedMatMul>()) return {.left = half_beside_quantized_weight(ir, node)};
  const auto half = allowed_half(ir, node);
  return {half, half};
}

}  // namespace jitney::jit::cuda
