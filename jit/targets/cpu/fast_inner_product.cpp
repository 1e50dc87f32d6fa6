#include "jit/targets/cpu/fast_inner_product.h"

#include "jit/passes/passes.h"
#include "jit/targets/cpu/weight_summary.h"
#include "runtime/os/cpu_extensions.h"

namespace jitney::jit::cpu {
namespace {

// With fewer columns, scaling the rows costs too much of the gain. With less depth, the corrections do.
constexpr int64_t least_side = 192;
// Their summaries fill a cache line.
constexpr int64_t rows_per_task = 8;
// Four blocks of rows for each thread, so that no task has to share its rows for the sake of balance.
constexpr int64_t least_own_rows_per_thread = 512;

/// Scaled in the GEMM's own task, a row stays in cache, and the arena needs no copy of the operand. But where
/// threads share out the columns, each of them would scale every row.
bool tasks_scale_own_rows(Size rows, const GemmConfig& config, int threads) {
  return rows >= least_own_rows_per_thread * std::max(threads, 2) && *config.rows_outermost != 0;
}

}  // namespace

bool suits_fast_inner_product(const Planner& planner, const Node& matmul) {
  const Ir& ir = planner.ir;
  const Node& weight = ir[matmul.inputs[1]];
  const Sizes& shape = weight.shape();
  if (!matmul.is<prim::MatMul>() || ir[matmul.inputs[0]].dtype() != f32 ||
      !ir[ir.base_of(matmul.inputs[1])].is<prim::Constant>() || !weight.elements.is_constant())
    return false;
  const Size depth = shape[shape.size() - 2];
  return std::min(depth, shape.back()) >= least_side && weight.elements == depth * shape.back() &&
         runtime::CpuExtensions::meant_by(planner.settings.cpu_level).fadd &&
         is_enabled(planner.settings, optional_stage::fast_inner_product);
}

kernels::FastInnerProduct plan_fast_inner_product(Planner& planner, const Node& matmul,
                                                  const PanelLayout& layout, const GemmConfig& config,
                                                  const LeftRows& left, StepDraft& gemm) {
  const auto weight = planner.ir[planner.ir.base_of(matmul.inputs[1])].as<prim::Constant>()->weight;
  const int64_t depth = layout.words();
  const Size rows = left.loops.extents.elements();
  const int64_t row_bytes = kernels::odd_multiple(round_up(4 * depth, cache_line), cache_line);
  const Buffer summary = planner.packed(
      weight, f32, [weight, layout](int threads) { return summarize_weight(*weight, layout, threads); });
  kernels::FastInnerProduct fast{.weight_summary = gemm.access(summary, {}).buffer,
                                 .row_bytes = gemm.pass(row_bytes),
                                 .has_whole_periods = depth % kernels::fast_period == 0};
  if (tasks_scale_own_rows(rows, config, planner.settings.threads)) return fast;

  const Buffer elements = planner.new_block({f32, {rows * (row_bytes / 4)}}, {0});
  const Buffer summaries = planner.new_block({f32, {rows * 2}}, {0});
  const auto scaled_rows_in = [&](StepDraft& draft) {
    return kernels::ScaledRows{draft.access(elements, {}).buffer, draft.access(summaries, {}).buffer};
  };
  fast.scaled_rows = scaled_rows_in(gemm);

  StepDraft draft = planner.new_step(runtime::StepKind::row);
  draft.step.tasks = ceil_div(rows, rows_per_task);
  kernels::ScaleRowsSpec spec{
      .row_extents = draft.pass_all(left.loops.extents, natural_order(left.loops.extents.size())),
      .depth = draft.pass(depth),
      .tasks = draft.pass(draft.step.tasks),
      .left = draft.access(left.buffer, {left.offset, left.loops.steps}),
      .fast = {draft.access(summary, {}).buffer, scaled_rows_in(draft), draft.pass(row_bytes)}};
  if (left.live) spec.live_rows = draft.access(*left.live, {}).buffer;
  draft.result = spec.fast.scaled_rows->elements;
  draft.step.bytes = rows * (8 * depth);
  draft.cycles = floor_div(draft.step.bytes, 16);
  add_step(planner, std::move(draft), std::move(spec));
  return fast;
}

}  // namespace jitney::jit::cpu
