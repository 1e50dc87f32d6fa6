#include "kernels/cuda/gemm_epilogue.h"

#include <algorithm>

#include "kernels/cuda/overlap.h"
#include "kernels/cuda/threads.h"

namespace jitney::kernels::cuda {
namespace {

// A batch is unrolled, so this bounds the code of an epilogue that is a loop.
constexpr int largest_batch = 8;
// A thread has accumulators in two rows of each fragment.
constexpr int rows_per_thread = 2;

}  // namespace

GemmEpilogue::GemmEpilogue(const GemmBlock& block, int spare_registers)
    : block_(block), b_(block.b), spec_(block.spec), batch_size_(place_count()) {
  if (!stays_in_registers(spec_)) batch_size_ = std::min(batch_size_, largest_batch);
  while (batch_size_ > 1 && registers_for(batch_size_) > spare_registers) batch_size_ = (batch_size_ + 1) / 2;
}

bool GemmEpilogue::stays_in_registers(const GemmSpec& spec) {
  return spec.uses_warpgroups && spec.tile.depth_blocks == 1 && spec.lanes > 1;
}

int GemmEpilogue::place_count() const {
  const int vectors = block_.partial.own_rows() * spec_.tile.columns / spec_.lanes;
  return static_cast<int>(ceil_div(vectors, block_.threads));
}

/// Places in one column share what does not move with the rows, such as a bias.
int GemmEpilogue::registers_for(int places) const {
  const bool has_one_column = block_.threads % (spec_.tile.columns / spec_.lanes) == 0;
  const int64_t columns = stays_in_registers(spec_) ? ceil_div(places, rows_per_thread)
                          : has_one_column          ? 1
                                                    : places;
  int64_t registers = 0;
  for (const Term& term : spec_.epilogue.terms) {
    if (term.kind != TermKind::load) continue;
    const auto row_steps = std::span(term.access.steps).first(block_.column_loop);
    const bool moves_with_rows = std::ranges::any_of(row_steps, [](const Int& step) { return !step.is(0); });
    const int64_t bytes =
        term.access.is_aligned ? size_of(term.dtype) : std::max<int64_t>(4, size_of(term.dtype));
    registers += (moves_with_rows ? places : columns) * ceil_div(spec_.lanes * bytes, 4);
  }
  return static_cast<int>(registers);
}

GemmEpilogue::Place GemmEpilogue::place_number(Reg number) const {
  Reg row;
  Reg column;
  if (stays_in_registers(spec_)) {
    row = block_.warp_row + block_.warp.lane_row() + number % rows_per_thread * 8;
    column = block_.warp_column + block_.warp.lane_column(spec_.lanes) +
             number / rows_per_thread * (lanes_per_row * spec_.lanes);
  } else {
    const int per_row = spec_.tile.columns / spec_.lanes;
    const Reg thread = thread_index(b_);
    const Reg first = number * block_.threads;
    const bool stays = block_.threads % per_row == 0;
    row = stays ? first / per_row + quotient(thread, per_row) : quotient(first + thread, per_row);
    column = remainder(stays ? thread : first + thread, per_row) * spec_.lanes;
  }
  return {row, column, block_.point_at(block_.partial.first_own_row() + row, column)};
}

std::vector<GemmEpilogue::Place> GemmEpilogue::batch_from(Reg first) const {
  const int count = std::min<int>(batch_size_, place_count() - first.known().value_or(0));
  std::vector<Place> places;
  places.reserve(count);
  for (int later = 0; later < count; ++later) places.push_back(place_number(first + later));
  return places;
}

void GemmEpilogue::load(std::vector<Place>& places, const Constants* early) const {
  for (Place& place : places)
    place.loaded = start_loads(b_, spec_.epilogue, place.point, place.loaded, early);
}

void GemmEpilogue::load_ahead(const Constants* early) {
  if (places_.empty() && batch_size_ == place_count()) places_ = batch_from(b_.index(0));
  load(places_, early);
}

void GemmEpilogue::finish(const Regs& sums) {
  stays_in_registers(spec_) ? finish_in_registers(sums) : finish_in_shared_memory(sums);
}

void GemmEpilogue::finish_place(const Place& place, const std::function<Reg()>& sum) const {
  const PartialSums& partial = block_.partial;
  const Reg own_rows = at_most(block_.rows - block_.first_row - partial.first_own_row(), partial.own_rows());
  b_.when((place.row < own_rows) & (block_.first_column + place.column < block_.columns),
          [&] { finish_point(b_, spec_.epilogue, spec_.result, place.point, sum(), place.loaded); });
}

void GemmEpilogue::finish_in_registers(const Regs& sums) {
  for (int first = 0; first < place_count(); first += batch_size_) {
    std::vector<Place> places = places_.empty() ? batch_from(b_.index(first)) : places_;
    load(places, nullptr);
    for (int number = first; const Place& place : places) {
      const int row = number % rows_per_thread * 8;
      const int column = number++ / rows_per_thread * lanes_per_row * spec_.lanes;
      finish_place(place, [&] { return block_.warp.run_at(sums, row, column, spec_.lanes); });
    }
  }
}

void GemmEpilogue::finish_in_shared_memory(const Regs& sums) {
  const PartialSums& partial = block_.partial;
  const int run = spec_.uses_warpgroups ? column_run(spec_.lanes) : 2;
  partial.await_free_memory();
  block_.warp.for_runs(run, [&](int row, int column) {
    const Reg own = block_.warp_row + block_.warp.lane_row() + row;
    partial.send(block_.warp_slice, own, block_.warp_column + block_.warp.lane_column(run) + column,
                 block_.warp.run_at(sums, row, column, run), block_.first_row + own < block_.rows);
  });
  partial.await_parts(block_.rows - block_.first_row, spec_.tile.columns);

  const auto finish_all = [&](const std::vector<Place>& places) {
    for (const Place& place : places)
      finish_place(place, [&] { return partial.sum_at(place.row, place.column, spec_.lanes); });
  };
  if (!places_.empty()) return finish_all(places_);
  b_.loop(0, place_count(), batch_size_, [&](Reg first) {
    std::vector<Place> places = batch_from(first);
    load(places, nullptr);
    finish_all(places);
  });
}

}  // namespace jitney::kernels::cuda
