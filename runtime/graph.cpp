#include "jitney/graph.h"

#include <utility>

#include "runtime/graph_state.h"

namespace jitney {
namespace runtime {

GraphState::GraphState(std::shared_ptr<const PlanSource> source, Settings settings,
                       std::shared_ptr<Counters> counters)
    : settings_(std::move(settings)),
      counters_(counters ? std::move(counters) : std::make_shared<Counters>()),
      plans_(PlanCache::share(std::move(source), settings_)),
      signature_(plans_->source()->signature()),
      executor_(counters_) {}

std::shared_ptr<const Plan> GraphState::plan_for(std::span<const ArgumentType> arguments,
                                                 PlanCache::Purpose purpose, int build_threads,
                                                 const RunOptions& limits) {
  std::vector<std::optional<TensorType>> inputs;
  for (const int position : match_arguments(signature_, arguments)) {
    inputs.push_back(position < 0 ? std::nullopt : std::optional(arguments[position].type));
  }
  const bool may_compile = purpose == PlanCache::Purpose::prepare || settings_.strict == Strict::off;
  return plans_->obtain({inputs, settings_, *counters_, may_compile, build_threads, limits}, purpose);
}

Graph make_graph(std::shared_ptr<const PlanSource> source, Settings settings,
                 std::shared_ptr<Counters> counters) {
  return reporting_out_of_memory([&] {
    return Graph(std::make_shared<GraphState>(std::move(source), std::move(settings), std::move(counters)));
  });
}

const std::shared_ptr<const PlanSource>& source_of(const Graph& graph) {
  return graph.state()->plans().source();
}

}  // namespace runtime

const std::shared_ptr<runtime::GraphState>& Graph::state() const {
  if (!state_) fail(ErrorCode::closed, "this Graph is empty: it was never given a graph, or was moved from");
  return state_;
}

const std::vector<TensorInfo>& Graph::inputs() const { return state()->signature().inputs; }

const std::vector<TensorInfo>& Graph::outputs() const { return state()->signature().outputs; }

Stats Graph::stats() const { return state()->counters().snapshot(); }

}  // namespace jitney
