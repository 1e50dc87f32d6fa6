#include "commands.h"
#include "inputs.h"
#include "jitney/derive.h"
#include "jitney/load.h"

namespace jitney::cli {

Graph load_model(const ModelRequest& request, const Options& options) {
  Graph graph = load(request.model, options);
  if (request.cut) graph = cut_out(graph, request.cut->first, request.cut->second);
  if (!request.selected.empty()) graph = with_outputs(graph, request.selected);
  return request.bound_files.empty() ? graph : jitney::bind(graph, read_inputs(graph, request.bound_files));
}

InspectReport inspect_model(const ModelRequest& request, const Options& options) {
  const Graph graph = load_model(request, options);
  if (!options.emit_dir.empty() || options.observer) {
    prepare_all(graph,
                {types_of(complete_inputs(graph, read_inputs(graph, request.input_files), request.shapes))});
  }
  return {graph.metadata(), graph.inputs(), graph.outputs()};
}

}  // namespace jitney::cli
