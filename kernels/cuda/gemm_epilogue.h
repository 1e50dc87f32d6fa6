#pragma once

#include "kernels/cuda/gemm_block.h"

namespace jitney::kernels::cuda {

/// Takes a GEMM's accumulators through its fused elementwise work, and stores them.
///
/// Where a thread's accumulators are whole vectors of the result, it finishes them in its registers.
/// Otherwise they pass through shared memory, which adds up the parts of split K and makes the stores
/// coalesced.
class GemmEpilogue {
 public:
  /// Loads may hold `spare_registers` while the accumulators are live.
  GemmEpilogue(const GemmBlock& block, int spare_registers);

  static bool stays_in_registers(const GemmSpec& spec);

  /// Starts the loads if they all fit the registers, so that the main loop hides their latency. With `early`,
  /// it starts only the loads of those constants.
  void load_ahead(const Constants* early);
  /// `sums` are this thread's accumulators. Every thread has finished with the stages in shared memory.
  void finish(const Regs& sums);

 private:
  /// A vector of the result: its position in the block's share of the tile, and what has been loaded for it.
  struct Place {
    Reg row;
    Reg column;
    Point point;
    Regs loaded = {};
  };

  int place_count() const;
  int registers_for(int places) const;
  Place place_number(Reg number) const;
  std::vector<Place> batch_from(Reg first) const;
  void load(std::vector<Place>& places, const Constants* early) const;
  void finish_place(const Place& place, const std::function<Reg()>& sum) const;
  void finish_in_registers(const Regs& sums);
  void finish_in_shared_memory(const Regs& sums);

  const GemmBlock& block_;
  Builder& b_;
  const GemmSpec& spec_;
  /// How many of a thread's places have their loads in flight together.
  int batch_size_;
  /// Empty unless all the places are one batch, which was loaded ahead.
  std::vector<Place> places_;
};

}  // namespace jitney::kernels::cuda
