#include "kernels/cuda/shared_tile.h"

#include <fmt/core.h>

#include "kernels/cuda/threads.h"

namespace jitney::kernels::cuda {

Reg SharedTile::at(const Arg& row, const Arg& column) const {
  Builder& b = *start.builder;
  const Type index{b.target().index};
  const Reg line = b.number(index, row);
  if (!is_swizzled) return b.offset(start, (line * pitch + column) * size_of(dtype));
  const Reg byte = (b.number(index, column) * size_of(dtype)) ^ (remainder(line, 8) * copy_bytes);
  return b.offset(start, line * swizzled_row_bytes + byte);
}

void fill_tile(const SharedTile& tile, Fetch fetch, int threads, bool is_unrolled,
               const std::function<Source(Reg row, Reg column)>& source) {
  Builder& b = *tile.start.builder;
  const int width = fetch == Fetch::copies ? copy_bytes / static_cast<int>(size_of(tile.dtype)) : 1;
  const int pieces = tile.rows * tile.columns / width;
  const int line = fetch == Fetch::along_columns ? tile.rows : tile.columns / width;
  const Reg thread = thread_index(b);
  const auto move = [&](Reg first) {
    // A thread stays at one place in its lines where it can, so that its sources share their arithmetic.
    const bool stays = threads % line == 0;
    const Reg along = remainder(stays ? thread : first + thread, line) * width;
    const Reg across = stays ? first / line + quotient(thread, line) : quotient(first + thread, line);
    const auto [row, column] =
        fetch == Fetch::along_columns ? std::pair(along, across) : std::pair(across, along);
    const auto [buffer, element, valid] = source(row, column);
    const Reg from = b.offset(buffer, element * size_of(tile.dtype));
    if (fetch != Fetch::copies) return b.store(tile.at(row, column), b.read({tile.dtype}, from, valid));
    b.intrinsic("copy_async", {tile.at(row, column), from, valid});
  };
  const int whole = pieces - pieces % threads;
  if (is_unrolled) {
    for (int first = 0; first < whole; first += threads) move(b.index(first));
  } else if (whole > 0) {
    b.loop(0, whole, threads, move);
  }
  if (whole < pieces) b.when(thread < pieces - whole, [&] { move(b.index(whole)); });
}

void await_tiles(Builder& b, int pending) {
  b.intrinsic(fmt::format("await_copies<{}>", pending));
  barrier(b);
}

Reg dot(Builder& b, const std::vector<Int>& steps, const Regs& counters) {
  Reg sum = b.index(0);
  for (size_t loop = 0; loop < counters.size() && loop < steps.size(); ++loop) {
    if (counters[loop]) sum = sum + counters[loop] * b.size(steps[loop]);
  }
  return sum;
}

}  // namespace jitney::kernels::cuda
