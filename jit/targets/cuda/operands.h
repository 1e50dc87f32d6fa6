#pragma once

#include "jit/targets/target.h"

// The passes and choices that prepare matmuls for a GPU.
namespace jitney::jit::cuda {

/// Where activations are rounded to 16 bits, matmul(x * s, y) becomes matmul(x, y) * s for a moderate s.
void scale_products(Ir& ir, const runtime::Settings& settings);
/// Matmuls of one operand with several weights, such as the Q, K and V projections, become slices of one.
void merge_products(Ir& ir, const runtime::Settings& settings);

HalfOperands half_operands(const Ir& ir, const Node& node);

}  // namespace jitney::jit::cuda
