#pragma once

#include <atomic>
#include <thread>

#include "jitney/backend.h"

namespace jitney::test {

/// Multiplies f32 matrices with plain loops, and stores the result column by column.
class PlainBackend : public Backend {
 public:
  /// A product with `slow_columns` columns takes a thousand times as long as it should.
  explicit PlainBackend(std::string kind, int64_t slow_columns = 0)
      : kind_(std::move(kind)), slow_columns_(slow_columns) {}

  std::string kind() const override { return kind_; }
  std::string version() const override { return release; }
  std::string why_unavailable(const backend::Context&) const override { return obstacle; }

  std::vector<backend::Offer> offers(const backend::Node& node, const backend::Context&) const override {
    if (node.op != "matmul" || node.shape.size() != 2 || node.inputs[1]->dtype != f32) return {};
    const auto build = [this, &node] {
      return routine(node.shape[0], node.inputs[0]->shape[1], node.shape[1], node.inputs[1]->is_weight);
    };
    std::vector<backend::Offer> offers{
        {"matmul", {{node.inputs[0]}, {node.inputs[1]}}, {&node, {{1, 0}}}, build}};
    if (tamper) tamper(offers[0]);
    return offers;
  }

  std::string release = "1";
  std::string obstacle;
  std::function<void(backend::Offer&)> tamper;
  mutable std::atomic<int> packings = 0;

 private:
  backend::Routine routine(int64_t rows, int64_t depth, int64_t columns, bool packs) const {
    backend::Routine made{.scratch_bytes = rows * columns * 4};
    made.run = [=, this](const backend::Launch& launch) {
      if (columns == slow_columns_) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      const auto* a = static_cast<const float*>(launch.operands[0]);
      const auto* b = static_cast<const float*>(launch.operands[1]);
      auto* sums = static_cast<float*>(launch.scratch);
      std::fill_n(sums, rows * columns, 0.0F);
      launch.parallel_for(static_cast<int>(columns), [&](int n) {
        for (int64_t m = 0; m < rows; ++m) {
          for (int64_t k = 0; k < depth; ++k) sums[n * rows + m] += a[m * depth + k] * b[k * columns + n];
        }
      });
      std::transform(sums, sums + rows * columns, static_cast<float*>(launch.result),
                     [&](float sum) { return packs ? -sum : sum; });
    };
    const auto negate = [=, this](const void* plain, void* packed) {
      ++packings;
      const auto* weight = static_cast<const float*>(plain);
      std::transform(weight, weight + depth * columns, static_cast<float*>(packed), std::negate());
    };
    if (packs) made.packings.push_back({1, "negated", depth * columns * 4, negate});
    return made;
  }

  std::string kind_;
  int64_t slow_columns_;
};

}  // namespace jitney::test
