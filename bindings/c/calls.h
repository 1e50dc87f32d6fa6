// The limits and the input types of calls, from their C forms.
#pragma once

#include "handles.h"
#include "jitney/prepare.h"

namespace jitney::c {

RunOptions limits_of(const jitney_limits* limits);
InputTypes input_types(const Graph& graph, std::span<const jitney_input_type> inputs);
/// 0 for `range_limit` is the default limit.
std::vector<InputTypes> types_in(const Graph& graph, const char* ranges, int64_t range_limit);

}  // namespace jitney::c
