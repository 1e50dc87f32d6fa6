#include "jit/targets/cuda/weight_tiles.h"

#include <algorithm>

#include "jit/targets/cuda/tiles.h"
#include "jit/targets/lowering/gemm_loops.h"
#include "kernels/cuda/spec.h"

namespace jitney::jit::cuda {
namespace {

using kernels::cuda::lanes_per_row;
using kernels::cuda::weight_tile_columns;

constexpr int64_t tile_depth = kernels::cuda::swizzled_row_bytes / sizeof(uint16_t);
constexpr int64_t chunk = kernels::cuda::copy_bytes / sizeof(uint16_t);
// A call's limits are polled between pieces.
constexpr int64_t tiles_in_a_piece = 128;

Shape shape_of_tiles(const PanelLayout& layout) {
  return {ceil_div(layout.depth.extents.elements(), tile_depth),
          round_up(layout.columns.extents.elements(), weight_tile_columns), tile_depth};
}

/// Moves the elements of a weight to their places in its tiles, or back.
class TileMover {
 public:
  TileMover(const PanelLayout& layout, int lanes, Tensor plain, Tensor packed)
      : plain_(std::move(plain)),
        packed_(std::move(packed)),
        offset_(layout.offset),
        rows_(offsets_of(layout.depth)),
        columns_(offsets_of(layout.columns)),
        run_(kernels::cuda::column_run(lanes)) {}

  int64_t tiles() const { return packed_.shape().elements() / (weight_tile_columns * tile_depth); }

  template <bool packs>
  void move(int64_t first_tile, int64_t end_tile) {
    const int64_t across = packed_.shape()[1] / weight_tile_columns;
    for (int64_t tile = first_tile; tile < end_tile; ++tile) {
      auto* start = static_cast<uint16_t*>(packed_.raw()) + tile * weight_tile_columns * tile_depth;
      if (packs) std::fill_n(start, weight_tile_columns * tile_depth, 0);
      const int64_t first_column = tile % across * weight_tile_columns;
      const int64_t first_k = tile / across * tile_depth;
      const int64_t depth = std::min(tile_depth, std::ssize(rows_) - first_k);
      for (int64_t own = 0; own < std::min<int64_t>(weight_tile_columns, std::ssize(columns_) - first_column);
           ++own) {
        const int64_t line = accumulator_of(own);
        uint16_t* column = static_cast<uint16_t*>(plain_.raw()) + offset_ + columns_[first_column + own];
        for (int64_t k = 0; k < depth; ++k) {
          uint16_t& place = start[line * tile_depth + (k ^ (line % 8 * chunk))];
          packs ? place = column[rows_[first_k + k]] : column[rows_[first_k + k]] = place;
        }
      }
    }
  }

 private:
  /// The tensor cores give a lane two neighbouring columns of every eight.
  int64_t accumulator_of(int64_t column) const {
    const int64_t group = lanes_per_row * run_;
    return column / group * group + column % run_ / 2 * 8 + column % group / run_ * 2 + column % 2;
  }

  Tensor plain_;
  Tensor packed_;
  int64_t offset_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  int64_t run_;
};

}  // namespace

std::optional<PanelLayout> layout_for_warpgroups(const Ir& ir, const Node& matmul,
                                                 const runtime::Settings& settings) {
  if (!matmul.is<prim::MatMul>() || !may_use_warpgroups(ir, matmul, settings)) return std::nullopt;
  const auto layout = weight_layout(ir, matmul.inputs[1], 1);
  const bool fits = layout && layout->matrices.steps.empty() && layout->depth.extents.elements() % chunk == 0;
  return fits ? layout : std::nullopt;
}

Tensor pack_weight_tiles(Weight& weight, const PanelLayout& layout, int lanes, int threads) {
  const auto pack = [&](const Tensor& plain, const Tensor& packed) -> Weight::Packing {
    const auto mover = std::make_shared<TileMover>(layout, lanes, plain, packed);
    const auto pack_piece = [mover](int64_t piece, const Weight::Spend&) {
      mover->move<true>(piece * tiles_in_a_piece, std::min(mover->tiles(), (piece + 1) * tiles_in_a_piece));
    };
    return {ceil_div(mover->tiles(), tiles_in_a_piece), pack_piece, packed.bytes() >= large_weight_bytes};
  };
  const auto unpack = [layout, lanes, shape = weight.type().shape](const Tensor& packed) {
    Tensor plain = Tensor::uninitialized(packed.dtype(), shape);
    TileMover mover(layout, lanes, plain, packed);
    mover.move<false>(0, mover.tiles());
    return plain;
  };
  return weight.packed(runtime::Hasher().add(key_of(layout)).add("tiles").add(lanes).finish(),
                       {weight.type().dtype, shape_of_tiles(layout)}, pack,
                       layout.reversible ? Weight::Unpack(unpack) : nullptr, threads);
}

int64_t weight_tile_bytes(const PanelLayout& layout) {
  return shape_of_tiles(layout).elements() * int64_t{sizeof(uint16_t)};
}

}  // namespace jitney::jit::cuda
