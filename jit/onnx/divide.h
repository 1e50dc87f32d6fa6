#pragma once

#include "jit/graph/division.h"
#include "jit/onnx/model.h"

namespace jitney::onnx {

/// Does what `jit::Function::divide` describes. The division points into `body`.
std::optional<jit::Division> divide(const Model& model, const Body& body, jit::FlatTypes shorter,
                                    jit::FlatTypes longer);

}  // namespace jitney::onnx
