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

}  // namespace jitney::cli
