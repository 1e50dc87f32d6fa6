// Schedules a GEMM on the GPU. A "copy" here is one asynchronous copy of 16 bytes into shared memory.
#include <algorithm>
#include <utility>

#include "jit/targets/cuda/device_step.h"
#include "jit/targets/cuda/lowering.h"
#include "jit/targets/cuda/tiles.h"
#include "jit/targets/cuda/weight_tiles.h"
#include "jit/targets/lowering/gemm_loops.h"
#include "jit/targets/lowering/live_rows.h"
#include "runtime/base/arithmetic.h"

namespace jitney::jit::cuda {
namespace {

using kernels::cuda::copy_bytes;
using kernels::cuda::Fetch;
using kernels::cuda::GemmSpec;

// Whole copies, for any type of weight.
constexpr int64_t packed_columns = 8;

// A third of the L2 cache of the GPUs that can prefetch in bulk.
constexpr int64_t most_prefetched_bytes = 16 * mib;

/// A weight of bytes, as [matrix][column][depth]. The file's own layout is often that one.
Buffer byte_operand(Planner& planner, NodeId id) {
  Sizes shape = planner.ir[id].shape();
  const size_t depth_axis = shape.size() - 2;
  const auto layout = weight_layout(planner.ir, id, 1);
  if (!layout)
    return planner.copy(id, with_innermost(natural_order(shape.size()), static_cast<int64_t>(depth_axis)));
  const bool fits = layout->offset == 0 && layout->matrices.steps.empty() &&
                    layout->depth.steps == Shape{1} && layout->columns.steps == Shape{shape[depth_axis]};
  if (fits) return planner.strided(id);
  Buffer packed = planner.packed(id, *layout);
  std::swap(shape[depth_axis], shape.back());
  packed.strides = contiguous_strides(shape);
  std::swap(packed.strides[depth_axis], packed.strides.back());
  return packed;
}

kernels::QuantizedWeight quantization_of(Planner& planner, const Node& matmul, StepDraft& draft,
                                         DeviceStep& step) {
  const Ir& ir = planner.ir;
  const prim::QuantizedMatMul& quantized = *matmul.as<prim::QuantizedMatMul>();
  const auto by_block = [&](size_t input) {
    const Buffer buffer = planner.strided(matmul.inputs[input]);
    kernels::Access access = draft.access(buffer, {0, buffer.strides});
    step.examine(access, ir[matmul.inputs[input]].shape());
    return access;
  };
  return {.bits = quantized.bits,
          .block_size = quantized.block_size,
          .scales = by_block(prim::QuantizedMatMul::scales),
          .zero_points = quantized.has_zero_points
                             ? std::optional(by_block(prim::QuantizedMatMul::zero_points))
                             : std::nullopt};
}

/// A weight that cannot be fetched in whole copies is packed as [matrix][depth][column].
Buffer right_operand(Planner& planner, NodeId id) {
  const Node& node = planner.ir[id];
  if (!planner.ir[planner.ir.base_of(id)].is<prim::Constant>()) return planner.strided(id);
  const auto layout = weight_layout(planner.ir, id, round_up(node.shape().back(), packed_columns));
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

Buffer tiled_weight(Planner& planner, NodeId id, const PanelLayout& layout, int lanes) {
  const auto weight = planner.ir[planner.ir.base_of(id)].as<prim::Constant>()->weight;
  Buffer buffer = planner.packed(weight, planner.ir[id].dtype(), [weight, layout, lanes](int threads) {
    return pack_weight_tiles(*weight, layout, lanes, threads);
  });
  buffer.strides = Sizes::filled(planner.ir[id].shape().size(), 0);
  return buffer;
}

/// Warpgroups store from their registers, so they want 16 bytes of each row at a time.
int lanes_of(Size columns, DType result, bool uses_warpgroups) {
  if (uses_warpgroups && size_of(result) < 4 && excess(columns, 2 * device_lanes) < 1)
    return 2 * device_lanes;
  return excess(columns, device_lanes) < 1 ? device_lanes : 1;
}

/// The left operand as the data of a pad with zeros, and for each padded axis the index in that data.
struct PaddedOperand {
  Operand data;
  std::vector<std::pair<FormId, Size>> indices_and_sizes;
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
  const Sizes shape = ir[id].shape();
  std::vector<FormId> indices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto index = domain.index_along(position, shape, axis);
    if (!index) return std::nullopt;
    Affine shifted = domain[*index];
    shifted.offset -= ir[id].as<prim::Pad>()->before[axis];
    indices.push_back(domain.add(shifted));
  }
  const Sizes data_shape = ir[ir[id].inputs[0]].shape();
  PaddedOperand padded{{planner.strided(ir[id].inputs[0]), domain.add({0, Sizes::filled(domain.size(), 0)})},
                       {}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    padded.data.address = domain.plus(padded.data.address, indices[axis], padded.data.buffer.strides[axis]);
    if (shape[axis] != data_shape[axis])
      padded.indices_and_sizes.emplace_back(indices[axis], data_shape[axis]);
  }
  return padded;
}

bool lies_in_copies(const DeviceStep& step, const kernels::Access& access, const Sizes& extents,
                    int64_t loop) {
  const auto lanes = static_cast<int>(copy_bytes / size_of(access.dtype));
  return step.is_aligned(access, extents, loop, lanes) && excess(extents[loop], lanes) < 1;
}

void choose_left_fetch(GemmSpec& spec, const DeviceStep& step, const Domain& domain) {
  const Sizes extents = domain.extents();
  const int64_t column_loop = domain.loops_of(Role::column)[0];
  const auto is_guarded_within = [](const kernels::cuda::Guard& guard) { return !guard.steps.back().is(0); };
  const bool in_copies = lies_in_copies(step, spec.left, extents, static_cast<int64_t>(extents.size()) - 1) &&
                         std::ranges::none_of(spec.guards, is_guarded_within);
  const bool rows_are_nearer = !spec.left.steps.back().is(1) && spec.left.steps[column_loop - 1].is(1);
  spec.left_fetch = in_copies ? Fetch::copies : rows_are_nearer ? Fetch::along_columns : Fetch::along_rows;
}

void choose_right_fetch(GemmSpec& spec, const DeviceStep& step, const Sizes& extents, int64_t column_loop) {
  const bool needs_transposed = spec.engine == kernels::cuda::Engine::bytes;
  const bool along_columns = !needs_transposed && lies_in_copies(step, spec.right, extents, column_loop);
  spec.right_is_transposed = needs_transposed || (!along_columns && spec.right.steps.back().is(1));
  spec.right_fetch = along_columns || lies_in_copies(step, spec.right, extents, column_loop + 1)
                         ? Fetch::copies
                         : Fetch::along_rows;
}

/// The bytes that a weight spans, or 0 if it has wide gaps.
Size dense_bytes(const GemmSpec& spec, const StepDraft& draft, const Sizes& extents, const Node& right) {
  if (spec.right_fetch != Fetch::copies) return 0;
  Size span = 1;
  for (size_t loop = 0; loop < extents.size(); ++loop) {
    if (draft.get(spec.right.steps[loop]) < 0) return 0;
    span += (extents[loop] - 1) * draft.get(spec.right.steps[loop]);
  }
  const Size bytes = span * size_of(right.dtype());
  return choose(is_less(2 * right.type.bytes(), bytes), 0, bytes);
}

}  // namespace

bool lower_matmul(Planner& planner, FusedKernel kernel, const FusedKernel*& padding) {
  const Ir& ir = planner.ir;
  const FusedValue& anchor = kernel.values[kernel.anchor()];
  const Node& matmul = ir[anchor.node];
  BoundKernel bound(planner, kernel);
  Domain& domain = bound.domain;
  bound.bind_result(planner.result_of(kernel, bound.order_following(anchor.position)));
  const bool is_quantized = matmul.is<prim::QuantizedMatMul>();
  const bool has_bytes = is_quantized || engine_of(ir, matmul) == kernels::cuda::Engine::bytes;
  const auto tiled = layout_for_warpgroups(ir, matmul, planner.settings);
  const int lanes = lanes_of(matmul.shape().back(), ir[kernel.root].dtype(), tiled.has_value());
  const Buffer right = tiled ? tiled_weight(planner, matmul.inputs[1], *tiled, lanes)
                             : (has_bytes ? byte_operand : right_operand)(planner, matmul.inputs[1]);
  const auto tokens = ir[matmul.inputs[1]].is_static ? live_list(planner, kernel.root, domain) : std::nullopt;
  const auto loops = find_gemm_loops(ir, anchor, right, domain);
  if (!loops) return false;

  auto left = padding != nullptr
                  ? read_around_padding(planner, matmul.inputs[0], domain, loops->left_position)
                  : std::nullopt;
  if (!left && padding != nullptr) jit::lower_loops(planner, *std::exchange(padding, nullptr));
  if (!left) left = {planner.locate(matmul.inputs[0], domain, loops->left_position), {}};
  std::vector<FormId> live{left->data.address, tokens.value_or(left->data).address};
  for (const auto& [index, size] : left->indices_and_sizes) live.push_back(index);
  if (!arrange_gemm_loops(bound, anchor, *loops, live)) return false;

  StepDraft draft = planner.new_step(runtime::StepKind::contraction);
  const Sizes extents = domain.extents();
  const int64_t column_loop = domain.loops_of(Role::column)[0];
  const auto with_one_depth = [&](Sizes values, Size last) {
    while (values.size() > column_loop + 1) values.pop_back();
    values.push_back(last);
    return values;
  };
  const Affine& right_start = domain[loops->right_start];
  const Sizes right_steps =
      is_quantized ? right.strides : with_one_depth(right_start.steps, loops->right_depth_step);
  GemmSpec spec{.dtype = matmul.dtype(),
                .engine = engine_of(ir, matmul),
                .uses_warpgroups = tiled.has_value(),
                .batch_extents = draft.pass_all(extents, domain.loops_of(Role::batch)),
                .row_extents = draft.pass_all(extents, domain.loops_of(Role::row)),
                .columns = draft.pass(extents[column_loop]),
                .depth_extents = draft.pass_all(extents, domain.loops_of(Role::depth)),
                .left = draft.access(left->data.buffer, domain[left->data.address]),
                .right = draft.access(right, {right_start.offset, right_steps}),
                .lanes = lanes};
  DeviceStep step(draft);
  if (is_quantized) spec.quantization = quantization_of(planner, matmul, draft, step);
  spec.epilogue = bound.expression(draft);
  spec.result = bound.result(draft);
  for (const auto& [index, size] : left->indices_and_sizes) {
    spec.guards.push_back({draft.pass(domain[index].offset), draft.steps(domain[index]), draft.pass(size)});
    step.count(ir[ir.base_of(matmul.inputs[0])].elements);
  }
  if (tokens && numbers_rows(domain, tokens->address, *planner.live_tokens) &&
      draft.step.buffers.size() < runtime::max_step_buffers) {
    spec.live_rows = draft.access(tokens->buffer, {}).buffer;
    step.count(size_of(i64) * (domain.points(Role::row) + 1));
  }
  choose_left_fetch(spec, step, domain);
  Sizes right_extents = with_one_depth(extents, domain.points(Role::depth));
  if (is_quantized) {
    right_extents = ir[matmul.inputs[1]].shape();
    spec.right_is_transposed = true;
  } else if (tiled) {
    step.count(weight_tile_bytes(*tiled));
  } else {
    // A packed weight has whole copies to the end of each row.
    if (planner.is_packed(right) && !has_bytes)
      right_extents[column_loop] = round_up(extents[column_loop], packed_columns);
    choose_right_fetch(spec, step, right_extents, column_loop);
  }
  choose_tile(spec,
              {domain.points(Role::batch), domain.points(Role::row), extents[column_loop],
               domain.points(Role::depth)},
              gpu_of(planner.settings), matmul.placement.config);
  if (right.space == runtime::Space::device_constant &&
      draft.step.buffers.size() < runtime::max_step_buffers) {
    const Size weight_bytes = tiled ? Size(weight_tile_bytes(*tiled))
                                    : dense_bytes(spec, draft, right_extents, ir[matmul.inputs[1]]);
    const Size bytes = choose(is_less(most_prefetched_bytes, weight_bytes), 0, weight_bytes);
    // `chain_prefetches` replaces both, so the count is never baked into the kernel.
    spec.prefetch = {draft.access(right, {right_start.offset, {}}).buffer,
                     {.slot = static_cast<int32_t>(draft.pass_list(std::span(&bytes, 1)).value)}};
  }
  step.examine(spec.left, extents);
  step.examine(spec.right, right_extents);
  step.examine(spec.epilogue, extents, column_loop, spec.lanes);
  step.examine(spec.result, extents, column_loop, spec.lanes);
  step.count(domain.points(Role::depth));
  note_matmul_cost(ir, matmul, draft.step);
  step.add_to(planner, std::move(spec));
  return true;
}

void chain_prefetches(PlanDraft& draft) {
  std::optional<std::pair<DraftBuffer, Size>> following;
  for (size_t index = draft.steps.size(); index-- > 0;) {
    const auto* spec = std::any_cast<kernels::cuda::Spec>(&draft.steps[index].spec);
    const auto* gemm = spec != nullptr ? std::get_if<GemmSpec>(&spec->family) : nullptr;
    if (gemm == nullptr || !gemm->prefetch) continue;
    DraftedStep& step = draft.steps[index].step;
    auto slots = std::tie(step.buffers[gemm->prefetch->buffer], step.integers[gemm->prefetch->bytes.slot]);
    const std::pair own(std::get<0>(slots), std::get<1>(slots));
    slots = following.value_or(std::pair(own.first, Size(0)));
    following = own;
  }
}

}  // namespace jitney::jit::cuda
