#include "kernels/cpu/families.h"
#include "kernels/cpu/image.h"
#include "kernels/expression.h"
#include "kernels/scalar.h"

namespace jitney::kernels {
namespace {

// Neighbouring outputs share most of their loads. More of them would waste work on narrow images.
constexpr int pixels_together = 4;

class DepthwiseWriter {
 public:
  DepthwiseWriter(Builder& b, const DepthwiseSpec& spec)
      : b_(b), spec_(spec), image_(spec.image), vector_{f32, b.target().lanes()} {}

  void write() {
    const Reg height = b_.integer(image_.height);
    const Reg width = b_.integer(image_.width);
    const Reg input_width = b_.integer(image_.input_width);
    const Reg dilation = b_.integer(spec_.dilation_y);
    b_.loop(b_.first_task(), b_.end_task(), 1, [&](Reg task) {
      const Regs row = unravel(task, {height, height});
      image_index_ = row[0];
      y_ = row[1];
      top_ = y_ * b_.integer(spec_.stride_y) - b_.integer(image_.pad_top);
      first_tap_ = ceil_div(at_least(0 - top_, 0), dilation);
      end_tap_ = at_most(ceil_div(at_least(b_.integer(image_.input_height) - top_, 0), dilation),
                         b_.integer(spec_.window_height));
      b_.loop(0, width, pixels_together, [&](Reg x) {
        const Reg left = x * spec_.stride_x - b_.integer(image_.pad_left);
        const Reg last_read = left + column_of(pixels_together - 1, spec_.window_width - 1);
        const Reg interior = (left >= 0) & (last_read < input_width) & (x + pixels_together <= width);
        const auto pixels = [&](bool at_edge) {
          return [&, at_edge] {
            write_pixels(x, left, at_edge);
            return Regs{};
          };
        };
        b_.branch(interior, pixels(false), pixels(true));
      });
    });
  }

 private:
  int column_of(int pixel, int tap) const { return pixel * spec_.stride_x + tap * spec_.dilation_x; }

  void write_pixels(Reg x, Reg left, bool at_edge) {
    const Reg channels = b_.integer(image_.channels);
    b_.loop(0, channels, vector_.lanes, [&](Reg channel) {
      const Reg mask = spec_.whole_vectors ? Reg() : first_lanes(channels - channel, vector_.lanes);
      const Regs sums = b_.loop_if_any(
          first_tap_, end_tap_, 1, Regs(pixels_together, b_.number(vector_, 0)),
          [&](Reg tap, const Regs& carried) { return add_row(tap, left, channel, mask, at_edge, carried); });
      for (int pixel = 0; pixel < pixels_together; ++pixel) {
        const Point point{{image_index_, y_, x + pixel, channel}, channel_loop, vector_.lanes, mask};
        const auto finish = [&] { finish_point(b_, image_.epilogue, image_.result, point, sums[pixel]); };
        if (at_edge && pixel > 0) {
          b_.when(x + pixel < b_.integer(image_.width), finish);
        } else {
          finish();
        }
      }
    });
  }

  /// Adds one row of the window to every pixel's sum.
  Regs add_row(Reg tap_y, Reg left, Reg channel, Reg mask, bool at_edge, Regs sums) {
    const int64_t weight_size = size_of(image_.weights.dtype);
    const Reg weight_rows = channel * b_.integer(spec_.window_height) + tap_y * vector_.lanes;
    const Reg weights =
        b_.offset(b_.buffer(image_.weights.buffer), weight_rows * (spec_.window_width * weight_size));
    const Reg y = top_ + tap_y * b_.integer(spec_.dilation_y);
    const Reg pixel_bytes = b_.integer(image_.input.steps[x_loop]) * 4;
    const Reg row = address_of(b_, image_.input, {image_index_, y, at_edge ? Reg() : left, channel});
    const auto input_at = [&](int column) {
      if (!at_edge) return b_.read(vector_, b_.offset(row, pixel_bytes * column), mask);
      const Padded padded = pad_position(left + column, b_.integer(image_.input_width));
      return zero_unless(padded.inside, b_.read(vector_, b_.offset(row, padded.nearest * pixel_bytes), mask));
    };
    for (int tap = 0; tap < spec_.window_width; ++tap) {
      const Reg place = b_.offset(weights, tap * vector_.lanes * weight_size);
      const Reg weight = cast(b_.read(vector_.with(image_.weights.dtype), place), f32);
      for (int pixel = 0; pixel < pixels_together; ++pixel) {
        sums[pixel] = mul_add(input_at(column_of(pixel, tap)), weight, sums[pixel]);
      }
    }
    return sums;
  }

  Builder& b_;
  const DepthwiseSpec& spec_;
  const ImageSpec& image_;
  Type vector_;

  // The output row in hand, and the rows of its window that lie inside the input.
  Reg image_index_;
  Reg y_;
  Reg top_;
  Reg first_tap_;
  Reg end_tap_;
};

}  // namespace

void write_kernel(Builder& b, const DepthwiseSpec& spec) { DepthwiseWriter(b, spec).write(); }

}  // namespace jitney::kernels
