#pragma once

#include <functional>

#include "kernels/ir/builder.h"

// Indexing and binary search, for the GPU's kernels that read lists of positions.

namespace jitney::kernels::cuda {

/// Element number `index` of a dense buffer.
inline Reg element_of(Builder& b, int buffer, DType dtype, Reg index) {
  return b.offset(b.buffer(buffer), index * size_of(dtype));
}

/// A position that another kernel has written, as an index.
inline Reg position_at(Builder& b, int buffer, Reg index) {
  return b.convert(b.read({i64}, element_of(b, buffer, i64, index)), b.target().index);
}

/// Counts, by binary search, the numbers in [0, count) that pass a test which fails from some number on.
inline Reg count_passing(Builder& b, Reg count, const std::function<Reg(Reg)>& passes) {
  const int bits = b.target().index == i64 ? 62 : 30;
  return b.loop(0, bits, 1, {b.index(0)}, [&](Reg round, const Regs& found) {
    const Reg more = found[0] + (b.index(int64_t{1} << (bits - 1)) >> round);
    return b.branch(
        more <= count, [&] { return Regs{select(passes(more - 1), more, found[0])}; }, [&] { return found; });
  })[0];
}

}  // namespace jitney::kernels::cuda
