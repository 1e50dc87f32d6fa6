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

// From this size on a weight is packed by several threads, and its original is spent as they go.
constexpr int64_t large_weight_bytes = 32 * mib;
constexpr int64_t pieces_of_a_large_weight = 16;

Shape packed_shape(const PanelLayout& layout) {
  return {layout.matrices.extents.elements(), ceil_div(layout.columns.extents.elements(), layout.panel_width),
          layout.words(), layout.panel_width * layout.word};
}

/// Moves every element from `plain` to `packed`, or back.
template <class T, bool packs>
class PanelMover {
 public:
  PanelMover(const PanelLayout& layout, Tensor plain, Tensor packed)
      : plain_(static_cast<T*>(plain.raw()) + layout.offset),
        packed_(static_cast<T*>(packed.raw())),
        matrices_(offsets_of(layout.matrices)),
        rows_(offsets_of(layout.depth)),
        columns_(offsets_of(layout.columns)),
        width_(layout.panel_width),
        word_(layout.word),
        words_(layout.words()),
        panels_(ceil_div(std::ssize(columns_), width_)),
        rows_are_contiguous_(layout.columns.steps == Shape{1}),
        columns_are_contiguous_(layout.depth.steps == Shape{1} &&
                                layout.columns.steps == Shape{std::ssize(rows_)}),
        is_large_(plain.bytes() >= large_weight_bytes) {}

  void run(int threads, const Weight::Spend& spend) const {
    const int64_t per_piece = ceil_div(panels_, is_large_ ? pieces_of_a_large_weight : 1);
    const int64_t pieces = ceil_div(panels_, per_piece);
    runtime::parallel_for(std::ssize(matrices_) * pieces, is_large_ ? threads : 1, [&](int64_t index) {
      const int64_t first = index % pieces * per_piece;
      const int64_t end = std::min(panels_, first + per_piece);
      move_panels(index / pieces, first, end);
      if (packs && is_large_)
        spend_columns(index / pieces, first * width_, std::min(end * width_, std::ssize(columns_)), spend);
    });
  }

 private:
  /// Reads the source in its own order: a few rows across the panels, or else one whole panel after another.
  void move_panels(int64_t matrix, int64_t first, int64_t end) const {
    const int64_t depth = std::ssize(rows_);
    const int64_t band = rows_are_contiguous_ ? 16 : depth;
    for (int64_t top = 0; top < depth; top += band) {
      for (int64_t panel = first; panel < end; ++panel) {
        for (int64_t k = top; k < std::min(depth, top + band); ++k) move_row(matrix, panel, k);
      }
    }
    for (int64_t panel = first; packs && panel < end; ++panel)
      std::fill(start_of(matrix, panel) + depth * width_, start_of(matrix, panel + 1), T{});
  }

  T* start_of(int64_t matrix, int64_t panel) const {
    return packed_ + (matrix * panels_ + panel) * words_ * word_ * width_;
  }

  void move_row(int64_t matrix, int64_t panel, int64_t k) const {
    const int64_t word = word_;  // a store of bytes might alias the member
    T* from = plain_ + matrices_[matrix] + rows_[k];
    T* to = start_of(matrix, panel) + (k & -word) * width_ + (k & (word - 1));
    const int64_t* column = &columns_[panel * width_];
    const int64_t count = std::min(width_, std::ssize(columns_) - panel * width_);
    if (!packs) {
      for (int64_t i = 0; i < count; ++i) from[column[i]] = to[i * word];
      return;
    }
    if (rows_are_contiguous_ && word == 1) {
      std::memcpy(to, from + column[0], count * sizeof(T));
    } else {
      for (int64_t i = 0; i < count; ++i) to[i * word] = from[column[i]];
    }
    for (int64_t i = count; i < width_; ++i) to[i * word] = T{};
  }

  void spend_columns(int64_t matrix, int64_t first, int64_t end, const Weight::Spend& spend) const {
    T* corner = plain_ + matrices_[matrix] + columns_[first];
    const auto bytes = (end - first) * static_cast<int64_t>(sizeof(T));
    if (columns_are_contiguous_) spend(corner, bytes * std::ssize(rows_));
    if (!rows_are_contiguous_) return;
    for (int64_t row : rows_) spend(corner + row, bytes);
  }

  T* plain_;
  T* packed_;
  std::vector<int64_t> matrices_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  int64_t width_;
  int64_t word_;
  int64_t words_;
  int64_t panels_;
  bool rows_are_contiguous_;
  bool columns_are_contiguous_;
  bool is_large_;
};

template <bool packs>
void move_tensor(const PanelLayout& layout, const Tensor& plain, const Tensor& packed, int threads,
                 const Weight::Spend& spend) {
  const int64_t size = size_of(plain.dtype());
  if (size == 1) PanelMover<uint8_t, packs>(layout, plain, packed).run(threads, spend);
  if (size == 2) PanelMover<uint16_t, packs>(layout, plain, packed).run(threads, spend);
  if (size == 4) PanelMover<uint32_t, packs>(layout, plain, packed).run(threads, spend);
  if (size == 8) PanelMover<uint64_t, packs>(layout, plain, packed).run(threads, spend);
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
  key.add("panels").add(layout.offset).add(layout.panel_width).add(layout.word).add(layout.whole_words);
  for (const Walk* walk : {&layout.matrices, &layout.depth, &layout.columns}) {
    key.add_all(walk->extents).add_all(walk->steps);
  }
  const auto pack = [&](const Tensor& plain, const Weight::Spend& spend) {
    Tensor packed = Tensor::uninitialized(plain.dtype(), packed_shape(layout));
    move_tensor<true>(layout, plain, packed, threads, spend);
    return packed;
  };
  const auto unpack = [layout, shape = weight.type().shape](const Tensor& packed) {
    Tensor plain = Tensor::uninitialized(packed.dtype(), shape);
    move_tensor<false>(layout, plain, packed, 1, {});
    return plain;
  };
  return weight.packed(key.finish(), pack, layout.reversible ? Weight::Unpack(unpack) : nullptr);
}

Tensor pack_winograd(Weight& weight, int64_t filters, int patch, int64_t width, int threads) {
  const auto pack = [&](const Tensor& plain, const Weight::Spend&) {
    const auto transform = filter_transform(patch);
    const auto side = static_cast<int64_t>(transform.size());
    const int64_t channels = plain.elements() / (9 * filters);
    Tensor packed = Tensor::uninitialized(f32, {ceil_div(filters, width), side * side, channels, width});
    runtime::parallel_for(
        packed.shape()[0], packed.bytes() < large_weight_bytes ? 1 : threads, [&](int64_t panel) {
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
