#include <algorithm>
#include <utility>

#include "jit/plan/cuda/device_step.h"
#include "jit/plan/cuda/lowering.h"
#include "jit/plan/lowering.h"
#include "jit/plan/product_loops.h"
#include "runtime/arithmetic.h"

namespace jitney::jit::cuda {
namespace {

using kernels::cuda::copy_bytes;
using kernels::cuda::Fetch;
using kernels::cuda::ProductSpec;
using kernels::cuda::ProductTile;

// Depths are in bytes here. The small tiles are deep, and their warps divide the depth, since a product that
// needs them has little else to do in parallel. Placement::variant counts them from 1.
constexpr ProductTile tiles[] = {
    {.rows = 128, .columns = 128, .depth = 64, .stages = 4, .row_warps = 2, .column_warps = 4},
    {.rows = 64, .columns = 64, .depth = 128, .stages = 3, .row_warps = 2, .column_warps = 2},
    {.rows = 32, .columns = 32, .depth = 256, .stages = 4, .depth_warps = 4},
    {.rows = 16, .columns = 32, .depth = 256, .stages = 4, .depth_warps = 4},
};
// Nearly a block for each multiprocessor of a large GPU.
constexpr int64_t enough_blocks = 96;
// Whole copies, for any type of weight.
constexpr int64_t packed_columns = 8;

// A third of the L2 cache of the GPUs that can prefetch in bulk.
constexpr int64_t most_prefetched_bytes = 16 * mib;

ProductTile choose_tile(const ProductSpec& spec, const Domain& domain, int variant) {
  const int64_t rows = domain.points(Role::row);
  const int64_t columns = domain.points(Role::column);
  const auto suits = [&](const ProductTile& tile) {
    return 2 * rows > tile.rows &&
           (tile.depth_warps > 1 ||
            (2 * columns > tile.columns &&
             domain.points(Role::batch) * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) >=
                 enough_blocks));
  };
  // Addresses of single elements, and sums of 8 bytes, leave too few registers for the largest tile.
  const bool by_elements = spec.left_fetch != Fetch::copies || spec.right_fetch != Fetch::copies;
  const auto* first = std::begin(tiles) + (by_elements || size_of(spec.dtype) == 8 ? 1 : 0);
  ProductTile tile = variant > 0 && variant <= std::ssize(tiles)
                         ? *std::max(first, tiles + variant - 1)
                         : *std::find_if(first, std::end(tiles) - 1, suits);
  tile.depth /= static_cast<int32_t>(size_of(spec.left.dtype)) * (by_elements ? 2 : 1);
  return tile;
}

/// A weight that cannot be fetched in whole copies is packed as [matrix][depth][column].
Buffer right_operand(Planner& planner, NodeId id) {
  const Node& node = planner.ir[id];
  const int64_t width = round_up(node.shape().back(), packed_columns);
  const auto layout = weight_layout(planner.ir, id, width);
  if (!layout) return planner.strided(id);
  const auto is_whole = [&](int64_t number) { return number % packed_columns == 0; };
  const auto lies_along = [&](const Walk& inner, const Walk& outer) {
    return inner.steps == Shape{1} && is_whole(inner.extents[0]) && outer.steps.size() <= 1 &&
           std::ranges::all_of(outer.steps, is_whole);
  };
  const bool fits =
      is_whole(layout->offset) && layout->matrices.steps.empty() &&
      (lies_along(layout->depth, layout->columns) || lies_along(layout->columns, layout->depth));
  return fits ? planner.strided(id) : packed_weight(planner, id, *layout);
}

/// The left operand as the data of a pad with zeros, and for each padded axis the index in that data.
struct PaddedOperand {
  Operand data;
  std::vector<std::pair<FormId, int64_t>> indices_and_sizes;
};

std::optional<PaddedOperand> read_around_padding(Planner& planner, NodeId id, Domain& domain,
                                                 FormId position) {
  const Ir& ir = planner.ir;
  for (; ir[id].is<prim::View>(); id = ir[id].inputs[0]) {
    const prim::View& view = *ir[id].as<prim::View>();
    const auto inner = domain.restride(position, ir[id].shape(), view.strides, view.offset);
    if (!inner) return std::nullopt;
    position = *inner;
  }
  const Shape& shape = ir[id].shape();
  std::vector<FormId> indices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto index = domain.index_along(position, shape, axis);
    if (!index) return std::nullopt;
    Affine shifted = domain[*index];
    shifted.offset -= ir[id].as<prim::Pad>()->before[axis];
    indices.push_back(domain.add(shifted));
  }
  const Shape& data_shape = ir[ir[id].inputs[0]].shape();
  PaddedOperand padded{{planner.strided(ir[id].inputs[0]), domain.add({0, Shape::filled(domain.size(), 0)})},
                       {}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    padded.data.address = domain.plus(padded.data.address, indices[axis], padded.data.buffer.strides[axis]);
    if (shape[axis] != data_shape[axis])
      padded.indices_and_sizes.emplace_back(indices[axis], data_shape[axis]);
  }
  return padded;
}

void choose_fetches(ProductSpec& spec, const DeviceStep& step, const Domain& domain,
                    const Shape& right_extents) {
  const Shape& extents = domain.extents();
  const int64_t column_loop = domain.loops_of(Role::column)[0];
  const auto in_copies = [&](const kernels::Access& access, const Shape& loops, int64_t loop) {
    const auto lanes = static_cast<int>(copy_bytes / size_of(access.dtype));
    return loops[loop] % lanes == 0 && step.is_aligned(access, loops, loop, lanes);
  };
  const auto is_guarded_within = [](const kernels::cuda::Guard& guard) { return !guard.steps.back().is(0); };
  const bool left_in_copies = in_copies(spec.left, extents, static_cast<int64_t>(extents.size()) - 1) &&
                              std::ranges::none_of(spec.guards, is_guarded_within);
  const bool rows_are_nearer = !spec.left.steps.back().is(1) && spec.left.steps[column_loop - 1].is(1);
  spec.left_fetch = left_in_copies    ? Fetch::copies
                    : rows_are_nearer ? Fetch::along_columns
                                      : Fetch::along_rows;
  const bool along_columns = in_copies(spec.right, right_extents, column_loop);
  spec.right_is_transposed = !along_columns && spec.right.steps.back().is(1);
  spec.right_fetch = along_columns || in_copies(spec.right, right_extents, column_loop + 1)
                         ? Fetch::copies
                         : Fetch::along_rows;
}

/// A model's weights overflow the L2 cache, and a few stages are too little to hide the latency of memory.
int64_t bytes_to_prefetch(const ProductSpec& spec, const StepDraft& draft, const Shape& extents,
                          const Node& right) {
  if (!right.is_static || spec.right_fetch != Fetch::copies) return 0;
  int64_t span = 1;
  for (size_t loop = 0; loop < extents.size(); ++loop) {
    if (draft.get(spec.right.steps[loop]) < 0) return 0;
    span += (extents[loop] - 1) * draft.get(spec.right.steps[loop]);
  }
  const int64_t bytes = span * size_of(right.dtype());
  return bytes <= std::min(2 * right.type.bytes(), most_prefetched_bytes) ? bytes : 0;
}

}  // namespace

bool lower_product(Planner& planner, FusedKernel kernel, const FusedKernel*& padding) {
  const Ir& ir = planner.ir;
  const FusedValue& anchor = kernel.values[kernel.anchor()];
  const Node& product = ir[anchor.node];
  BoundKernel bound(planner, kernel);
  Domain& domain = bound.domain;
  bound.bind_result(planner.result_of(kernel, bound.order_following(anchor.position)));
  const Buffer right = right_operand(planner, product.inputs[1]);
  const auto loops = find_product_loops(ir, anchor, right, domain);
  if (!loops) return false;

  auto left = padding != nullptr
                  ? read_around_padding(planner, product.inputs[0], domain, loops->left_position)
                  : std::nullopt;
  if (!left && padding != nullptr) lower_loops(planner, *std::exchange(padding, nullptr));
  if (!left) left = {planner.locate(product.inputs[0], domain, loops->left_position), {}};
  std::vector<FormId> live{left->data.address};
  for (const auto& [index, size] : left->indices_and_sizes) live.push_back(index);
  if (!arrange_product_loops(bound, anchor, *loops, live)) return false;

  StepDraft draft = planner.new_step(runtime::StepKind::contraction);
  const Shape& extents = domain.extents();
  const int64_t column_loop = domain.loops_of(Role::column)[0];
  const auto with_one_depth = [&](Shape values, int64_t last) {
    while (values.size() > column_loop + 1) values.pop_back();
    values.push_back(last);
    return values;
  };
  const Affine& right_start = domain[loops->right_start];
  ProductSpec spec{.dtype = product.dtype(),
                   .engine = engine_of(ir, product),
                   .batch_extents = draft.pass_all(extents, domain.loops_of(Role::batch)),
                   .row_extents = draft.pass_all(extents, domain.loops_of(Role::row)),
                   .columns = draft.pass(extents[column_loop]),
                   .depth_extents = draft.pass_all(extents, domain.loops_of(Role::depth)),
                   .left = draft.access(left->data.buffer, domain[left->data.address]),
                   .right = draft.access(right, {right_start.offset,
                                                 with_one_depth(right_start.steps, loops->right_depth_step)}),
                   .lanes = extents[column_loop] % device_lanes == 0 ? device_lanes : 1,
                   .epilogue = bound.expression(draft),
                   .result = bound.result(draft)};
  DeviceStep step(draft);
  for (const auto& [index, size] : left->indices_and_sizes) {
    spec.guards.push_back({draft.pass(domain[index].offset), draft.steps(domain[index]), draft.pass(size)});
    step.count(ir[ir.base_of(product.inputs[0])].elements);
  }
  Shape right_extents = with_one_depth(extents, domain.points(Role::depth));
  // A packed weight has whole copies to the end of each row.
  if (planner.is_packed(right)) right_extents[column_loop] = round_up(extents[column_loop], packed_columns);
  choose_fetches(spec, step, domain, right_extents);
  spec.tile = choose_tile(spec, domain, product.placement.variant);
  spec.prefetched_bytes = draft.pass(bytes_to_prefetch(spec, draft, right_extents, ir[product.inputs[1]]));
  step.examine(spec.left, extents);
  step.examine(spec.right, right_extents);
  step.examine(spec.epilogue, extents, column_loop, spec.lanes);
  step.examine(spec.result, extents, column_loop, spec.lanes);
  step.count(domain.points(Role::depth));
  note_product_cost(ir, product, draft.step);
  step.add_to(planner, std::move(spec));
  return true;
}

}  // namespace jitney::jit::cuda
