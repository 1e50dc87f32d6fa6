#pragma once

#include "jit/targets/lowering/lowering.h"

// The GPU's schedules: the tiles, vectors and threads of each kernel family. jit/targets/target.h says what
// each must do.
namespace jitney::jit::cuda {

void lower_loops(Planner& planner, BoundKernel& bound, const LoopsKind& kind);
bool lower_matmul(Planner& planner, FusedKernel kernel, const FusedKernel*& padding);
/// Returns false unless the rows are a softmax and the heads are narrow enough.
bool lower_attention(Planner& planner, BoundKernel& rows, const AttentionOperands& operands,
                     StepDraft& draft);
void lower_depthwise(Planner& planner, const Node& conv, kernels::ImageSpec image, StepDraft& draft);
void lower_scatter(Planner& planner, const Node& scatter, const Buffer& result);
void lower_sort(Planner& planner, const FusedKernel& kernel);
void lower_live_tokens(Planner& planner, const FusedKernel& kernel);

}  // namespace jitney::jit::cuda
