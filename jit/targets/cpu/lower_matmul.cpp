// Schedules a GEMM on the CPU: picks its micro-kernel, packs its weights and blocks its loops. The depth is
// walked as a list of runs, each with one stride, so that an im2col view needs no copy.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "jit/ir/element_types.h"
#include "jit/passes/operands.h"
#include "jit/targets/cpu/blocking.h"
#include "jit/targets/cpu/fast_inner_product.h"
#include "jit/targets/cpu/lowering.h"
#include "jit/targets/cpu/operands.h"
#include "jit/targets/cpu/outlier_weights.h"
#include "jit/targets/lowering/gemm_loops.h"
#include "jit/targets/lowering/live_rows.h"
#include "kernels/cpu/dot.h"
#include "kernels/cpu/matrix_tiles.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/fail.h"
#include "runtime/core/memory_limit.h"

namespace jitney::jit::cpu {
namespace {

using kernels::GemmSpec;
namespace right = kernels::right;

// From this many rows on, converting a panel once costs less than doing so for each tile, or each row.
constexpr int64_t fewest_rows_to_widen = 48;
constexpr int64_t fewest_rows_to_decode = 3;
// With fewer, the weights' bytes take longer than the arithmetic.
constexpr int64_t fewest_rows_for_fast_inner_product = 48;
// A small CNN's last layers would not repay the time that its kernels take to compile.
constexpr int64_t fewest_pixels_for_fast_inner_product = 96;

kernels::Dot dot_for(const Planner& planner, const Cpu& cpu, const Node& matmul) {
  using kernels::DotKind;
  const Ir& ir = planner.ir;
  const DType left = ir[matmul.inputs[0]].dtype();
  if (left == matmul.dtype()) return {};
  const runtime::CpuExtensions extensions = usable_extensions(planner.settings);
  if (left == i16) return {DotKind::shorts, extensions.emulated || cpu.target.level == "neon"};
  if (left == i8) return {DotKind::signed_bytes, extensions.emulated};
  if (left == bf16) return {extensions.amx ? DotKind::matrix_halves : DotKind::halves, extensions.emulated};
  if (extensions.amx || extensions.vnni)
    return {extensions.amx ? DotKind::matrix_bytes : DotKind::bytes, extensions.emulated};
  const Weight& weight = *ir[ir.base_of(matmul.inputs[1])].as<prim::Constant>()->weight;
  return {DotKind::small_bytes, extensions.emulated,
          extensions.emulated ? 1 : std::max(words_per_sum(weight.byte_statistics().spread_around(0)), 1)};
}

/// For a matmul that may quantize its activations, the dot-product instruction that takes these quantized
/// weights as they are.
kernels::Dot dot_for_quantized(const Planner& planner, const Cpu& cpu, const Node& matmul, int bits) {
  using kernels::DotKind;
  if (precision_of(matmul) < Precision::int8) return {};
  const auto extensions = runtime::CpuExtensions::meant_by(planner.settings.cpu_level);
  if (extensions.vnni) return {DotKind::bytes, extensions.emulated};
  // The other instructions treat the weights as signed, or add pairs of products in 16 bits.
  if (bits == 8) return {};
  if (extensions.dotprod) return {DotKind::signed_bytes, extensions.emulated};
  return cpu.target.vector_bytes >= 32 ? kernels::Dot{DotKind::small_bytes, extensions.emulated}
                                       : kernels::Dot{};
}

/// Chooses the form of a quantized weight, and the rows of a tile that suit it.
right::Form quantized_form(const Planner& planner, const Cpu& cpu, const Node& matmul,
                           const kernels::QuantizedWeight& weight, kernels::Tile& tile) {
  const bool has_rows = matmul.elements / matmul.shape().back() >= fewest_rows_to_decode;
  const kernels::Dot dot = dot_for_quantized(planner, cpu, matmul, weight.bits);
  if (!dot && has_rows) return right::Dequantized{weight};
  // Each accumulator is an integer and a float. Together they take three quarters of the registers.
  tile.rows = has_rows ? std::clamp(cpu.target.vector_registers * 3 / 8 / tile.vectors, 2, 4) : 1;
  return dot ? right::Form(right::IntegerBlocks{weight, dot}) : right::Gemv{weight};
}

/// Chooses the instructions, the tile, and the form of the right operand if that is a weight.
GemmSpec start_spec(const Planner& planner, const Cpu& cpu, const Node& matmul) {
  const Size columns = matmul.shape().back();
  // Columns that vary have two size classes, since each tile is a kernel.
  const int64_t lanes = cpu.target.lanes(matmul.dtype());
  const int64_t tile_columns = columns.is_constant() ? columns.example()
                               : columns <= lanes    ? lanes
                                                     : 2 * lanes;
  const GemmConfig& fixed = matmul.placement.config;
  const kernels::Dot dot = dot_for(planner, cpu, matmul);
  GemmSpec spec{.dtype = matmul.dtype(), .form = right::Packed{dot}};
  // A fast inner product holds two rows of the panel in registers, which leaves no room for a wider tile.
  const int64_t width = fixed.nr == 0 && suits_fast_inner_product(planner, matmul) ? 2 * lanes : fixed.nr;
  spec.tile = dot ? kernels::choose_dot_tile(cpu.target, dot, tile_columns, width)
                  : kernels::choose_tile(cpu.target, spec.dtype, tile_columns, width);
  if (fixed.mr != 0 && !kernels::uses_matrix_tiles(dot)) spec.tile.rows = std::min(spec.tile.rows, fixed.mr);
  if (const auto* quantized = matmul.as<prim::QuantizedMatMul>()) {
    spec.form = quantized_form(planner, cpu, matmul, {quantized->bits, quantized->block_size}, spec.tile);
  } else if (!dot && is_half(planner.ir[matmul.inputs[1]].dtype()) &&
             matmul.elements / columns >= fewest_rows_to_widen) {
    spec.form = right::Widened();
  }
  return spec;
}

void pack_scales(Planner& planner, const Node& matmul, int64_t width, StepDraft& draft, GemmSpec& spec) {
  const auto by_block = [&](size_t input) {
    const NodeId id = matmul.inputs[input];
    return draft.access(planner.packed(id, weight_layout(planner.ir, id, width).value()), {});
  };
  kernels::QuantizedWeight& weight = *spec.quantization();
  weight.scales = by_block(prim::QuantizedMatMul::scales);
  if (matmul.as<prim::QuantizedMatMul>()->has_zero_points)
    weight.zero_points = by_block(prim::QuantizedMatMul::zero_points);
}

/// The left operand, copied if its runs are not what the kernel needs.
Operand locate_left(Planner& planner, NodeId id, Domain& domain, FormId position, const GemmSpec& spec) {
  const Operand left = planner.locate(id, domain, position);
  const LoopSteps runs = steps_of(domain, left.address, Role::depth);
  if (runs.extents.empty()) return left;  // a depth of 1 is no loop
  const Size length = runs.extents.back();
  const bool has_words =
      !spec.dot() || (runs.steps.back() == 1 && length % kernels::word_depth(left.buffer.dtype) == 0);
  // A block of the depth has to start at a word boundary of the quantized weights.
  const bool suits_quantized =
      !spec.quantization() || runs.extents.size() == 1 ||
      (spec.has<right::Dequantized>() && length % (32 / spec.quantization()->bits) == 0);
  if (has_words && suits_quantized) return left;
  return {planner.copy(id, natural_order(planner.ir[id].shape().size())), position};
}

/// The offset of each point of the loops, in order.
std::vector<Size> offsets_of(const LoopSteps& loops) {
  std::vector<Size> offsets{0};
  for (size_t loop = loops.extents.size(); loop-- > 0;) {
    const size_t inner = offsets.size();
    offsets.resize(inner * loops.extents[loop].fix());
    for (size_t i = inner; i < offsets.size(); ++i) offsets[i] = offsets[i - inner] + loops.steps[loop];
  }
  return offsets;
}

/// Whether the node is a view of a weight that another call may cut differently, as it does a table of
/// positions.
bool is_varying_view(const Ir& ir, NodeId id) {
  while (ir[id].is<prim::View>() && !follows_sizes(ir[id])) id = ir[id].inputs[0];
  return ir[id].is<prim::View>();
}

/// The offset, the first row and the length of each run, where each step of the outer loops has `length`
/// rows.
std::vector<Size> cut_runs(const LoopSteps& outer, Size length, Size step, Size piece) {
  const int64_t pieces = ceil_div(length, piece);
  std::vector<Size> runs;
  Size first_row = 0;
  for (const Size offset : offsets_of(outer)) {
    for (int64_t index = 0; index < pieces; ++index) {
      const Size start = index * piece;
      runs.insert(runs.end(), {offset + start * step, first_row + start, smaller(piece, length - start)});
    }
    first_row += length;
  }
  return runs;
}

/// Cuts the depth into runs and blocks, and lists them among the launch integers.
void list_runs(LoopSteps outer, Size kc, int64_t max_memory, StepDraft& draft, GemmSpec& spec) {
  // Starting a run costs about as much as two steps of it.
  constexpr int64_t shortest_run = 16;
  constexpr int64_t integers_per_run = 3;
  Size length = outer.extents.back();
  Size step = outer.steps.back();
  spec.runs.lists_steps =
      outer.extents.size() > 1 && length < shortest_run && !kernels::uses_matrix_tiles(spec.dot());
  // A broadcast lets a tiny model have any depth, and the lists grow with it. Two copies exist for a moment.
  const Size depth = outer.extents.elements();
  const Size integers = spec.runs.lists_steps ? depth + integers_per_run * ceil_div(depth, kc)
                                              : integers_per_run * (depth / length) * ceil_div(length, kc);
  runtime::check_memory("the plan of a matmul this deep", 2 * size_of(i64) * integers.example(), max_memory);
  std::vector<Size> listed_steps = spec.runs.lists_steps ? offsets_of(outer) : std::vector<Size>();
  for (Size& offset : listed_steps) offset *= size_of(spec.left.dtype);
  if (spec.runs.lists_steps) {
    outer = {};
    length = depth;
    step = 0;
  } else {
    outer.extents.pop_back();
    outer.steps.pop_back();
  }

  const int64_t unit = spec.fast ? std::lcm(shortest_run, kernels::fast_period) : shortest_run;
  const Size piece =
      length <= kc ? length : smaller(length, round_up(ceil_div(length, ceil_div(length, kc)), unit));
  spec.runs.are_regular = !length.is_constant() && !spec.runs.lists_steps && outer.extents.elements() == 1;
  const std::vector<Size> runs =
      spec.runs.are_regular ? std::vector{piece * step, piece, length} : cut_runs(outer, length, step, piece);
  const Size run_count =
      spec.runs.are_regular ? ceil_div(length, piece) : Size(std::ssize(runs) / integers_per_run);
  const Size per_block = ceil_div(run_count, ceil_div(run_count, larger(1, floor_div(kc, piece))));
  spec.runs.are_whole = !spec.has<right::Unpacked>() && length % kernels::depth_unroll == 0;
  spec.runs.count = draft.pass(run_count);
  spec.runs.per_block = draft.pass(per_block);
  spec.runs.block_depth = draft.pass(per_block * piece);
  // Last, so that the slots before them do not depend on their length.
  spec.runs.first = draft.pass_list(runs);
  draft.pass_list(listed_steps);
}

/// Describes a GEMM's rows as pixels, so that it can run in a band.
PixelMap pixels_of(const Domain& domain, const Operand& left, const Operand& result) {
  const auto dense_bytes = [&](const Operand& operand, Role inner) -> Size {
    Size expected = 1;
    for (Role role : {inner, Role::row}) {
      const LoopSteps walk = steps_of(domain, operand.address, role);
      for (size_t i = walk.extents.size(); i-- > 0; expected *= walk.extents[i]) {
        if (!identical(walk.steps[i], expected)) return 0;
      }
    }
    return domain.points(inner) * size_of(operand.buffer.dtype);
  };
  const Size rows = domain.points(Role::row);
  return {rows, rows, dense_bytes(left, Role::depth), dense_bytes(result, Role::column)};
}

}  // namespace

bool lower_matmul(Planner& planner, const Cpu& cpu, FusedKernel kernel) {
  const Ir& ir = planner.ir;
  const FusedValue& anchor = kernel.values[kernel.anchor()];
  const Node& matmul = ir[anchor.node];
  const Sizes& shape = matmul.shape();
  GemmSpec spec = start_spec(planner, cpu, matmul);
  const bool has_matrix_tiles = kernels::uses_matrix_tiles(spec.dot());
  const bool is_quantized = matmul.is<prim::QuantizedMatMul>();
  const bool has_words = spec.dot() && !is_quantized;
  const int64_t word = has_words ? kernels::word_depth(ir[matmul.inputs[0]].dtype()) : 1;
  const Size depth = depth_of(ir, matmul) / word;
  const int64_t width = kernels::panel_width(cpu.target, spec.dtype, spec.tile);
  const Size panels = ceil_div(shape.back(), width);
  const bool may_pack = has_narrow_form(ir, matmul) || !is_varying_view(ir, matmul.inputs[1]);
  auto layout = may_pack ? weight_layout(ir, matmul.inputs[1], width) : std::nullopt;
  ensure(layout || !has_narrow_form(ir, matmul), "a narrow matmul has a weight that can be packed");
  if (layout) {
    layout->word = is_quantized ? 4 : word;
    layout->whole_words = has_matrix_tiles ? kernels::MatrixTiles::step_words : 1;
  }
  if (!layout) spec.form = right::Unpacked();
  spec.whole_panels = layout && kernels::skips_masks(cpu.target, shape.back(), width);

  BoundKernel bound(planner, kernel);
  Domain& domain = bound.domain;
  bound.bind_result(planner.result_of(kernel, bound.order_following(anchor.position)));

  std::optional<TrimmedWeight> trimmed;
  if (has_words && spec.dot().kind == kernels::DotKind::small_bytes)
    trimmed = pack_trimmed(planner, matmul.inputs[1], *layout, spec.dot().words_per_sum);
  Buffer right_buffer = trimmed  ? trimmed->panels
                        : layout ? packed_weight(planner, matmul.inputs[1], *layout)
                                 : planner.strided(matmul.inputs[1]);
  if (has_words) right_buffer.dtype = kernels::panel_word(spec.dot());
  const auto live = layout ? live_list(planner, kernel.root, domain) : std::nullopt;
  const auto loops = find_gemm_loops(ir, anchor, right_buffer, domain);
  if (!loops) return false;
  const Operand left = locate_left(planner, matmul.inputs[0], domain, loops->left_position, spec);
  if (!arrange_gemm_loops(bound, anchor, *loops, {left.address, live.value_or(left).address})) return false;

  StepDraft draft = planner.new_step(runtime::StepKind::contraction);
  const size_t column_loop = domain.loops_of(Role::column)[0];
  // Of the depth loops, the kernel sees only the last; the others become its list of runs.
  const auto access = [&](const Buffer& buffer, Affine address, Size depth_step) {
    while (address.steps.size() > column_loop + 1) address.steps.pop_back();
    address.steps.push_back(depth_step);
    return draft.access(buffer, address);
  };
  LoopSteps left_depth = steps_of(domain, left.address, Role::depth);
  left_depth.extents.back() /= word;
  left_depth.steps.back() *= word;
  spec.left = access(left.buffer, domain[left.address], left_depth.steps.back());
  if (has_words) spec.left.steps.back() = {word};
  spec.right = access(right_buffer, domain[loops->right_start], loops->right_depth_step);
  if (is_quantized) pack_scales(planner, matmul, width, draft, spec);
  if (trimmed) std::get<right::Packed>(spec.form).outliers = draft.access(trimmed->outliers, {}).buffer;
  spec.epilogue = bound.expression(draft);
  spec.result = bound.result(draft);
  spec.batch_extents = draft.pass_all(domain.extents(), domain.loops_of(Role::batch));
  spec.row_extents = draft.pass_all(domain.extents(), domain.loops_of(Role::row));
  spec.columns = draft.pass(shape.back());
  spec.depth = draft.pass(round_up(depth, layout ? layout->whole_words : 1));

  const int threads = planner.settings.threads;
  const bool has_integer_blocks = spec.has<right::IntegerBlocks>();
  const bool decodes_in_registers = has_integer_blocks || spec.has<right::Gemv>();
  const GemmSizes problem{
      .matrices = domain.points(Role::batch),
      .rows = domain.points(Role::row),
      .columns = shape.back(),
      .depth = depth,
      .element_bytes = size_of(spec.dtype),
      .is_unblocked = has_matrix_tiles || decodes_in_registers,
      .copies_rows = has_matrix_tiles || trimmed || (has_integer_blocks && spec.tile.rows > 1),
      .widens_panels = spec.has<right::Widened>() || spec.has<right::Dequantized>()};
  GemmConfig config = matmul.placement.config;
  config.mr = spec.tile.rows;
  config.nr = static_cast<int32_t>(width);
  config = choose_blocking(config, problem, threads, cpu.l2_bytes);

  spec.rows_per_task = draft.pass(config.mc);
  spec.panels_per_task = draft.pass(config.nc / width);
  spec.rows_outermost = draft.pass(*config.rows_outermost);
  draft.step.tasks =
      problem.matrices * ceil_div(problem.rows, config.mc) * ceil_div(problem.columns, config.nc);
  if (layout) {
    if (!problem.is_unblocked)
      spec.tile.prefetches = kernels::prefetches_for(cpu.target, spec.tile, problem.rows);
    // `chain_weights` replaces these with a later step's weights.
    spec.prefetch = {draft.pass(ceil_div(draft.step.tasks, threads)), draft.access(right_buffer, {}).buffer,
                     static_cast<int32_t>(draft.pass_list(std::array<Size, 1>{}).value)};
    const Size panel_bytes = layout->words() * layout->word * width * size_of(ir[matmul.inputs[1]].dtype());
    draft.weights = {spec.right.buffer,
                     choose(*config.rows_outermost, 0, problem.matrices * panels / threads * panel_bytes)};
  }
  if (size_of(spec.dtype) == size_of(f32)) spec.range = planner.range_of(kernel.root, draft);
  if (live && !spec.range && numbers_rows(domain, live->address, *planner.live_tokens) &&
      draft.step.buffers.size() < runtime::max_step_buffers)
    spec.live_rows = {draft.access(live->buffer, {}).buffer,
                      draft.pass(choose(*config.rows_outermost, threads, 1))};
  if (layout && suits_fast_inner_product(planner, matmul) && spec.tile.vectors <= 2 &&
      left_depth.extents.size() == 1 && identical(left_depth.steps[0], 1) &&
      draft.step.buffers.size() + 3 <= runtime::max_step_buffers &&
      problem.rows >= (ir[matmul.inputs[1]].shape().size() == 2 ? fewest_rows_for_fast_inner_product
                                                                : fewest_pixels_for_fast_inner_product)) {
    const LeftRows rows{left.buffer, domain[left.address].offset, steps_of(domain, left.address, Role::row),
                        spec.live_rows ? std::optional(live->buffer) : std::nullopt};
    spec.fast = plan_fast_inner_product(planner, matmul, *layout, config, rows, draft);
  }
  if (layout && problem.matrices == 1 && !spec.range && !spec.live_rows && !spec.fast && config.kc == depth &&
      !has_narrow_form(ir, matmul) && !problem.widens_panels)
    draft.pixels = pixels_of(domain, left, bound.result_operand());
  list_runs(left_depth, config.kc, planner.settings.max_memory, draft, spec);
  // Weights that are safe in twos are safe alone.
  if (trimmed && !spec.runs.are_whole) std::get<right::Packed>(spec.form).dot.words_per_sum = 1;

  note_matmul_cost(ir, matmul, draft.step);
  // In quarters of the f32 rate.
  const int64_t speed = has_matrix_tiles                              ? 8 * word
                        : decodes_in_registers && spec.tile.rows == 1 ? 1
                        : word == 4                                   ? 8
                                                                      : 4;
  draft.cycles = draft.step.flops / (cpu.target.vector_bytes / 4 * speed) + draft.step.bytes / 16;
  add_step(planner, std::move(draft), std::move(spec));
  return true;
}

}  // namespace jitney::jit::cpu
