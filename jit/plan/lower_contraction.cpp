#include <algorithm>
#include <array>
#include <utility>

#include "jit/plan/blocking.h"
#include "jit/plan/lowering.h"
#include "jit/plan/product_loops.h"
#include "kernels/cpu/tile.h"
#include "runtime/arithmetic.h"

namespace jitney::jit {
namespace {

using kernels::ContractionSpec;

/// Cuts the depth into runs and blocks, and lists them among the launch integers.
void list_runs(const Domain& domain, FormId left, int64_t deepest_block, StepDraft& draft,
               ContractionSpec& spec) {
  // Starting a run costs about as much as two steps of it.
  constexpr int64_t shortest_run = 16;
  Walk outer = walk_of(domain, left, Role::depth);
  int64_t length = outer.extents.back();
  int64_t step = outer.steps.back();
  spec.lists_steps = outer.extents.size() > 1 && length < shortest_run;
  const std::vector<int64_t> listed_steps = spec.lists_steps ? offsets_of(outer) : std::vector<int64_t>();
  if (spec.lists_steps) {
    length = std::exchange(outer, {}).extents.elements();
    step = 0;
  } else {
    outer.extents.pop_back();
    outer.steps.pop_back();
  }

  const int64_t piece =
      std::min(length, round_up(ceil_div(length, ceil_div(length, deepest_block)), shortest_run));
  std::vector<int64_t> runs;
  int64_t first_row = 0;
  for (int64_t offset : offsets_of(outer)) {
    for (int64_t start = 0; start < length; start += piece) {
      runs.insert(runs.end(), {offset + start * step, first_row + start, std::min(piece, length - start)});
    }
    first_row += length;
  }
  const auto run_count = static_cast<int64_t>(runs.size() / 3);
  const int64_t per_block =
      ceil_div(run_count, ceil_div(run_count, std::max<int64_t>(1, deepest_block / piece)));
  spec.whole_runs = spec.prepacked && length % kernels::depth_unroll == 0;
  spec.runs = draft.pass(run_count);
  spec.runs_per_block = draft.pass(per_block);
  spec.block_depth = draft.pass(per_block * piece);
  // Last, so that the slots before them do not depend on their length.
  spec.first_run = draft.pass_list(runs);
  draft.pass_list(listed_steps);
}

/// Describes a product's rows as pixels, so that it can run in a band.
PixelMap pixels_of(const Domain& domain, const Operand& left, const Operand& result) {
  const auto dense_bytes = [&](const Operand& operand, Role inner) -> int64_t {
    int64_t expected = 1;
    for (Role role : {inner, Role::row}) {
      const Walk walk = walk_of(domain, operand.address, role);
      for (size_t i = walk.extents.size(); i-- > 0; expected *= walk.extents[i]) {
        if (walk.steps[i] != expected) return 0;
      }
    }
    return domain.points(inner) * size_of(operand.buffer.dtype);
  };
  const int64_t rows = domain.points(Role::row);
  return {rows, rows, dense_bytes(left, Role::depth), dense_bytes(result, Role::column)};
}

}  // namespace

bool lower_contraction(Planner& planner, FusedKernel kernel) {
  const Ir& ir = planner.ir;
  const FusedValue& anchor = kernel.values[kernel.anchor()];
  const Node& product = ir[anchor.node];
  const Shape& shape = product.shape();
  const int64_t depth = ir[product.inputs[0]].shape().back();

  ContractionSpec spec{
      .dtype = product.dtype(),
      .tile = kernels::choose_tile(planner.target, product.dtype(), shape.back(), product.placement.variant)};
  const int64_t width = kernels::panel_width(planner.target, spec.dtype, spec.tile);
  const int64_t panels = ceil_div(shape.back(), width);
  const auto layout = weight_layout(ir, product.inputs[1], width);
  spec.prepacked = layout.has_value();
  spec.whole_panels = spec.prepacked && kernels::skips_masks(planner.target, shape.back(), width);

  BoundKernel bound(planner, kernel);
  Domain& domain = bound.domain;
  bound.bind_result(planner.result_of(kernel, bound.order_following(anchor.position)));

  const Buffer right =
      layout ? packed_weight(planner, product.inputs[1], *layout) : planner.strided(product.inputs[1]);
  const auto loops = find_product_loops(ir, anchor, right, domain);
  if (!loops) return false;
  const Operand left = planner.locate(product.inputs[0], domain, loops->left_position);
  if (!arrange_product_loops(bound, anchor, *loops, {left.address})) return false;

  StepDraft draft = planner.new_step(runtime::StepKind::contraction);
  const size_t column_loop = domain.loops_of(Role::column)[0];
  // Of the depth loops, the kernel sees only the last; the others become its list of runs.
  const auto access = [&](const Buffer& buffer, Affine address, int64_t depth_step) {
    while (address.steps.size() > column_loop + 1) address.steps.pop_back();
    address.steps.push_back(depth_step);
    return draft.access(buffer, address);
  };
  spec.left = access(left.buffer, domain[left.address], domain[left.address].steps.back());
  spec.right = access(right, domain[loops->right_start], loops->right_depth_step);
  spec.epilogue = bound.expression(draft);
  spec.result = bound.result(draft);
  spec.batch_extents = draft.pass_all(domain.extents(), domain.loops_of(Role::batch));
  spec.row_extents = draft.pass_all(domain.extents(), domain.loops_of(Role::row));
  spec.columns = draft.pass(shape.back());
  spec.depth = draft.pass(depth);

  const ProductSizes problem{.matrices = domain.points(Role::batch),
                             .rows = domain.points(Role::row),
                             .depth = depth,
                             .panels = panels,
                             .panel_width = width,
                             .tile_rows = spec.tile.rows,
                             .element_bytes = size_of(spec.dtype)};
  const Blocking blocking = choose_blocking(problem, planner.settings.threads, planner.l2_bytes);
  spec.rows_per_task = draft.pass(blocking.rows_per_task);
  spec.panels_per_task = draft.pass(blocking.panels_per_task);
  spec.rows_outermost = draft.pass(blocking.rows_outermost ? 1 : 0);
  draft.step.tasks = problem.matrices * ceil_div(problem.rows, blocking.rows_per_task) *
                     ceil_div(panels, blocking.panels_per_task);
  if (spec.prepacked) {
    const int threads = planner.settings.threads;
    spec.tile.prefetches = kernels::prefetches_for(planner.target, spec.tile, problem.rows);
    spec.tasks_per_share = draft.pass(ceil_div(draft.step.tasks, threads));
    // Until a later step's weights take their place.
    spec.following = draft.access(right, {}).buffer;
    spec.following_slot = static_cast<int32_t>(draft.pass_list(std::array<int64_t, 1>{}).value);
    const int64_t panel_bytes = depth * width * size_of(right.dtype);
    draft.weights = {spec.right.buffer,
                     blocking.rows_outermost ? 0 : problem.matrices * panels / threads * panel_bytes};
  }
  if (problem.matrices == 1 && blocking.deepest_block == depth)
    draft.pixels = pixels_of(domain, left, bound.result_operand());
  list_runs(domain, left.address, blocking.deepest_block, draft, spec);

  note_product_cost(ir, product, draft.step);
  draft.cycles = draft.step.flops / planner.target.vector_bytes + draft.step.bytes / 16;
  draft.spec = std::move(spec);
  planner.add(std::move(draft));
  return true;
}

}  // namespace jitney::jit
