// A C++ function as a graph: soft assignment of points to the nearest of three centres.

#include <jitney/jitney.h>

#include <cstdio>

#include "costs.h"

namespace jt = jitney;

int main(int argc, char** /*argv*/) try {
  const jt::Tensor centres = jt::Tensor::of({0.0F, 0.0F, 2.0F, 0.0F, 0.0F, 2.0F}, {3, 2});
  const jt::Graph assign = jt::graph([=](jt::Value points) {
    const jt::Value offsets = jt::unsqueeze(points, 1) - centres;
    return jt::softmax(-jt::sum(offsets * offsets, -1));
  });

  const jt::Tensor points = jt::Tensor::of({0.1F, 0.2F, 1.9F, 0.1F, 1.0F, 1.0F, 0.2F, 1.5F}, {4, 2});
  run_and_report("first call", assign, {points});
  const jt::Tensor shares = run_and_report("second call", assign, {points})[0];
  if (argc > 1) return 0;  // --costs-only

  std::printf("\n");
  for (int64_t row = 0; row < points.shape()[0]; ++row) {
    const float* point = points.data<float>() + 2 * row;
    const float* share = shares.data<float>() + 3 * row;
    std::printf("(%.1f, %.1f) belongs %.2f, %.2f and %.2f to the centres\n", point[0], point[1], share[0],
                share[1], share[2]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
