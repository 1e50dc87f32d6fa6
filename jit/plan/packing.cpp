#include "jit/plan/packing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "runtime/arithmetic.h"
#include "runtime/workers.h"

namespace jitney::jit {
namespace {

// A smaller weight is not worth waking a thread for; the plan's other weights keep them busy.
constexpr int64_t smallest_shared_bytes = 16 * mib;

Shape packed_shape(const PanelLayout& layout) {
  return {layout.matrices.extents.elements(), ceil_div(layout.columns.extents.elements(), layout.panel_width),
          layout.depth.extents.elements(), layout.panel_width};
}

/// Moves every element from `plain` to `packed`, or back.
template <class T, bool packs>
void move_elements(const PanelLayout& layout, T* plain, T* packed, int threads) {
  const std::vector<int64_t> matrices = offsets_of(layout.matrices);
  const std::vector<int64_t> rows = offsets_of(layout.depth);
  const std::vector<int64_t> columns = offsets_of(layout.columns);
  const Shape shape = packed_shape(layout);
  const int64_t panels = shape[1];
  const int64_t depth = shape[2];
  const int64_t width = shape[3];
  const bool rows_are_contiguous = layout.columns.steps == Shape{1};

  const auto move_row = [&](int64_t matrix, int64_t panel, int64_t k) {
    T* from = plain + layout.offset + matrices[matrix] + rows[k];
    T* to = packed + ((matrix * panels + panel) * depth + k) * width;
    const int64_t* column = &columns[panel * width];
    const int64_t count = std::min(width, static_cast<int64_t>(columns.size()) - panel * width);
    if (!packs) {
      for (int64_t i = 0; i < count; ++i) from[column[i]] = to[i];
      return;
    }
    if (rows_are_contiguous) {
      std::memcpy(to, from + column[0], count * sizeof(T));
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = from[column[i]];
    }
    std::fill(to + count, to + width, T{});
  };
  // Each piece reads the source in its own order: a band of rows across all panels, or else one whole panel.
  const int64_t band = rows_are_contiguous ? 16 : depth;
  const int64_t pieces = rows_are_contiguous ? ceil_div(depth, band) : panels;
  runtime::parallel_for(shape[0] * pieces, threads, [&](int64_t index) {
    const int64_t piece = index % pieces;
    const int64_t first_row = rows_are_contiguous ? piece * band : 0;
    for (int64_t panel = rows_are_contiguous ? 0 : piece; panel < (rows_are_contiguous ? panels : piece + 1);
         ++panel) {
      for (int64_t k = first_row; k < std::min(depth, first_row + band); ++k)
        move_row(index / pieces, panel, k);
    }
  });
}

template <bool packs>
void move_tensor(const PanelLayout& layout, Tensor plain, Tensor packed, int threads) {
  const auto as = [&]<class T>(T) {
    move_elements<T, packs>(layout, static_cast<T*>(plain.raw()), static_cast<T*>(packed.raw()),
                            plain.bytes() < smallest_shared_bytes ? 1 : threads);
  };
  const int64_t size = size_of(plain.dtype());
  if (size == 2) as(uint16_t{});
  if (size == 4) as(uint32_t{});
  if (size == 8) as(uint64_t{});
}

float element_as_float(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == f32) return static_cast<const float*>(tensor.raw())[index];
  return tensor.dtype() == f16 ? static_cast<float>(static_cast<const Float16*>(tensor.raw())[index])
                               : static_cast<float>(static_cast<const BFloat16*>(tensor.raw())[index]);
}

/// Each row evaluates a filter of three taps at one of the points of kernels/cpu/winograd.cpp.
std::span<const std::array<float, 3>> filter_transform(int patch) {
  static constexpr std::array<float, 3> for_two[] = {
      {1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
  static constexpr std::array<float, 3> for_four[] = {{1.F / 4, 0, 0},
                                                      {-1.F / 6, -1.F / 6, -1.F / 6},
                                                      {-1.F / 6, 1.F / 6, -1.F / 6},
                                                      {1.F / 24, 1.F / 12, 1.F / 6},
                                                      {1.F / 24, -1.F / 12, 1.F / 6},
                                                      {0, 0, 1}};
  if (patch == 2) return for_two;
  return for_four;
}

/// out = weights[0] * taps[0] + ..., where each tap is `count` values.
void blend(const std::array<float, 3>& weights, const float* __restrict taps, int64_t count,
           float* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    out[i] = weights[0] * taps[i] + weights[1] * taps[count + i] + weights[2] * taps[2 * count + i];
  }
}

}  // namespace

std::vector<int64_t> offsets_of(const Walk& walk) {
  std::vector<int64_t> offsets{0};
  for (size_t loop = walk.extents.size(); loop-- > 0;) {
    const size_t inner = offsets.size();
    offsets.resize(inner * walk.extents[loop]);
    for (size_t i = inner; i < offsets.size(); ++i) offsets[i] = offsets[i - inner] + walk.steps[loop];
  }
  return offsets;
}

Tensor pack_panels(Weight& weight, const PanelLayout& layout, int threads) {
  cache::Hasher key;
  key.add("panels").add(layout.offset).add(layout.panel_width);
  for (const Walk* walk : {&layout.matrices, &layout.depth, &layout.columns}) {
    key.add_all(walk->extents).add_all(walk->steps);
  }
  const auto pack = [&](const Tensor& plain) {
    Tensor packed = Tensor::uninitialized(plain.dtype(), packed_shape(layout));
    move_tensor<true>(layout, plain, packed, threads);
    return packed;
  };
  const auto unpack = [layout, shape = weight.type().shape](const Tensor& packed) {
    Tensor plain = Tensor::uninitialized(packed.dtype(), shape);
    move_tensor<false>(layout, plain, packed, 1);
    return plain;
  };
  return weight.packed(key.finish(), pack, layout.reversible ? Weight::Transform(unpack) : nullptr);
}

Tensor pack_winograd(Weight& weight, int64_t filters, int patch, int64_t width, int threads) {
  const auto pack = [&](const Tensor& plain) {
    const auto transform = filter_transform(patch);
    const auto side = static_cast<int64_t>(transform.size());
    const int64_t channels = plain.elements() / (9 * filters);
    Tensor packed = Tensor::uninitialized(f32, {ceil_div(filters, width), side * side, channels, width});
    runtime::parallel_for(
        packed.shape()[0], packed.bytes() < smallest_shared_bytes ? 1 : threads, [&](int64_t panel) {
          std::vector<float> taps(9 * width);
          std::vector<float> row(3 * width);
          for (int64_t channel = 0; channel < channels; ++channel) {
            for (int64_t column = 0; column < std::min(width, filters - panel * width); ++column) {
              const int64_t first = ((panel * width + column) * channels + channel) * 9;
              for (int tap = 0; tap < 9; ++tap)
                taps[tap * width + column] = element_as_float(plain, first + tap);
            }
            for (int64_t y = 0; y < side; ++y) {
              blend(transform[y], taps.data(), 3 * width, row.data());
              for (int64_t x = 0; x < side; ++x) {
                const int64_t point = (panel * side + y) * side + x;
                blend(transform[x], row.data(), width,
                      static_cast<float*>(packed.raw()) + (point * channels + channel) * width);
              }
            }
          }
        });
    return packed;
  };
  return weight.packed(cache::Hasher().add("winograd").add(filters).add(patch).add(width).finish(), pack,
                       nullptr);
}

}  // namespace jitney::jit
