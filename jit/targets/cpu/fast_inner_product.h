#pragma once

#include "jit/targets/cpu/lowering.h"
#include "jit/targets/lowering/gemm_loops.h"

// Schedules the fast inner product of kernels/cpu/fast_inner_product_spec.h.
namespace jitney::jit::cpu {

/// Whether a matmul takes it once it has enough rows. Its panels have one width for any number of rows, so
/// that the weight is packed only once.
bool suits_fast_inner_product(const Planner& planner, const Node& matmul);

/// The GEMM's left operand, by its row loops.
struct LeftRows {
  Buffer buffer;
  Size offset;
  LoopSteps loops;
  /// The list that kernels::LiveRows describes.
  std::optional<Buffer> live;
};

/// Gives the GEMM's draft its buffers, and adds a step that scales the rows unless the GEMM's tasks do.
kernels::FastInnerProduct plan_fast_inner_product(Planner& planner, const Node& matmul,
                                                  const PanelLayout& layout, const GemmConfig& config,
                                                  const LeftRows& left, StepDraft& gemm);

}  // namespace jitney::jit::cpu
