// Hopper's GEMM kernel against the evaluator.
#include <gmock/gmock.h>

#include "jit/frontend/ops/support.h"
#include "jit/targets/cuda/tiles.h"
#include "jit/targets/cuda/weight_tiles.h"
#include "runtime/cuda/device.h"
#include "tests/support/cuda_runs.h"

namespace jitney::test {
namespace {

using testing::HasSubstr;

class CudaWarpgroups : public testing::Test {
 protected:
  void SetUp() override {
    if (runtime::cuda::architecture_of(0) != kernels::cuda::architecture_with_warpgroups)
      GTEST_SKIP() << "needs sm_90";
  }
};

/// Small integers, whose products and sums are exact in every precision.
Value exact(Value x) { return round(x * 20); }

struct Layer {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  DType result = f32;
  const char* precision = "f16";
};

/// Checks a layer with a bias and a residual, and gives its plan.
std::string expect_exact(const Layer& layer, const jit::GemmConfig& tile) {
  const auto function = [&](Value x, Value residual) {
    const Value sums = matmul(exact(x), exact(noise({layer.depth, layer.columns}, 2)));
    jit::current_ir().place(jit::id_of(sums), {.config = tile});
    return cast(sums + exact(noise({layer.columns}, 3)) + cast(residual, f32), layer.result);
  };
  return expect_right(function,
                      {noise({layer.rows, layer.depth}), noise({layer.rows, layer.columns}, 4, layer.result)},
                      0, {.precision = layer.precision})
      .plan;
}

class CudaWarpgroupTiles : public CudaWarpgroups, public testing::WithParamInterface<jit::GemmConfig> {
 protected:
  static std::string name() { return fmt::format("wgmma_{}x{}", GetParam().mr, GetParam().nr); }
};

// Every size ends inside a tile. The widths give vectors of eight, of four and of one.
TEST_P(CudaWarpgroupTiles, FinishInRegistersOrInSharedMemory) {
  for (const Layer& layer : {Layer{131, 200, 40, f16}, {70, 140, 56, f32, "bf16"}, {3, 37, 8}})
    EXPECT_THAT(expect_exact(layer, GetParam()), HasSubstr(name() + "_add"));
}

// The small tiles split K here, and each block still goes round its stages.
TEST_P(CudaWarpgroupTiles, GoThroughADeepMatMul) {
  for (const Layer& layer : {Layer{37, 40, 4616, f16}, {130, 35, 2056}})
    EXPECT_THAT(expect_exact(layer, GetParam()),
                HasSubstr(name() + (GetParam().mr * GetParam().nr <= 64 * 64 ? "_split" : "")));
}

INSTANTIATE_TEST_SUITE_P(Each, CudaWarpgroupTiles, testing::ValuesIn(jit::cuda::tile_configs(true)),
                         [](const auto& info) { return fmt::format("{}x{}", info.param.mr, info.param.nr); });

TEST_F(CudaWarpgroups, ReadTheLeftOperandInAnyLayout) {
  const auto layers = [](Value x) {
    return std::tuple(linear(transpose(x), cast(exact(noise({44, 24}, 2)), f16)),
                      matmul(slice(x, 1, 1, 73), cast(exact(noise({72, 16}, 3)), f16)));
  };
  const std::string plan = expect_right(layers, {noise({24, 75}, 1, f16)}, of_largest(1e-3)).plan;
  EXPECT_THAT(plan, testing::ContainsRegex("wgmma.*wgmma"));
}

TEST_F(CudaWarpgroups, ConvolveAroundThePadding) {
  const auto layer = [](Value x) {
    return conv(exact(x), exact(noise({40, 24, 3, 3}, 2)), {}, {.strides = {2, 1}, .padding = {1}});
  };
  EXPECT_THAT(expect_right(layer, {noise({2, 24, 11, 9})}, 0, {.precision = "f16"}).plan,
              HasSubstr("convolution_f16_wgmma"));
}

TEST_F(CudaWarpgroups, ShareOnePackedWeightBetweenSizes) {
  const Tensor weight = noise({512, 512}, 2, f16);
  const Graph layer = graph([&](Value x) { return matmul(x, weight); }, {.targets = {"cuda:sm_90"}});
  const auto bytes_after = [&](int64_t rows) {
    prepare_all(layer, {InputTypes{TensorType{f16, {rows, 512}}}});
    return process_stats().weight_bytes;
  };
  const int64_t first = bytes_after(1);
  EXPECT_EQ(bytes_after(5000), first);
  EXPECT_EQ(layer.stats().kernels_compiled, 2);
}

TEST(CudaWeightTiles, GiveTheOriginalBack) {
  for (const int lanes : {1, 4, 8}) {
    const Tensor original = noise({72, 40}, lanes, f16);
    const std::shared_ptr<jit::Weight> weight = jit::Weight::copy_of(original);
    const jit::PanelLayout layout{.depth = {{72}, {40}}, .columns = {{40}, {1}}, .reversible = true};
    EXPECT_EQ(jit::cuda::pack_weight_tiles(*weight, layout, lanes, 1).shape(), Shape({2, 64, 64}));
    EXPECT_TRUE(same_bits(weight->peek(), original));
  }
}

}  // namespace
}  // namespace jitney::test
