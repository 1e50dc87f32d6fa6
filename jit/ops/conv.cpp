#include <algorithm>

#include "jit/ops/support.h"
#include "jit/ops/window.h"
#include "runtime/arithmetic.h"

namespace jitney {

using namespace jit;

namespace {

void check_operands(std::string_view op, Value x, Value weight, int64_t groups) {
  expect_same_dtype(op, x, weight);
  expect_dtype(op, x.dtype(), kernels::Accepts::numbers);
  if (x.rank() < 3 || x.rank() > 5 || weight.rank() != x.rank()) {
    reject(op, "expected an input and a weight with the same 1 to 3 spatial axes, got {} and {}", describe(x),
           describe(weight));
  }
  if (groups <= 0 || x.size(1) % groups != 0 || weight.size(0) % groups != 0) {
    reject(op, "{} and {} do not divide into {} groups", describe(x), describe(weight), groups);
  }
}

void check_bias(std::string_view op, Value x, const std::optional<Value>& bias, int64_t filters) {
  if (!bias) return;
  expect_same_dtype(op, x, *bias);
  if (shape_of(*bias) != Shape{filters})
    reject(op, "expected a bias of [{}], got {}", filters, describe(*bias));
}

/// Puts `dilation - 1` zeros between the taps along one axis of a weight, and `extra` zeros behind them.
Value spread_taps(Value weight, int64_t axis, int64_t dilation, int64_t extra) {
  const auto pad_behind = [](Value x, int64_t padded_axis, int64_t count) {
    const Shape none = Shape::filled(x.rank(), 0);
    Shape after = none;
    after[padded_axis] = count;
    return pad(x, none, after);
  };
  if (dilation == 1) return pad_behind(weight, axis, extra);
  const Value spaced =
      flatten(pad_behind(unsqueeze(weight, axis + 1), axis + 1, dilation - 1), axis, axis + 1);
  return pad_behind(spaced, axis, extra - (dilation - 1));
}

/// The weight of the convolution that computes each phase of a transposed one as filters of its own. Output
/// position q * stride + phase reads the taps phase, phase + stride, ... at the inputs q, q - 1, ...
///
/// [channels, filters, taps * stride...] becomes [groups * phases... * filters, channels / groups, taps...].
Value phase_weight(Value weight, const Shape& strides, int64_t groups) {
  const Shape& shape = shape_of(weight);
  const Shape steps = contiguous_strides(shape);
  const int64_t channels = shape[0] / groups;
  Shape taps;
  Shape tap_steps;
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    taps.push_back(shape[axis + 2] / strides[axis]);
    tap_steps.push_back(-strides[axis] * steps[axis + 2]);
    offset -= (taps.back() - 1) * tap_steps.back();
  }
  const Shape filters = join(join({groups}, strides), {shape[1]});
  const Shape filter_steps = join(join({channels * steps[0]}, sub_shape(steps, 2)), {steps[1]});
  const NodeId phases = current_ir().view(id_of(weight), join(join(filters, {channels}), taps),
                                          join(join(filter_steps, {steps[0]}), tap_steps), offset);
  return reshape(value_of(phases), join({filters.elements(), channels}, taps));
}

/// [batch, groups * phases... * filters, positions...] becomes [batch, groups * filters, positions *
/// phases...].
Value interleave_phases(Value x, const Shape& strides, int64_t groups, int64_t filters) {
  const Shape positions = sub_shape(shape_of(x), 2);
  const auto rank = static_cast<int64_t>(strides.size());
  Shape order{0, 1, rank + 2};
  Shape result{x.size(0), groups * filters};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.push_back(rank + 3 + axis);
    order.push_back(2 + axis);
    result.push_back(positions[axis] * strides[axis]);
  }
  const Shape separated = join(join({x.size(0), groups}, strides), join({filters}, positions));
  return reshape(transpose(reshape(x, separated), order), result);
}

}  // namespace

Value conv(Value x, Value weight, const std::optional<Value>& bias, const ConvOptions& options) {
  check_operands("conv", x, weight, options.groups);
  if (x.size(1) / options.groups != weight.size(1)) {
    reject("conv", "the input {} has {} channels in each group, but the weight {} expects {}", describe(x),
           x.size(1) / options.groups, describe(weight), weight.size(1));
  }
  check_bias("conv", x, bias, weight.size(0));
  const Window window("conv", sub_shape(shape_of(weight), 2), options);
  window.positions("conv", shape_of(x));
  const Value result = value_of(
      current_ir().conv(id_of(x), id_of(weight),
                        {window.strides, window.dilations, window.before, window.after, options.groups}));
  return bias ? result + along_axis(*bias, 1, x.rank()) : result;
}

Value conv_transpose(Value x, Value weight, const std::optional<Value>& bias,
                     const ConvTransposeOptions& options) {
  constexpr std::string_view op = "conv_transpose";
  check_operands(op, x, weight, options.groups);
  if (x.size(1) != weight.size(0)) {
    reject(op, "the input {} has {} channels, but the weight {} expects {}", describe(x), x.size(1),
           describe(weight), weight.size(0));
  }
  const int64_t filters = weight.size(1);
  check_bias(op, x, bias, options.groups * filters);
  const Window window(op, sub_shape(shape_of(weight), 2), options);
  const Shape extra = per_spatial_axis(op, "output paddings", options.output_padding, window.rank(), 0);

  ConvOptions phases{.groups = options.groups};
  Shape starts;
  Shape sizes;
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t size = x.size(axis + 2);
    const int64_t reach = window.reach(axis);
    const int64_t end =
        multiply_extents(op, size, stride) - stride + reach + extra[axis] - window.after[axis];
    if (size == 0 || end <= window.before[axis])
      reject(op, "nothing is left of axis {} of {}", axis + 2, describe(x));
    // With one phase the taps can stay apart, as a dilation.
    if (stride > 1)
      weight = spread_taps(weight, axis + 2, window.dilations[axis], round_up(reach, stride) - reach);
    const int64_t overlap = ceil_div(reach, stride) - 1;
    const int64_t skipped = std::min({window.before[axis] / stride, overlap, size - 1});
    phases.dilations.push_back(stride > 1 ? 1 : window.dilations[axis]);
    phases.padding.push_back(overlap - skipped);
    phases.padding_after.push_back(std::max<int64_t>(ceil_div(end, stride) - size, 0));
    starts.push_back(window.before[axis] - skipped * stride);
    sizes.push_back(end - window.before[axis]);
  }

  std::optional<Value> phase_bias;
  if (bias) {
    const Shape repeated{options.groups, window.strides.elements(), filters};
    phase_bias = flatten(broadcast_to(reshape(*bias, {options.groups, 1, filters}), repeated));
  }
  const Value by_phase = conv(x, phase_weight(weight, window.strides, options.groups), phase_bias, phases);
  Value result = interleave_phases(by_phase, window.strides, options.groups, filters);
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    result = slice(result, axis + 2, starts[axis], starts[axis] + sizes[axis]);
  }
  return result;
}

}  // namespace jitney
