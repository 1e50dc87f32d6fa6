// Masked keys and padded rows on the GPU, where only large batches skip them.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "tests/support/cuda_kernels.h"
#include "tests/support/cuda_runs.h"
#include "tests/support/encoder.h"

namespace jitney::test {
namespace {

constexpr int64_t batch = 60;
constexpr int64_t length = 70;

Value pooled(Value x, Value mask) {
  return masked_mean(Encoder{.masking = Encoder::adding(-FLT_MAX), .layers = 1}(x, mask), mask);
}

TEST(CudaPadding, SkippingChangesNoBitAndReadsNoPadding) {
  std::mt19937 random(3);
  const Tensor mask = random_mask(batch, length, random);
  const Tensor x = noise({batch, length, Encoder::width});
  // An empty row and the holes in a mask are computed.
  Tensor poisoned = x.clone();
  for (int64_t row = 0; row < batch; ++row) {
    const std::span<const float> flags = mask.values<float>().subspan(row * length, length);
    const int64_t last = row * length + (flags.front() == 0 ? 0 : length - 1);
    if (std::ranges::count(flags, 1.F) > 0 && mask.values<float>()[last] == 0)
      poisoned.data<float>()[last * Encoder::width] = NAN;
  }
  const Tensor expected = evaluate(graph(pooled), {x, mask})[0];
  for (const auto& [precision, tolerance] : {std::pair("f32", Tolerance(1e-3)), {"f16", of_largest(2e-2)}}) {
    Options options{.targets = {"cuda"}, .precision = precision};
    const Tensor result = run(graph(pooled, options), alone_on_device({poisoned, mask}))[0];
    EXPECT_TRUE(tensors_agree(result, expected, tolerance)) << precision;
    if (tolerance.is_of_largest) continue;
    options.disabled_passes = {"skip_keys"};
    EXPECT_TRUE(tensors_agree(result, run(graph(pooled, options), {x, mask})[0]));
  }
}

/// Checks a batch with every kind of padding, and that no step is on the host.
void expect_skipping_on_the_gpu(const std::function<Value(Value x, Value mask)>& function) {
  std::mt19937 random(5);
  const GpuRun result =
      expect_right([&](Value x, Value mask) { return function(x, mask); },
                   {noise({batch, length, Encoder::width}), random_mask(batch, length, random)}, 1e-3);
  EXPECT_THAT(result.plan, testing::HasSubstr("cuda_live_tokens"));
  EXPECT_EQ(result.stats.host_steps, 0);
  EXPECT_EQ(result.stats.copy_steps, 3) << "those of the inputs and the output";
}

TEST(CudaPadding, TokensAreListedByPositionToo) {
  expect_skipping_on_the_gpu([](Value x, Value mask) {
    const Encoder encoder{.masking = Encoder::adding(-FLT_MAX), .layers = 1, .has_positions_first = true};
    return masked_mean(encoder(x, mask), mask);
  });
}

TEST(CudaPadding, OneTokenMakesLiveAllThatItAttendsTo) {
  const Encoder::Masking in_a_window = [](Value scores, Value mask) {
    const Value is_near = abs(arange(length) - unsqueeze(arange(length), 1)) < 4;
    return where(is_near, Encoder::adding(-FLT_MAX)(scores, mask), -HUGE_VAL);
  };
  for (const Encoder::Masking& masking : {Encoder::adding(-FLT_MAX), in_a_window}) {
    expect_skipping_on_the_gpu([&](Value x, Value mask) {
      return slice(Encoder{.masking = masking, .layers = 3}(x, mask), 1, 0, 1);
    });
  }
}

TEST(CudaPadding, ASmallBatchSkipsNothing) {
  std::mt19937 random(3);
  const GpuRun result =
      expect_right(pooled, {noise({3, 20, Encoder::width}), random_mask(3, 20, random)}, 1e-3);
  EXPECT_THAT(result.plan, testing::Not(testing::HasSubstr("live_tokens")));
}

TEST(CudaPadding, CausalAttentionReadsNoLaterBlockOfKeys) {
  const Shape shape{64, 128, 8};
  const auto attend = [](Value q, Value k, Value v) { return attention(q, k, v, {.causal = true}); };
  const std::vector<Tensor> inputs{noise(shape, 1), noise(shape, 2), noise(shape, 3)};
  Tensor values = inputs[2].clone();
  values.data<float>()[127 * 8] = NAN;
  const Tensor result =
      run(graph(attend, {.targets = {"cuda"}}), alone_on_device({inputs[0], inputs[1], values}))[0];
  Tensor expected = evaluate(graph(attend), inputs)[0];
  // The queries that share a block with the last one multiply its value by zero.
  for (int64_t query = 64; query < 128; ++query) expected.data<float>()[query * 8] = NAN;
  EXPECT_TRUE(tensors_agree(result, expected, 1e-5));
}

}  // namespace
}  // namespace jitney::test
