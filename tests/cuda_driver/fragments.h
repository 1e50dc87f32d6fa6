#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "hooks.h"

// How the PTX manual spreads matrices over the lanes of a warp. A lane's group is lane / 4, and its place in
// the group is lane % 4.
namespace stand_in {

inline constexpr int warp_size = 32;
using Lanes = std::array<StandInLane*, warp_size>;
using MatrixRow = std::array<uint16_t, 8>;

/// ldmatrix.x4, given the row that each lane points to.
void deal_matrices(const std::array<MatrixRow, warp_size>& rows, bool transposed, const Lanes& lanes);

/// mma.m16n8k16 or mma.m16n8k8, in place in each lane's `c`.
void multiply_fragments(StandInMeeting kind, const Lanes& lanes);

inline constexpr int swizzled_row_bytes = 128;
/// One warp's part of four wgmma.m64nNk16, in place in each lane's `sums`. `left` is the warp's 16 rows.
void multiply_tiles(StandInMeeting kind, const std::byte* left, const std::byte* right, const Lanes& lanes);

}  // namespace stand_in
