#pragma once

#include "jit/onnx/model.h"
#include "jit/onnx/proto.h"
#include "jit/onnx/weight_reader.h"

namespace jitney::onnx {

/// Checks a parsed model, resolves its names and inlines its functions. The weights are complete once
/// `weights` has read them.
Model resolve(const proto::Model& parsed, WeightReader& weights);

}  // namespace jitney::onnx
