#include "jit/ops/attention.h"

#include <cmath>

#include "jit/ops/support.h"

namespace jitney {

using namespace jit;

namespace {

/// Repeats each head of a key or value for the query heads that share it.
Value share_heads(Value query, Value shared) {
  if (query.rank() < 3 || shared.rank() < 3) return shared;
  const int64_t heads = query.size(-3);
  const int64_t shared_heads = shared.size(-3);
  if (shared_heads <= 1 || heads <= 1 || shared_heads == heads) return shared;
  if (heads % shared_heads != 0) {
    reject("attention", "the heads of {} cannot share those of {}", describe(query), describe(shared));
  }
  return repeat(shared, heads / shared_heads, -3);
}

void check_operands(Value query, Value key, Value value) {
  expect_float("attention", query);
  for (const Value operand : {query, key, value}) {
    expect_same_dtype("attention", query, operand);
    expect_rank_at_least("attention", operand, 2);
  }
  if (query.size(-1) != key.size(-1) || key.size(-2) != value.size(-2)) {
    reject("attention",
           "expected query[..., q, depth], key[..., k, depth] and value[..., k, width], got {}, {} and {}",
           to_string(shape_of(query)), to_string(shape_of(key)), to_string(shape_of(value)));
  }
}

/// The caller's mask and the causal one together.
std::optional<Value> combined_mask(Value query, const Shape& scores, const AttentionOptions& options) {
  std::optional<Value> mask = options.mask;
  if (mask) {
    if (mask->dtype() != boolean) expect_same_dtype("attention", query, *mask);
    if (!broadcasts_to(shape_of(*mask), scores)) {
      reject("attention", "the mask {} does not broadcast to the scores {}", describe(*mask),
             to_string(scores));
    }
    mask = widen(mask->rank() == 0 ? unsqueeze(*mask, 0) : *mask);
  }
  if (!options.causal) return mask;
  Value last_visible = arange(query.size(-2));
  if (options.causal_offset != 0) last_visible += options.causal_offset;
  return restrict_mask(mask, arange(scores.back()) <= unsqueeze(last_visible, 1));
}

}  // namespace

Value jit::restrict_mask(const std::optional<Value>& mask, Value visible) {
  if (!mask) return visible;
  return mask->dtype() == boolean ? *mask && visible : where(visible, *mask, -HUGE_VAL);
}

AttentionStages jit::attention_stages(Value query, Value key, Value value, const AttentionOptions& options,
                                      std::optional<DType> softmax_dtype) {
  check_operands(query, key, value);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  AttentionStages stages;
  stages.scaled = matmul(widen(query), swap_axes(share_heads(query, widen(key)), -1, -2)) * scale;
  stages.capped =
      options.softcap > 0 ? tanh(stages.scaled / options.softcap) * options.softcap : stages.scaled;

  const std::optional<Value> mask = combined_mask(query, shape_of(stages.scaled), options);
  stages.masked = stages.capped;
  if (mask)
    stages.masked = mask->dtype() == boolean ? where(*mask, stages.capped, -HUGE_VAL) : stages.capped + *mask;
  const DType wide = stages.masked.dtype();
  stages.weights = cast(softmax(cast(stages.masked, softmax_dtype.value_or(wide))), wide);
  stages.output = matmul(stages.weights, share_heads(query, widen(value)));

  // Softmax gives NaN for a query that sees no key. Mending the output from the mask alone leaves the chain
  // from matmul to matmul plain, for the fuser.
  if (options.mask || (options.causal && options.causal_offset < 0)) {
    const Value sees_a_key = any(mask->dtype() == boolean ? *mask : *mask != -HUGE_VAL, -1, true);
    stages.weights = where(sees_a_key, stages.weights, 0);
    stages.output = where(sees_a_key, stages.output, 0);
  }
  stages.output = cast(stages.output, query.dtype());
  return stages;
}

Value attention(Value query, Value key, Value value, const AttentionOptions& options) {
  // In a scope of its own, so that a later segment is not handed the scores.
  Trace& trace = Trace::current();
  return trace.once([&] {
    Journal journal(trace);
    return Values{attention_stages(query, key, value, options).output};
  })[0];
}

}  // namespace jitney
