#pragma once

#include <functional>

#include "jit/plan/draft.h"
#include "jit/plan/fusion.h"
#include "runtime/plan_source.h"

namespace jitney::jit {

using DraftReader = std::function<void(const Ir&, const FusedGraph&, PlanDraft&)>;

/// Makes the graph's first plan for these inputs, short of compiling and packing, and shows it to `read`.
void read_draft(const Graph& graph, const runtime::PlanRequest& request, const DraftReader& read);

}  // namespace jitney::jit
