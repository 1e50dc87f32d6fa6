#pragma once

#include "kernels/builder.h"

namespace jitney::kernels {

/// The loops of an ImageSpec.
enum ImageLoop : uint8_t { image_loop, y_loop, x_loop, channel_loop };

/// A position along one axis that may lie in the padding.
struct Padded {
  /// The nearest position that can be read.
  Reg nearest;
  /// An i32 with all bits set inside the image, and none in the padding.
  Reg inside;
};

inline Padded pad_position(Reg position, Reg extent) {
  Builder& b = *position.builder;
  const Reg nearest = at_most(at_least(position, 0), extent - 1);
  return {nearest, select(equal(nearest, position), b.number({i32}, -1), 0)};
}

/// `value` inside the image and 0 in the padding, without a branch or a masked load.
inline Reg zero_unless(Reg inside, Reg value) {
  Builder& b = *value.builder;
  return b.bitcast(b.bitcast(value, i32) & inside, f32);
}

}  // namespace jitney::kernels
