// Schedules map, row and scan kernels on the GPU.
#include <algorithm>

#include "jit/targets/cuda/device_step.h"
#include "jit/targets/cuda/lowering.h"
#include "runtime/base/arithmetic.h"

namespace jitney::jit::cuda {
namespace {

using kernels::cuda::LoopsSpec;
using kernels::cuda::warp_size;

// About what it takes to hide the latency of memory on a large GPU.
constexpr int64_t enough_threads = 32 * 1024;
// A smaller flat map, such as a mask's, gains nothing from vectors, and would need a kernel for odd lengths
// too.
constexpr int64_t fewest_vector_points = 2048;
// A row in registers: 32 f32 for each thread, times the few values that a later pass needs.
constexpr int64_t most_pieces = 8;
constexpr int64_t largest_group = 512;
// Rows across the threads are summed up through shared memory, one thread's part after another.
constexpr int64_t largest_strided_group = 32;

/// Chooses how many threads share a row. `rows` or `length`, whichever the lanes follow, counts vectors. Few
/// sizes are used, so that a new shape rarely needs a new kernel.
void share_rows(LoopsSpec& spec, Size rows, Size length, bool scans) {
  int64_t group = 1;
  if (scans) {
    group = !spec.lanes_are_reduced ? 1 : length <= 4 * warp_size ? warp_size : largest_group;
  } else if (spec.lanes_are_reduced) {
    constexpr int64_t short_row = 8;
    constexpr int64_t pieces = 4;
    group = length <= short_row            ? short_row
            : length <= pieces * warp_size ? warp_size
            : length <= pieces * 128       ? 128
                                           : largest_group;
    spec.pieces = length <= group                 ? 1
                  : length <= pieces * group      ? pieces
                  : length <= most_pieces * group ? most_pieces
                                                  : 0;
    // A norm's width is the same in all calls.
    if (spec.pieces > 1 && length.is_constant())
      spec.pieces = static_cast<int32_t>(ceil_div(length.fix(), group));
  } else if (length >= largest_strided_group && rows < enough_threads) {
    group = largest_strided_group;
  }
  spec.group = static_cast<int32_t>(group);
  spec.accumulates_in_f64 = length / group > longest_f32_sum;
}

}  // namespace

void lower_loops(Planner& planner, BoundKernel& bound, const LoopsKind& kind) {
  const Domain& domain = bound.domain;
  const Sizes extents = domain.extents();
  const auto parallel = static_cast<int64_t>(domain.loops_of(Role::parallel).size());
  const Size rows = domain.points(Role::parallel);
  const Size length = domain.points(Role::reduced);
  StepDraft draft =
      planner.new_step(parallel == domain.size() ? runtime::StepKind::map : runtime::StepKind::row);
  LoopsSpec spec{.extents = draft.pass_all(extents, natural_order(domain.size())),
                 .parallel_loops = static_cast<int32_t>(parallel),
                 .lanes_are_reduced = kind.lanes_are_reduced,
                 .expression = bound.expression(draft),
                 .result = bound.result(draft)};
  if (kind.scans)
    spec.lanes_are_reduced = length >= warp_size && (spec.result.steps.back().is(1) || rows < enough_threads);

  DeviceStep step(draft);
  const int64_t lane_loop = (spec.lanes_are_reduced ? static_cast<int64_t>(domain.size()) : parallel) - 1;
  const auto gains = [&](const kernels::Access& access) {
    return step.is_aligned(access, extents, lane_loop, device_lanes);
  };
  const auto loads_vectors = [&](const kernels::Term& term) {
    return term.kind == kernels::TermKind::load && gains(term.access);
  };
  const bool is_tiny_map = extents.size() == 1 && length == 1 && rows < fewest_vector_points;
  if (lane_loop >= 0 && !is_tiny_map && !(kind.scans && spec.lanes_are_reduced) &&
      excess(extents[lane_loop], device_lanes) < 1 &&
      (gains(spec.result) || std::ranges::any_of(spec.expression.terms, loads_vectors))) {
    spec.lanes = device_lanes;
  }
  share_rows(spec, spec.lanes_are_reduced ? rows : rows / spec.lanes,
             spec.lanes_are_reduced ? length / spec.lanes : length, kind.scans);
  // An index is checked in padding too.
  if (kind.live && spec.lanes_are_reduced && spec.group >= warp_size && draft.step.checks.empty() &&
      !domain.moves_with(kind.live->address, Role::reduced) &&
      draft.step.buffers.size() < runtime::max_step_buffers)
    step.examine(spec.live.emplace(draft.access(kind.live->buffer, domain[kind.live->address])), extents);
  step.examine(spec.expression, extents, lane_loop, spec.lanes);
  step.examine(spec.result, extents, lane_loop, spec.lanes);
  step.count(larger(rows, length));
  draft.step.flops = capped_product(domain.points(), arithmetic_of(spec.expression));
  step.add_to(planner, std::move(spec));
}

}  // namespace jitney::jit::cuda
