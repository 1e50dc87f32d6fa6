#pragma once

#include "tests/support/compiled.h"
#include "tests/support/onnx_writer.h"

namespace jitney::test {

/// x[rows, 16] through products of 24, 40 and 8 columns, each followed by tanh. The nodes are make_p0,
/// make_t0, make_p1, ...
inline Graph three_layers(const Options& options = {}) {
  OnnxWriter model;
  model.input("x", f32, {-1, 16}).output("t2");
  const int64_t widths[] = {16, 24, 40, 8};
  for (int layer = 0; layer < 3; ++layer) {
    const std::string number = std::to_string(layer);
    model.initializer("w" + number, noise({widths[layer], widths[layer + 1]}, layer + 1))
        .node("MatMul", {layer == 0 ? "x" : "t" + std::to_string(layer - 1), "w" + number}, "p" + number)
        .node("Tanh", {"p" + number}, "t" + number);
  }
  const std::string bytes = model.bytes();
  return load(std::as_bytes(std::span(bytes)), options);
}

/// Checks the result of `three_layers`, and gives the target that each product ran on.
inline std::vector<std::string> targets_of_products(const Graph& graph, int64_t rows = 5) {
  const Tensor x = noise({rows, 16});
  EXPECT_TRUE(tensors_agree(run(graph, {x})[0], evaluate(three_layers(), {x})[0], 1e-4));
  std::vector<std::string> targets;
  for (const StepProfile& step : profile(graph, {x}, 1)) {
    for (const std::string& source : step.sources) {
      if (source.starts_with("make_p")) targets.push_back(step.target);
    }
  }
  return targets;
}

/// Collects the messages of one topic.
inline decltype(Options::log) collect(std::string_view wanted, std::string& messages) {
  return [wanted, &messages](std::string_view topic, std::string_view message) {
    if (topic == wanted) (messages += message) += '\n';
  };
}

}  // namespace jitney::test
