#include "commands.h"
#include "refuse.h"

namespace jitney::cli {

WarmReport warm_cache(const WarmRequest& request, const Options& options) {
  cache_stats(options);  // refuses a cache that is switched off or untrusted, before any work is done
  const Graph graph = load_model(request, options);
  std::vector<InputTypes> calls;
  if (!request.ranges.empty()) calls = types_over(graph, request.ranges, request.range_limit);
  if (calls.empty() || !request.shapes.empty() || !request.input_files.empty()) {
    calls.push_back(types_of(inputs_for(graph, request)));
  }
  prepare_all(graph, calls);

  const WarmReport report{graph.stats(), cache_stats(options)};
  if (report.stats.kernels_compiled > report.cache.used.entries) {
    refuse("compiled {} kernels, but {} holds only {}: it is too small, full or read-only",
           report.stats.kernels_compiled, report.cache.folder.string(), report.cache.used.entries);
  }
  if (request.share) share_cache(options);
  return report;
}

}  // namespace jitney::cli
