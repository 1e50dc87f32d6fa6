// The translation target for TensorFlow.
#include <fmt/format.h>

#include "jit/frontend/ops/support.h"
#include "jit/tools/translate/python.h"

namespace jitney::jit::translation {
namespace {

constexpr Types integers = wide_integers | types(u64);
constexpr Types numbers = floats | integers;

/// With `around`, an axis without padding comes before and behind them: the batch and the channels.
std::string pad_list(const Shape& before, const Shape& after, bool around) {
  std::vector<std::string> sides;
  for (size_t axis = 0; axis < before.size(); ++axis) sides.push_back(list_text({before[axis], after[axis]}));
  return fmt::format(fmt::runtime(around ? "[[0, 0], {}, [0, 0]]" : "[{}]"), fmt::join(sides, ", "));
}

bool is_zero(const Shape& list) { return list == Shape::filled(list.size(), 0); }

std::string conv(const Site& site) {
  const Parameters& given = site.parameters;
  const bool is_padded = !is_zero(given.before) || !is_zero(given.after);
  const std::string pads = pad_list(given.before, given.after, true);
  const std::string_view bias = site.if_biased(" + {2}");
  const std::string_view dilations = given.dilations.elements() > 1 ? ", dilations={dilations}" : "";
  const std::string padding = is_padded ? pads : "\"VALID\"";
  const std::string x = is_padded ? fmt::format("tf.pad({{0}}, {})", pads) : "{0}";
  // With explicit padding, some releases of TensorFlow abort as they infer this one's shape.
  if (site.statement.op == "depthwise_conv") {
    return fmt::format("tf.nn.depthwise_conv2d({}, {{1}}, {}, \"VALID\"){}", x,
                       list_text(join(join({1}, given.strides), {1})), bias);
  }
  if (given.window.size() == 2)
    return fmt::format("tf.nn.conv2d({{0}}, {{1}}, {{strides}}, {}{}){}", padding, dilations, bias);
  if (given.window.size() == 1)
    return fmt::format("tf.nn.conv1d({}, {{1}}, {{strides}}, \"VALID\"{}){}", x, dilations, bias);
  return fmt::format("tf.nn.convolution({}, {{1}}, {{strides}}, \"VALID\"{}){}", x, dilations, bias);
}

/// TensorFlow may fuse such a row into the matmul as its bias, and then refuse it for having two axes.
std::string add_row_to_matmul(const Site& site) {
  for (const size_t side : {0, 1}) {
    const Shape& row = site.operand(1 - side).shape();
    if (site.operand(side).op == "matmul" && site.operand(side).shape().size() == 2 && row.size() == 2 &&
        row[0] == 1)
      return fmt::format("{{{}}} + tf.reshape({{{}}}, [-1])", side, 1 - side);
  }
  return {};
}

std::string max_pool(const Site& site) {
  const Shape& padding = site.parameters.before;
  const std::string x = is_zero(padding) ? "{0}"
                                         : fmt::format("tf.pad({{0}}, {}, constant_values=-math.inf)",
                                                       pad_list(padding, padding, true));
  return fmt::format("tf.nn.max_pool{{spatial}}d({}, {{window}}, {{strides}}, \"VALID\")", x);
}

std::string pad(const Site& site) {
  return fmt::format("tf.pad({{0}}, {}, constant_values={{1}})",
                     pad_list(site.parameters.before, site.parameters.after, false));
}

/// top_k is stable. Negation would overflow on the lowest integer, and inverting the bits does not.
std::string sorted(const Site& site) {
  const char* keys = site.statement.op == "largest"      ? "{0}"
                     : is_float(site.operand(0).dtype()) ? "-{0}"
                                                         : "tf.bitwise.invert({0})";
  return fmt::format("tf.cast(tf.math.top_k({}, {}).indices, tf.int64)", keys, site.statement.shape().back());
}

constexpr Row rows[] = {
    {"input", plain_types, "#"},
    {"weight", plain_types & ~types(bf16), "#"},
    {"scalar", plain_types, "tf.constant(#, {dtype})"},
    {"cast", plain_types, "tf.cast({0}, {dtype})"},
    {"bitcast", plain_types, "tf.bitcast({0}, {dtype})"},
    {"select", plain_types, "tf.where({0}, {1}, {2})"},
    {"add", floats, {}, add_row_to_matmul},
    {"add", numbers, "{0:n} + {1:n}"},
    {"sub", numbers, "{0:n} - {1:n}"},
    {"mul", numbers, "{0:n} * {1:n}"},
    {"div", floats, "{0:n} / {1:n}"},
    {"quotient", integers, "tf.truncatediv({0}, {1:n})"},
    {"rem", floats, "tf.truncatemod({0}, {1:n})"},
    {"min", numbers, "tf.minimum({0}, {1:n})"},
    {"max", numbers, "tf.maximum({0}, {1:n})"},
    {"neg", wide_numbers, "-{0}"},
    {"abs", wide_numbers, "tf.abs({0})"},
    {"equal not_equal", numbers | bools, "tf.{op}({0}, {1:n})"},
    {"less", numbers, "{0:n} < {1:n}"},
    {"less_equal", numbers, "{0:n} <= {1:n}"},
    {"bit_and", bools, "{0} & {1}"},
    {"bit_or", bools, "{0} | {1}"},
    {"bit_xor", bools, "{0} ^ {1}"},
    {"bit_not", bools, "~{0}"},
    {"bit_and", integers, "tf.bitwise.bitwise_and({0}, {1:n})"},
    {"bit_or", integers, "tf.bitwise.bitwise_or({0}, {1:n})"},
    {"bit_xor", integers, "tf.bitwise.bitwise_xor({0}, {1:n})"},
    {"bit_not", integers, "tf.bitwise.invert({0})"},
    {"plain_shift_left", integers, "tf.bitwise.left_shift({0}, {1:n})"},
    {"plain_shift_right", integers, "tf.bitwise.right_shift({0}, {1:n})"},
    {"floor sqrt exp tanh square sigmoid", floats, "tf.{op}({0})"},
    {"ceil log erf expm1 log1p", floats, "tf.math.{op}({0})"},
    {"round", floats, "tf.math.rint({0})"},
    {"pow", floats, "tf.pow({0}, {1:n})"},
    {"sin cos tan asin acos atan sinh cosh asinh acosh atanh", floats, "tf.{op}({0})"},
    {"relu silu", floats, "tf.nn.{op}({0})"},
    {"clip",
     floats,
     {},
     [](const Site& site) -> std::string {
       return site.number(1) == 0 && site.number(2) == 6 ? "tf.nn.relu6({0})" : "";
     }},
    {"clip", floats, "tf.clip_by_value({0}, {1:n}, {2:n})"},
    // Their constants pass through f32.
    {"gelu", types(f32), "tf.nn.gelu({0})"},
    {"gelu_tanh", types(f32), "tf.nn.gelu({0}, approximate=True)"},
    {"softmax log_softmax", floats, "tf.nn.{op}({0}, {axis})"},
    {"layer_norm", floats, "layer_norm({0}, {1}, {2}, {3:n})"},
    {"reshape", plain_types, "tf.reshape({0}, {shape})"},
    {"expand", plain_types, "tf.broadcast_to({0}, {shape})"},
    {"transpose", plain_types, "tf.transpose({0}, {axes})"},
    {"slice", plain_types, {}, python_slice},
    {"flip", plain_types, "tf.reverse({0}, {axes})"},
    {"pad", plain_types, {}, pad},
    {"concat", plain_types, "tf.concat([{operands}], {axis})"},
    {"take", plain_types, "tf.gather({0}, {1}, axis={axis})"},
    {"gather", plain_types, "tf.gather_nd({0}, {1})"},
    {"scatter", numbers, "tf.tensor_scatter_nd_update({0}, {1}, {2})"},
    {"scatter_add", numbers, "tf.tensor_scatter_nd_add({0}, {1}, {2})"},
    {"scatter_mul", numbers, "{0} * tf.math.unsorted_segment_prod({2}, {1}[:, 0], {shape}[0])"},
    {"scatter_min", numbers, "tf.tensor_scatter_nd_min({0}, {1}, {2})"},
    {"scatter_max", numbers, "tf.tensor_scatter_nd_max({0}, {1}, {2})"},
    {"mean", floats, "tf.reduce_mean({0}, {axes}, keepdims=True)"},
    {"reduce_add", numbers, "tf.reduce_sum({0}, {axes}, keepdims=True)"},
    {"reduce_mul", numbers, "tf.reduce_prod({0}, {axes}, keepdims=True)"},
    {"reduce_min reduce_max", numbers, "tf.{op}({0}, {axes}, keepdims=True)"},
    {"reduce_min", bools, "tf.reduce_all({0}, {axes}, keepdims=True)"},
    {"reduce_max", bools, "tf.reduce_any({0}, {axes}, keepdims=True)"},
    {"scan_add", numbers, "tf.cumsum({0}, {axis})"},
    {"scan_mul", numbers, "tf.math.cumprod({0}, {axis})"},
    {"smallest largest", numbers, {}, sorted},
    {"matmul", wide_numbers, "{0} @ {1}"},
    {"linear",
     wide_numbers,
     {},
     [](const Site& site) { return fmt::format("{{0}} @ {{1}}{}", site.if_biased(" + {2}")); }},
    {"conv depthwise_conv", floats, {}, conv},
    {"max_pool", floats, {}, max_pool},
    {"average_pool", floats, R"(tf.nn.avg_pool{spatial}d({0}, {window}, {strides}, "VALID"))"},
};

constexpr std::string_view source = R"("""A model for TensorFlow, translated by Jitney. `build()` gives it."""

import json
import math
from pathlib import Path

import numpy as np
import tensorflow as tf

{declarations}

class Model(tf.Module):
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        for name, array in weights.items():
            is_learned = array.dtype.kind == "f" and "_constant" not in name
            setattr(self, name, tf.Variable(array, name=name) if is_learned else tf.constant(array))

    @tf.function(input_signature=[tf.TensorSpec(shape, dtype) for _, dtype, shape in INPUTS], autograph=False)
    def __call__{signature}:
{body}        return {results}

{layer_norm}
{loader}

def build() -> Model:
    return Model(load_weights())
)";

constexpr std::string_view layer_norm = R"(
def layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + epsilon) * scale + bias

)";

void write(const Listing& listing, const OpenFile& open) {
  const PythonParts parts = print_python(listing, {"        ", "self.", ""});
  write_python(listing.program, parts, open, source,
               {{"signature", method_signature(listing, parts, "tf.Tensor")},
                {"layer_norm", parts.body.find("layer_norm(") == std::string::npos ? "" : layer_norm}});
}

}  // namespace

const Target tensorflow_target{"tensorflow",
                               {.channels_last = true, .plain_volumes = true},
                               rows,
                               [](DType dtype) { return "tf." + python_dtype(dtype); },
                               write};

}  // namespace jitney::jit::translation
