#pragma once

#include "jit/targets/lowering/lowering.h"

// The GPU's schedules: the tiles, vectors and threads of each kernel family. jit/targets/target.h says what
// each must do.
namespace jitney::jit::cuda {

void lower_loops(Planner& planner, BoundKernel& bound, const LoopsKind& kind);
bool lower_matmul(Planner& planner, FusedKernel kernel, const FusedKernel*& padding);
/// Makes each GEMM prefetch the weights of the next one instead of its own. A model's weights overflow the L2
/// cache, and a kernel starts too late to hide the latency of memory for itself.
void chain_prefetches(PlanDraft& draft);
/// Returns false unless the rows are a softmax and the heads are narrow enough.
bool lower_attention(Planner& planner, BoundKernel& rows, const AttentionOperands& operands,
                     StepDraft& draft);
void lower_depthwise(Planner& planner, const Node& conv, kernels::ImageSpec image, StepDraft& draft);
void lower_scatter(Planner& planner, const Node& scatter, const Buffer& result);
void lower_sort(Planner& planner, const FusedKernel& kernel);
void lower_live_tokens(Planner& planner, const FusedKernel& kernel);

}  // namespace jitney::jit::cuda
