#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/plan_source.h"

namespace jitney::runtime {

/// The input that the argument at `position` is for; -1 if there is none. Allocates nothing.
int input_for(const Signature& signature, std::string_view name, size_t position);

/// "i64[batch,128,?]", or as much of that as is declared.
std::string declared_type(const TensorInfo& info);

/// "x: f32[2,3], y: i64[]", for types as PlanRequest::inputs lists them.
std::string describe_inputs(const Signature& signature, std::span<const std::optional<TensorType>> inputs);

std::vector<std::string> names_of(std::span<const TensorInfo> infos);

}  // namespace jitney::runtime
