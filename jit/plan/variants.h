#pragma once

#include <optional>
#include <vector>

#include "jit/graph/ir.h"
#include "runtime/settings.h"

// What Placement::variant means. From 1 to 4 it numbers a tile, on either side.
namespace jitney::jit {

inline constexpr uint8_t tile_variants = 4;

/// The variants after those force Winograd's patch size on the CPU, where 0 is the direct method.
inline constexpr int patch_variants[] = {0, 2, 4};

inline std::optional<int> forced_patch(uint8_t variant) {
  return variant > tile_variants ? std::optional(patch_variants[variant - tile_variants - 1]) : std::nullopt;
}

/// The variants that would compute a product or a convolution otherwise than the planner's own choice does.
std::vector<uint8_t> other_variants(const Ir& ir, const Node& node, runtime::Side side,
                                    const runtime::Settings& settings);

}  // namespace jitney::jit
