#pragma once

#include <jitney/jitney.h>

#include <chrono>
#include <cinttypes>
#include <cstdio>

inline double milliseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Runs a graph, and prints what the call cost.
inline jitney::Outputs run_and_report(const char* label, const jitney::Graph& graph,
                                      const jitney::Inputs& inputs) {
  const jitney::Stats before = graph.stats();
  const auto start = std::chrono::steady_clock::now();
  jitney::Outputs outputs = jitney::run(graph, inputs);
  const double milliseconds = milliseconds_since(start);
  const jitney::Stats after = graph.stats();
  std::printf("%-12s %8.2f ms: %" PRId64 " plans traced, %" PRId64 " plan hits, %" PRId64
              " kernels compiled, %" PRId64 " disk hits\n",
              label, milliseconds, after.plans_built - before.plans_built, after.plan_hits - before.plan_hits,
              after.kernels_compiled - before.kernels_compiled, after.disk_hits - before.disk_hits);
  return outputs;
}
