#include "kernels/cpu/families.h"
#include "kernels/cpu/image.h"
#include "kernels/cpu/tile.h"
#include "kernels/expression.h"

// The transforms evaluate at 0, 1, -1 and infinity for patches of 2, and at 0, 1, -1, 2, -2 and infinity for
// patches of 4. jit/plan/packing.cpp transforms the weights to match.
namespace jitney::kernels {
namespace {

Regs transform_input(const Regs& d) {
  if (d.size() == 4) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  const Reg even_at_1 = mul_add(d[2], -4.0, d[4]);
  const Reg odd_at_1 = mul_add(d[1], -4.0, d[3]);
  const Reg even_at_2 = d[4] - d[2];
  const Reg odd_at_2 = d[3] - d[1];
  return {mul_add(d[0], 4.0, mul_add(d[2], -5.0, d[4])),
          even_at_1 + odd_at_1,
          even_at_1 - odd_at_1,
          mul_add(odd_at_2, 2.0, even_at_2),
          mul_add(odd_at_2, -2.0, even_at_2),
          mul_add(d[1], 4.0, mul_add(d[3], -5.0, d[5]))};
}

Regs transform_output(const Regs& m) {
  const Reg sum_at_1 = m[1] + m[2];
  const Reg difference_at_1 = m[1] - m[2];
  if (m.size() == 4) return {m[0] + sum_at_1, difference_at_1 - m[3]};
  const Reg sum_at_2 = m[3] + m[4];
  const Reg difference_at_2 = m[3] - m[4];
  return {m[0] + sum_at_1 + sum_at_2, mul_add(difference_at_2, 2.0, difference_at_1),
          mul_add(sum_at_2, 4.0, sum_at_1), mul_add(difference_at_2, 8.0, difference_at_1) + m[5]};
}

/// Transforms a square of `side` values along y and then along x, and hands the results to `put` row by row.
void transform_square(int side, Regs (*transform)(const Regs&), const std::function<Reg(int y, int x)>& get,
                      const std::function<void(int y, int x, Reg)>& put) {
  std::vector<Regs> columns(side);
  for (int x = 0; x < side; ++x) {
    for (int y = 0; y < side; ++y) columns[x].push_back(get(y, x));
    columns[x] = transform(columns[x]);
  }
  for (size_t y = 0; y < columns[0].size(); ++y) {
    Regs row;
    for (const Regs& column : columns) row.push_back(column[y]);
    row = transform(row);
    for (size_t x = 0; x < row.size(); ++x) put(static_cast<int>(y), static_cast<int>(x), row[x]);
  }
}

/// Scratch memory holds the transformed input as [patch][point][channel], the products as
/// [patch][point][column], the outputs of one patch, a pixel of zeros for the padding, and the addresses of
/// one patch's pixels.
template <class N>
struct ScratchLayout {
  N input_patch_bytes;
  int64_t product_patch_bytes;
  N products, outputs, zeros, pixels, end;
};

template <class Get>
auto scratch_layout(const WinogradSpec& spec, const Machine& target, Get get) {
  const int64_t points = (spec.patch + 2) * (spec.patch + 2);
  const int64_t row_bytes = spec.tile.vectors * target.vector_bytes;
  ScratchLayout<decltype(get(Int{}))> layout;
  // One more line for each patch keeps a tile's rows out of each other's cache sets.
  layout.input_patch_bytes = get(spec.input_channels) * (points * 4) + cache_line;
  layout.product_patch_bytes = points * row_bytes + cache_line;
  const auto patches = round_up(get(spec.patches_per_task), int64_t{spec.tile.rows});
  layout.products = patches * layout.input_patch_bytes;
  layout.outputs = layout.products + patches * layout.product_patch_bytes;
  layout.zeros = layout.outputs + spec.patch * spec.patch * row_bytes;
  layout.pixels = layout.zeros + get(spec.input_channels) * 4;
  layout.end = layout.pixels + 8 * points;
  return layout;
}

class WinogradWriter {
 public:
  WinogradWriter(Builder& b, const WinogradSpec& spec)
      : b_(b),
        spec_(spec),
        image_(spec.image),
        side_(spec.patch + 2),
        vector_{f32, b.target().lanes()},
        vector_bytes_(b.target().vector_bytes),
        width_(panel_width(b.target(), f32, spec.tile)),
        input_channels_(b.integer(spec.input_channels)),
        layout_(scratch_layout(spec, b.target(), AtLaunch{b})),
        grid_{b.integer(spec.images), ceil_div(b.integer(image_.height), spec.patch),
              ceil_div(b.integer(image_.width), spec.patch)} {}

  void write() {
    const Reg patches = grid_[0] * grid_[1] * grid_[2];
    const Reg patches_per_task = b_.integer(spec_.patches_per_task);
    const Reg panels_per_task = b_.integer(spec_.panels_per_task);
    const Reg panels = ceil_div(b_.integer(image_.channels), width_);
    const Reg groups = ceil_div(panels, panels_per_task);
    b_.loop(0, input_channels_ * 4, vector_bytes_,
            [&](Reg bytes) { b_.store(b_.offset(zeros(), bytes), b_.number(vector_, 0)); });
    b_.loop(b_.first_task(), b_.end_task(), 1, [&](Reg task) {
      const Regs block = unravel(task, {groups, groups});
      first_patch_ = block[0] * patches_per_task;
      patch_count_ = at_most(patches - first_patch_, patches_per_task);
      b_.when(equal(task, b_.first_task()) | equal(block[1], 0),
              [&] { for_patches([&](Reg patch, const Regs& corner) { load_patch(patch, corner); }); });
      const Reg first_panel = block[1] * panels_per_task;
      b_.loop(first_panel, at_most(first_panel + panels_per_task, panels), 1, [&](Reg panel) {
        multiply(panel);
        for_patches([&](Reg patch, const Regs& corner) { store_patch(patch, corner, panel); });
      });
    });
  }

 private:
  Reg zeros() { return b_.offset(b_.scratch(), layout_.zeros); }
  Reg input_of(Reg patch) { return b_.offset(b_.scratch(), patch * layout_.input_patch_bytes); }
  Reg products_of(Reg patch) {
    return b_.offset(b_.offset(b_.scratch(), layout_.products), patch * layout_.product_patch_bytes);
  }

  /// Gives each patch's number in the task, and the image, y and x of its first output.
  void for_patches(const std::function<void(Reg patch, const Regs& corner)>& body) {
    b_.loop(0, patch_count_, 1, unravel(first_patch_, grid_), [&](Reg patch, const Regs& index) {
      body(patch, {index[0], index[1] * spec_.patch, index[2] * spec_.patch});
      return next_index(index, grid_);
    });
  }

  void load_patch(Reg patch, const Regs& corner) {
    // Listing the pixels first leaves the loop over channels nothing to decide, and few registers to hold.
    const Reg pixels = b_.offset(b_.scratch(), layout_.pixels);
    b_.loop(0, side_, 1, [&](Reg y) {
      const Reg line = corner[y_loop] - b_.integer(image_.pad_top) + y;
      for (int x = 0; x < side_; ++x) {
        const Reg column = corner[x_loop] - b_.integer(image_.pad_left) + x;
        const Reg inside = is_within(line, b_.integer(image_.input_height)) &
                           is_within(column, b_.integer(image_.input_width));
        const Reg address = address_of(b_, image_.input, {corner[image_loop], line, column});
        b_.store(b_.offset(b_.offset(pixels, y * (8 * side_)), 8 * x), select(inside, address, zeros()));
      }
    });
    const Reg point_bytes = input_channels_ * 4;
    b_.loop(0, point_bytes, vector_bytes_, [&](Reg channel_bytes) {
      Reg target = b_.offset(input_of(patch), channel_bytes);
      transform_square(
          side_, transform_input,
          [&](int y, int x) {
            return b_.load(vector_, b_.offset(b_.load(pointer_type, b_.offset(pixels, 8 * (y * side_ + x))),
                                              channel_bytes));
          },
          [&](int, int, Reg value) {
            b_.store(target, value);
            target = b_.offset(target, point_bytes);
          });
    });
  }

  void multiply(Reg panel) {
    const Reg weight_bytes = input_channels_ * (width_ * 4);
    const Reg tiles = ceil_div(patch_count_, spec_.tile.rows);
    b_.loop(0, side_ * side_, 1, [&](Reg point) {
      const Reg weights =
          b_.offset(b_.buffer(image_.weights.buffer), (panel * (side_ * side_) + point) * weight_bytes);
      b_.loop(0, tiles, 1, [&](Reg tile) {
        const Reg patch = tile * spec_.tile.rows;
        TileProduct product{.tile = spec_.tile,
                            .rows = patch_count_ - patch,
                            .left_row =
                                [&](Reg within) {
                                  return b_.offset(input_of(patch + within), point * (input_channels_ * 4));
                                },
                            .left_step_bytes = b_.index(4),
                            .panel = weights,
                            .whole_runs = true,
                            .sums = b_.offset(products_of(patch), point * (width_ * 4)),
                            .sums_row_bytes = b_.index(layout_.product_patch_bytes)};
        product.set_depth(input_channels_);
        prefetch_next_panel(product, b_.offset(weights, weight_bytes), width_ * 4, input_channels_, tile,
                            tiles);
        multiply_tile(b_, product);
      });
    });
  }

  void store_patch(Reg patch, const Regs& corner, Reg panel) {
    const Reg outputs = b_.offset(b_.scratch(), layout_.outputs);
    const int64_t row_bytes = width_ * 4;
    b_.loop(0, row_bytes, vector_bytes_, [&](Reg within) {
      const Reg from = b_.offset(products_of(patch), within);
      const Reg to = b_.offset(outputs, within);
      transform_square(
          side_, transform_output,
          [&](int y, int x) { return b_.load(vector_, b_.offset(from, (y * side_ + x) * row_bytes)); },
          [&](int y, int x, Reg value) {
            b_.store(b_.offset(to, (y * spec_.patch + x) * row_bytes), value);
          });
    });
    b_.loop(0, at_most(b_.integer(image_.height) - corner[y_loop], spec_.patch), 1, [&](Reg y) {
      b_.loop(0, at_most(b_.integer(image_.width) - corner[x_loop], spec_.patch), 1, [&](Reg x) {
        const Reg sums = b_.offset(outputs, (y * spec_.patch + x) * row_bytes);
        const Regs pixel{corner[image_loop], corner[y_loop] + y, corner[x_loop] + x};
        finish_panel_row(b_, image_.epilogue, image_.result, pixel,
                         {.dtype = f32,
                          .tile = spec_.tile,
                          .first_column = panel * width_,
                          .columns = spec_.whole_panels ? Reg() : b_.integer(image_.channels),
                          .sums = sums});
      });
    });
  }

  Builder& b_;
  const WinogradSpec& spec_;
  const ImageSpec& image_;
  int side_;
  Type vector_;
  int vector_bytes_;
  int64_t width_;
  Reg input_channels_;
  ScratchLayout<Reg> layout_;
  /// Patches by image, y and x.
  Regs grid_;
  Reg first_patch_;
  Reg patch_count_;
};

}  // namespace

void write_kernel(Builder& b, const WinogradSpec& spec) { WinogradWriter(b, spec).write(); }

int64_t scratch_of(const WinogradSpec& spec, const CpuTarget& target, AtPlanning get) {
  return scratch_layout(spec, target, get).end;
}

}  // namespace jitney::kernels
