#include "commands.h"
#include "inputs.h"
#include "jitney/bundle.h"
#include "jitney/derive.h"
#include "jitney/load.h"

namespace jitney::cli {

Graph load_model(const ModelRequest& request, const Options& options) {
  Graph graph = request.graph.empty() ? load(request.model, options)
                                      : load_graph(request.model, request.graph, options);
  if (request.cut) graph = cut_out(graph, request.cut->first, request.cut->second);
  if (!request.selected.empty()) graph = with_outputs(graph, request.selected);
  return request.bound_files.empty() ? graph
                                     : jitney::bind(graph, read_inputs(graph.inputs(), request.bound_files));
}

Inputs inputs_for(const Graph& graph, const ModelRequest& request) {
  return complete_inputs(graph.inputs(), read_inputs(graph.inputs(), request.input_files), request.shapes);
}

std::vector<TensorReport> reports_of(const InputTypes& types) {
  std::vector<TensorReport> reports;
  for (const auto& [name, type] : types.list()) reports.push_back({name, type});
  return reports;
}

}  // namespace jitney::cli
