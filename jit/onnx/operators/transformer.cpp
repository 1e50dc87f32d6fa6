// Attention and rotary position embeddings.
#include <cmath>

#include "jit/onnx/call.h"
#include "jit/ops/attention.h"

namespace jitney::onnx {
namespace {

using namespace jit;

/// An input as [batch, heads, length, depth]. One of rank 3 has its heads side by side on the last axis.
Value by_head(Call& call, size_t index, std::string_view heads_attribute) {
  const Value x = call.input(index);
  const int64_t heads = call.integer(heads_attribute);
  if (x.rank() == 4 && (heads == 0 || heads == x.size(1))) return x;
  if (x.rank() != 3 || heads <= 0 || x.size(2) % heads != 0) {
    reject(call.op(), "{} does not divide into {}={} heads", describe(x), heads_attribute, heads);
  }
  return swap_axes(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

/// Undoes `by_head` for input 0.
Value like_first_input(Call& call, Value x) {
  return call.input(0).rank() == 4 ? x : flatten(swap_axes(x, 1, 2), 2);
}

std::optional<Value> attention_mask(Call& call, DType dtype, int64_t keys) {
  std::optional<Value> mask = call.optional_input(3);
  if (mask && mask->dtype() != boolean) mask = cast(*mask, dtype);
  // A mask that is too short hides the remaining keys.
  if (mask && mask->rank() > 0 && mask->size(-1) < keys && (mask->size(-1) != 1 || call.opset() >= 24)) {
    const Shape before = Shape::filled(mask->rank(), 0);
    Shape after = before;
    after.back() = keys - mask->size(-1);
    mask = pad(*mask, before, after, mask->dtype() == boolean ? 0 : -HUGE_VAL);
  }
  if (!call.has_input(6)) return mask;
  return restrict_mask(mask, arange(keys) < along_axis(flatten(call.input(6)), 0, 4));
}

void lower_attention(Call& call) {
  const Value query = by_head(call, 0, "q_num_heads");
  Value key = by_head(call, 1, "kv_num_heads");
  Value value = by_head(call, 2, "kv_num_heads");
  if (call.has_input(4)) key = concat({call.input(4), key}, 2);
  if (call.has_input(5)) value = concat({call.input(5), value}, 2);
  const AttentionOptions options{
      .mask = attention_mask(call, query.dtype(), key.size(2)),
      .causal = call.flag("is_causal"),
      .causal_offset = call.has_input(4) ? call.input(4).size(2) : 0,
      .scale = call.attribute("scale") ? std::optional(call.number("scale", 1)) : std::nullopt,
      .softcap = call.number("softcap", 0)};
  const DType softmax_dtype = call.dtype("softmax_precision", is_half(query.dtype()) ? f32 : query.dtype());
  const AttentionStages stages =
      attention_stages(query, key, cast(value, query.dtype()), options, softmax_dtype);
  call.set(like_first_input(call, stages.output));
  call.set(1, key);
  call.set(2, value);

  const Value scores[] = {stages.scaled, stages.capped, stages.masked, stages.weights};
  const int64_t stage = call.integer("qk_matmul_output_mode");
  if (stage < 0 || stage >= std::ssize(scores)) call.malformed("qk_matmul_output_mode is {}", stage);
  if (call.wants(3)) call.set(3, cast(scores[stage], query.dtype()));
}

void lower_rotary_embedding(Call& call) {
  const Value x = widen(by_head(call, 0, "num_heads"));
  const int64_t width =
      call.integer("rotary_embedding_dim") != 0 ? call.integer("rotary_embedding_dim") : x.size(-1);
  if (width < 0 || width > x.size(-1) || width % 2 != 0)
    reject(call.op(), "cannot rotate {} elements of {}", width, describe(x));
  const auto table = [&](size_t index) {
    const Value cache = call.input(index);
    return unsqueeze(widen(call.has_input(3) ? take(cache, call.input(3)) : cache), -3);
  };
  const Value cosine = table(1);
  const Value sine = table(2);
  const bool interleaved = call.flag("interleaved");
  const Value first = interleaved ? slice(x, -1, 0, width, 2) : slice(x, -1, 0, width / 2);
  const Value second = interleaved ? slice(x, -1, 1, width, 2) : slice(x, -1, width / 2, width);
  const Value real = cosine * first - sine * second;
  const Value imaginary = sine * first + cosine * second;
  const Value rest = slice(x, -1, width);
  const Value result = interleaved ? concat({flatten(stack({real, imaginary}, -1), -2), rest}, -1)
                                   : concat({real, imaginary, rest}, -1);
  call.set(like_first_input(call, cast(result, call.input(0).dtype())));
}

constexpr Operator rows[] = {
    {"Attention",
     {3, 7},
     lower_attention,
     "is_causal:i q_num_heads:i kv_num_heads:i qk_matmul_output_mode:i scale:f softcap:f "
     "softmax_precision:i"},
    {"RotaryEmbedding", {3, 4}, lower_rotary_embedding, "interleaved:i num_heads:i rotary_embedding_dim:i"},
};

}  // namespace

std::span<const Operator> transformer_operators() { return rows; }

}  // namespace jitney::onnx
