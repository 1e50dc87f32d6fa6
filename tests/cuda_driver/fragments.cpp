#include "fragments.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

float stand_in_from_f16(unsigned short half) {
  const uint32_t shifted = (half & 0x7fffU) << 13;
  const float size = (half & 0x7c00) == 0x7c00 ? std::bit_cast<float>(shifted | 0x7f800000)
                                               : std::bit_cast<float>(shifted) * 0x1p112F;
  return (half & 0x8000) != 0 ? -size : size;
}

unsigned short stand_in_to_f16(float value) {
  if (std::isnan(value)) return 0x7fff;
  const float size = std::min(std::fabs(value), 0x1p16F);  // which becomes infinity
  const int exponent = std::max(std::ilogb(size), -14);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) | (((exponent + 14) << 10) + steps);
}

namespace stand_in {

void deal_matrices(const std::array<MatrixRow, warp_size>& rows, bool transposed, const Lanes& lanes) {
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int half) -> uint32_t {
        const int column = 2 * (lane % 4) + half;
        return transposed ? rows[8 * matrix + column][lane / 4] : rows[8 * matrix + lane / 4][column];
      };
      lanes[lane]->results[matrix] = element(0) | element(1) << 16;
    }
  }
}

void multiply_fragments(StandInMeeting kind, const Lanes& lanes) {
  const bool has_bytes = kind == stand_in_mma_u8 || kind == stand_in_mma_i8;
  const int per_register = kind == stand_in_mma_tf32 ? 1 : has_bytes ? 4 : 2;
  const auto element = [&](uint32_t bits, int position, bool is_unsigned = false) -> double {
    if (kind == stand_in_mma_tf32) return std::bit_cast<float>(bits & 0xffffe000);
    const uint32_t part = bits >> 32 / per_register * position & 0xffff;
    if (has_bytes) return is_unsigned ? static_cast<uint8_t>(part) : static_cast<int8_t>(part);
    return kind == stand_in_mma_f16 ? stand_in_from_f16(part) : std::bit_cast<float>(part << 16);
  };
  double a[16][32];
  double b[32][8];
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int position = 0; position < per_register; ++position) {
      const auto depth = [&](int part) { return (4 * part + lane % 4) * per_register + position; };
      for (int i = 0; i < 4; ++i)
        a[lane / 4 + 8 * (i % 2)][depth(i / 2)] =
            element(lanes[lane]->a[i], position, kind == stand_in_mma_u8);
      for (int i = 0; i < 2; ++i) b[depth(i)][lane / 4] = element(lanes[lane]->b[i], position);
    }
  }
  for (int row = 0; row < 16; ++row) {
    double sums[8] = {};
    for (int k = 0; k < 8 * per_register; ++k) {
      for (int column = 0; column < 8; ++column) sums[column] += a[row][k] * b[k][column];
    }
    for (int column = 0; column < 8; ++column) {
      uint32_t& c = lanes[row % 8 * 4 + column / 2]->c[row / 8 * 2 + column % 2];
      c = has_bytes ? c + static_cast<int32_t>(sums[column])
                    : std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<float>(c) + sums[column]));
    }
  }
}

void multiply_tiles(StandInMeeting kind, const std::byte* left, const std::byte* right, const Lanes& lanes) {
  using Row = std::array<double, swizzled_row_bytes / 2>;
  const auto row_of = [&](const std::byte* tile, int row) {
    Row values;
    for (int k = 0; k < std::ssize(values); ++k) {
      uint16_t bits = 0;
      std::memcpy(&bits, tile + row * swizzled_row_bytes + (2 * k ^ row % 8 * 16), sizeof bits);
      values[k] = kind == stand_in_multiply_tiles_f16 ? stand_in_from_f16(bits)
                                                      : std::bit_cast<float>(uint32_t{bits} << 16);
    }
    return values;
  };
  std::array<Row, 16> rows;
  for (int row = 0; row < 16; ++row) rows[row] = row_of(left, row);
  for (int column = 0; column < 2 * lanes[0]->sum_count; ++column) {
    const Row factors = row_of(right, column);
    for (int row = 0; row < 16; ++row) {
      float& sum = lanes[row % 8 * 4 + column % 8 / 2]->sums[column / 8 * 4 + row / 8 * 2 + column % 2];
      sum = static_cast<float>(
          std::transform_reduce(factors.begin(), factors.end(), rows[row].begin(), double{sum}));
    }
  }
}

}  // namespace stand_in
