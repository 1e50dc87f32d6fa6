#pragma once

#include "jit/onnx/model.h"
#include "jit/onnx/proto.h"
#include "jit/onnx/weight_reader.h"

namespace jitney::onnx {

/// The newest version of the default domain whose operators Jitney knows.
inline constexpr int64_t newest_opset = 27;

/// Checks a parsed model and resolves its names. The weights are complete once `weights` has read them.
Model resolve(const proto::Model& parsed, WeightReader& weights);

}  // namespace jitney::onnx
