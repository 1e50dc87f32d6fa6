#pragma once

#include "jitney/ops/layers.h"

namespace jitney::jit {

/// Attention's result, and the stages of its score matrix, which cost nothing unless they are used.
struct AttentionStages {
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
  Value output;
};

/// The scores are cast to `softmax_dtype`, if there is one, for the softmax.
AttentionStages attention_stages(Value query, Value key, Value value, const AttentionOptions& options,
                                 std::optional<DType> softmax_dtype = {});

/// A mask that hides what `mask` hides, and whatever `visible` is false for.
Value restrict_mask(const std::optional<Value>& mask, Value visible);

}  // namespace jitney::jit
