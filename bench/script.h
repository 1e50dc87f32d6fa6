#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "jitney/graph.h"

// A list of calls in which outputs feed later inputs, as harness/shipped/script.py writes it.
namespace jitney::bench {

struct ScriptCall {
  struct Kept {
    size_t output;
    size_t slot;
  };

  Graph graph;
  /// The slot of each of the graph's inputs, by position.
  std::vector<size_t> inputs;
  std::vector<Kept> kept;
  /// The slot for the position of the largest number in the last row of the first output.
  std::optional<size_t> greedy;
};

struct Script {
  /// What the slots hold at the start.
  std::vector<Tensor> values;
  std::vector<ScriptCall> calls;
  double load_seconds = 0;
};

Script read_script(const std::filesystem::path& path, const Options& options);

Inputs inputs_of(const ScriptCall& call, const std::vector<Tensor>& slots);
/// Makes every call, and gives what the slots hold at the end.
std::vector<Tensor> play(const Script& script);
/// Plays, and writes each output to CALL-OUTPUT.npy. A sequence of maps becomes the matrix of their values.
void record(const Script& script, const std::filesystem::path& folder, bool first_output_only);

}  // namespace jitney::bench
