// Runs a layer on the back end in panels.cpp, whose library is the one argument, and compares it with the
// CPU's.
#include <cmath>
#include <iostream>

#include "jitney/jitney.h"

namespace jt = jitney;

namespace {

jt::Tensor waves(const jt::Shape& shape) {
  jt::Tensor tensor = jt::Tensor::uninitialized(jt::f32, shape);
  for (int64_t i = 0; i < tensor.elements(); ++i) tensor.data<float>()[i] = std::sin(static_cast<float>(i));
  return tensor;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: use_panels libpanels.so");
  const auto layer = [weight = waves({40, 64}), bias = waves({40})](jt::Value x) {
    return jt::tanh(jt::linear(x, jt::Value(weight), jt::Value(bias)));
  };
  const jt::Graph graph = jt::graph(layer, {.targets = {"panels", "cpu"}, .plugins = {argv[1]}});
  const jt::Tensor x = waves({8, 64});
  for (const jt::StepProfile& step : jt::profile(graph, {x}))
    std::cout << step.target << ": " << step.kernel << '\n';

  const std::vector<float> ours = jt::run(graph, {x})[0].to_vector<float>();
  const std::vector<float> usual = jt::run(jt::graph(layer), {x})[0].to_vector<float>();
  const bool agree =
      std::ranges::equal(ours, usual, [](float a, float b) { return std::abs(a - b) < 1e-4F; });
  std::cout << (agree ? "the results agree\n" : "the results differ\n");
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
