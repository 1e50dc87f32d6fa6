#include "kernels/cuda/partial_sums.h"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/threads.h"

namespace jitney::kernels::cuda {

PartialSums::PartialSums(Builder& b, const TileLayout& layout, int slices, int blocks, int offset)
    : b_(b),
      parts_{layout, b.offset(shared_memory(b), offset)},
      slices_(slices),
      blocks_(blocks),
      own_rows_(layout.rows / parts()),
      rank_(remainder(block_index(b), blocks)) {}

void PartialSums::prepare() const {
  if (blocks_ == 1) return;
  b_.when(equal(thread_index(b_), 0),
          [&] { b_.intrinsic("init_barriers", {shared_memory(b_), b_.number({i32}, 1)}); });
}

void PartialSums::await_free_memory() const {
  barrier(b_);
  if (blocks_ > 1) b_.intrinsic("cluster_barrier");
}

void PartialSums::send(Reg slice, Reg row, const Arg& column, Reg vector, Reg is_wanted) const {
  const int lanes = vector.type().lanes;
  const Reg place =
      parts_.from((rank_ * slices_ + slice) * own_rows_ + remainder(row, own_rows_), column).start;
  if (blocks_ == 1) return b_.store(place, vector, b_.splat(is_wanted, lanes), true);
  const auto size = static_cast<int>(size_of(parts_.dtype));
  const Reg bits = b_.bitcast(vector, size == 8 ? u64 : u32);
  const Reg owner = b_.convert(quotient(row, own_rows_), i32);
  b_.when(is_wanted, [&] {
    std::vector<int> piece(std::min(lanes, copy_bytes / size));
    for (int first = 0; first < lanes; first += static_cast<int>(piece.size())) {
      std::iota(piece.begin(), piece.end(), first);
      b_.intrinsic("store_to_block",
                   {owner, b_.offset(place, first * size), b_.shuffle(bits, bits, piece), shared_memory(b_)});
    }
  });
}

void PartialSums::await_parts(Reg rows, int elements) const {
  if (blocks_ == 1) return barrier(b_);
  const Reg own = at_most(at_least(rows - first_own_row(), 0), own_rows_);
  const Reg bytes = b_.convert(own * (parts() * elements * size_of(parts_.dtype)), i32);
  b_.when(equal(thread_index(b_), 0), [&] { b_.intrinsic("expect_bytes", {shared_memory(b_), bytes}); });
  b_.intrinsic("await_cluster_stores", {shared_memory(b_)});
}

Reg PartialSums::inbox(int part, Reg row, const Arg& column) const {
  return parts_.from(row, column).at(part * own_rows_, 0);
}

Reg PartialSums::sum_at(Reg row, Reg column, int lanes) const {
  Reg sum;
  for (int index = 0; index < parts(); ++index) {
    const Reg part = b_.load({parts_.dtype, lanes}, inbox(index, row, column), {}, true);
    sum = sum ? sum + part : part;
  }
  return sum;
}

std::pair<Reg, Reg> PartialSums::share_of(Reg count) const {
  const Reg first = quotient(rank_ * count, blocks_);
  return {first, quotient((rank_ + 1) * count, blocks_) - first};
}

}  // namespace jitney::kernels::cuda
