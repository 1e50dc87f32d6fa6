#include "kernels/cuda/families.h"
#include "kernels/cuda/threads.h"
#include "kernels/expression.h"
#include "kernels/scalar.h"

namespace jitney::kernels::cuda {

void write_kernel(Builder& b, const DepthwiseSpec& spec) {
  constexpr int channel_loop = 3;
  const ImageSpec& image = spec.image;
  const Regs extents{b.size(spec.images), b.size(image.height), b.size(image.width),
                     quotient(b.size(image.channels), spec.lanes)};
  for_each_thread(b, product_of(b, extents), [&](Reg number) {
    Regs at = unravel(number, extents);
    at[channel_loop] = at[channel_loop] * spec.lanes;
    const Reg top = at[1] * b.size(spec.strides[0]) - b.size(image.pad_top);
    const Reg left = at[2] * b.size(spec.strides[1]) - b.size(image.pad_left);
    const Regs sum = b.loop(0, spec.window[0], 1, {b.number({f32, spec.lanes}, 0)}, [&](Reg row, Regs next) {
      const Reg y = top + row * b.size(spec.dilations[0]);
      for (int column = 0; column < spec.window[1]; ++column) {
        const Reg x = left + b.size(spec.dilations[1]) * column;
        const Reg inside =
            ((y >= 0) & (y < b.size(image.input_height))) & ((x >= 0) & (x < b.size(image.input_width)));
        const Reg pixel =
            load_at(b, image.input,
                    {{at[0], y, x, at[channel_loop]}, channel_loop, spec.lanes, b.splat(inside, spec.lanes)});
        const Reg weight = load_at(b, image.weights,
                                   {{{}, row, b.index(column), at[channel_loop]}, channel_loop, spec.lanes});
        next[0] = mul_add(cast(pixel, f32), cast(weight, f32), next[0]);
      }
      return next;
    });
    finish_point(b, image.epilogue, image.result, {at, channel_loop, spec.lanes}, sum[0]);
  });
}

BlockSize block_of(const DepthwiseSpec&) { return plain_block; }

int64_t count_blocks(const DepthwiseSpec& spec, Integers get) {
  const ImageSpec& image = spec.image;
  return ceil_div(get(spec.images) * get(image.height) * get(image.width) * get(image.channels) / spec.lanes,
                  plain_block.threads);
}

}  // namespace jitney::kernels::cuda
