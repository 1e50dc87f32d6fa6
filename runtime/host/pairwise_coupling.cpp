#include "runtime/host/pairwise_coupling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace jitney::runtime {

// Minimizes p'Qp among the p that sum to 1. There, every element of Qp equals p'Qp.
void couple_pairs(std::span<const float> duels, std::span<float> probabilities) {
  constexpr int most_sweeps = 100;
  const size_t classes = probabilities.size();
  const double tolerance = 0.005 / classes;

  std::vector<double> q(classes * classes);
  auto duel = duels.begin();
  for (size_t i = 0; i < classes; ++i) {
    for (size_t j = i + 1; j < classes; ++j) {
      const double wins = *duel++;
      q[i * classes + i] += (1 - wins) * (1 - wins);
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = q[j * classes + i] = -wins * (1 - wins);
    }
  }

  std::vector<double> p(classes, 1.0 / classes);
  std::vector<double> slopes(classes);
  for (size_t i = 0; i < classes; ++i)
    slopes[i] = std::inner_product(p.begin(), p.end(), &q[i * classes], 0.0);
  const auto objective = [&] { return std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0); };
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    const double level = objective();
    if (std::ranges::all_of(slopes, [&](double slope) { return std::abs(slope - level) < tolerance; })) break;
    for (size_t i = 0; i < classes; ++i) {
      const double step = (objective() - slopes[i]) / q[i * classes + i];
      p[i] += step;
      for (size_t j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        slopes[j] = (slopes[j] + step * q[i * classes + j]) / (1 + step);
      }
    }
  }
  std::ranges::copy(p, probabilities.begin());
}

}  // namespace jitney::runtime
