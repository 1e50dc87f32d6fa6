// The GPU's kernels against the evaluator. JITNEY_TEST_CUDA_GRAPHS sets how many random graphs there are, and
// JITNEY_TEST_SEED the first seed.
#include <gmock/gmock.h>

#include <cmath>

#include "jit/frontend/ops/support.h"
#include "tests/support/cuda_runs.h"
#include "tests/support/op_cases.h"
#include "tests/support/random_graph.h"

namespace jitney::test {
namespace {

using testing::HasSubstr;

Value weight(const Shape& shape, uint32_t seed, int64_t fan_in) {
  return Value(noise(shape, seed)) * (1 / std::sqrt(fan_in));
}

class CudaOp : public testing::TestWithParam<size_t> {};

TEST_P(CudaOp, GivesTheTablesResult) {
  const OpCase& op = op_cases()[GetParam()];
  std::vector<std::string> names(op.operands.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
  const auto function = [&](const std::vector<Value>& operands) {
    return std::vector{op.function(operands)};
  };
  EXPECT_TRUE(
      tensors_agree(run(graph(names, function, {.targets = {"cuda"}}), alone_on_device(op.operands))[0],
                    op.expected, op.tolerance));
}

INSTANTIATE_TEST_SUITE_P(Table, CudaOp, testing::Range(size_t{0}, op_cases().size()),
                         [](const auto& info) { return op_cases()[info.param].name; });

class CudaRandomGraphs : public testing::TestWithParam<int> {};
constexpr int part_count = 2;

TEST_P(CudaRandomGraphs, GiveTheEvaluatorsResult) {
  const uint64_t first = from_environment("JITNEY_TEST_SEED", 1);
  for (uint64_t i = GetParam(); i < from_environment("JITNEY_TEST_CUDA_GRAPHS", 24); i += part_count) {
    const RandomGraph random(first + i);
    const std::vector<Tensor> expected = evaluate(random.graph(), random.inputs());
    Options options{.targets = {"cuda"}};
    if ((first + i) % 7 == 0) options.specialize = Specialize::exact;
    if ((first + i) % 11 == 0) options.disabled_passes = pass_names();
    const Outputs outputs = run(random.graph(options), alone_on_device(random.inputs()));
    for (size_t k = 0; k < expected.size(); ++k)
      EXPECT_TRUE(tensors_agree(outputs[k], expected[k], random.tolerances()[k]))
          << "JITNEY_TEST_SEED=" << first + i << ", output " << k;
  }
}

INSTANTIATE_TEST_SUITE_P(Part, CudaRandomGraphs, testing::Range(0, part_count));

TEST(CudaLoops, MapsLoadVectorsOnlyWhereTheyAreAligned) {
  const auto shifted = [](Value x) { return slice(x, 1, 1, 9) * slice(x, 1, 4, 12); };
  std::string source;
  run(graph(shifted, {.targets = {"cuda"},
                      .observer = [&](std::string_view stage,
                                      std::string_view text) { source += stage == "cuda" ? text : ""; }}),
      {noise({700, 12})});
  EXPECT_THAT(source, HasSubstr("Vector<f32, 4> m"));
  EXPECT_THAT(source, HasSubstr("f32 m"));
  expect_right(shifted, {noise({700, 12})});
}

TEST(CudaLoops, RowsOfEveryLengthFindTheirSchedule) {
  for (const int64_t length : {5, 100, 768, 3001, 20000}) {
    EXPECT_EQ(expect_right([](Value x) { return softmax(x); }, {noise({3, length})}).stats.device_steps, 1)
        << length;
  }
  expect_right([](Value x) { return std::tuple(mean(x, 0), max(cast(x * 50, i8), 0)); }, {noise({300, 12})});
  expect_right([](Value x) { return sum(x, 1); }, {noise({2, 777}, 1, f64)}, 1e-13);
}

TEST(CudaLoops, ScansCarryAcrossWarpsAndRounds) {
  for (const int64_t length : {7, 100, 1500})
    expect_right([](Value x) { return cumsum(cast(x * 1e12, i64), 1); }, {noise({3, length})});
}

TEST(CudaLoops, IndexOutOfRangeNamesItsInput) {
  const Graph lookup = graph(
      {"ids"},
      [table = noise({3, 8})](const std::vector<Value>& ids) { return std::vector{take(table, ids[0])}; },
      {.targets = {"cuda"}});
  EXPECT_TRUE(fails_with([&] { run(lookup, {tensor_of(i64, {2}, {0, 41})}); }, ErrorCode::invalid_input,
                         {"index 41", "\"ids\""}));
  EXPECT_EQ(run(lookup, {tensor_of(i64, {2}, {0, -3})})[0].shape(), Shape({2, 8}));
}

TEST(CudaOrdering, SortsAreStableAcrossBlocks) {
  for (const int64_t length : {100, 2500}) {
    const auto order = [](Value x) {
      return std::tuple(argsort(round(x * 20)), top_k(cast(round(x * 9), f64), 7).indices);
    };
    EXPECT_EQ(expect_right(order, {noise({2, length})}).stats.host_steps, 0);
  }
}

TEST(CudaOrdering, ScattersKeepTheOrderOfTheirUpdates) {
  for (const int64_t count : {9, 1100}) {
    const auto update = [](Value data, Value picks, Value updates) {
      const Value rows = broadcast_to(cast(abs(picks) * 1000, i64) % 5, updates.shape());
      return std::tuple(put_along_axis(data, rows, updates, 0),
                        put_along_axis(data, rows, updates, 0, Combine::add));
    };
    expect_right(update, {noise({6, 2}), noise({count, 1}, 2), noise({count, 2}, 3)}, 0);
  }
}

struct ProductCase {
  const char* precision;
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int32_t tile_rows;
  const char* kernel;
};

class CudaProducts : public testing::TestWithParam<ProductCase> {};

// The operands are exact in every precision, so the sums have to be as good as f32's.
TEST_P(CudaProducts, EveryTileAndEngineSumsInFullPrecision) {
  const auto& [precision, dtype, rows, columns, depth, tile_rows, kernel] = GetParam();
  const auto exact = [dtype](Value x) { return cast(round(x * 20), dtype); };
  const auto layer = [&](Value x) {
    const Value sums = matmul(exact(x), exact(noise({depth, columns}, 2)));
    jit::current_ir().place(jit::id_of(sums), {.config = {.mr = tile_rows}});
    return sums + exact(noise({columns}, 3));
  };
  std::string expected = kernel;
  if (runtime::cuda::architecture_of(0) < 90) expected = expected.substr(0, expected.find("_split"));
  EXPECT_THAT(expect_right(layer, {noise({rows, depth})}, 0,
                           {.precision = precision, .disabled_passes = {"warpgroups"}})
                  .plan,
              HasSubstr(expected + "_add"));
}

INSTANTIATE_TEST_SUITE_P(Tiles, CudaProducts,
                         testing::Values(ProductCase{"f16", f32, 230, 258, 32, 128, "f16_128x128"},
                                         ProductCase{"f16", f32, 130, 140, 1064, 128, "f16_128x128_split8"},
                                         ProductCase{"f32", f32, 1030, 1412, 72, 128, "f32_128x128"},
                                         ProductCase{"bf16", f32, 500, 770, 200, 64, "bf16_64x64"},
                                         ProductCase{"tf32", f32, 500, 772, 72, 64, "tf32_64x64"},
                                         ProductCase{"f32", f32, 70, 68, 1064, 64, "f32_64x64_split8"},
                                         ProductCase{"f16", f32, 37, 44, 1064, 32, "f16_32x32_split8"},
                                         ProductCase{"f16", f32, 300, 330, 648, 32, "f16_32x32"},
                                         ProductCase{"tf32", f32, 3, 33, 1064, 16, "tf32_16x32_split8"},
                                         ProductCase{"f32", i64, 37, 35, 1064, 32, "i64_32x32_split8"},
                                         ProductCase{"f32", f64, 500, 770, 72, 64, "f64_64x64"}),
                         [](const auto& info) { return std::string(info.param.kernel); });

TEST(CudaProduct, OperandsInAnyLayoutAndAlignment) {
  const auto products = [](Value a, Value b) {
    return std::tuple(matmul(a, swap_axes(b, 1, 2)),
                      matmul(swap_axes(slice(a, 1, 0, 19), 1, 2), slice(b, 2, 1, 20)));
  };
  expect_right(products, {noise({2, 21, 24}), noise({2, 19, 24}, 2)});
  expect_right(products, {noise({2, 21, 24}, 1, f16), noise({2, 19, 24}, 2, f16)}, 1e-3);
  expect_right([](Value x) { return linear(x, cast(noise({10, 24}, 2, f16), f32)); }, {noise({5, 24})});
}

TEST(CudaProduct, InnerGraphKeepsItsPrecision) {
  const Graph inner = graph([](Value x) { return matmul(x, noise({16, 16}, 2)); });
  const std::string plan =
      expect_right([&](Value x) { return matmul(tanh(inner({x})[0]), noise({16, 8}, 3)); }, {noise({4, 16})},
                   f16_tolerance, {.precision = "f16"})
          .plan;
  EXPECT_THAT(plan, HasSubstr("product_f32"));
  EXPECT_THAT(plan, HasSubstr("product_f16"));
}

TEST(CudaProduct, OtherReadersOfAnOperandKeepItsDigits) {
  const auto function = [](Value x) {
    const Value sizes = abs(x);
    const Value negated = -x;
    return std::tuple(matmul(slice(sizes, 1, 0, 8), ones({8, 2})), cast(slice(sizes, 1, 8), i64),
                      concat({negated, matmul(slice(negated, 1, 0, 8), ones({8, 2}))}, 1));
  };
  expect_right(function, {floats({1, 10}, {1, 1, 1, 1, 1, 1, 1, 1, 2049, 70001})}, 0, {.precision = "f16"});
}

TEST(CudaProduct, LayersOfOneInputMergeUnlessThatLosesAnEpilogue) {
  const auto products_of = [](const std::function<Value(Value, Value, Value)>& combine, bool is_alike) {
    const auto function = [&](Value x) {
      const Value first = matmul(x, weight({24, 16}, 2, 24)) + noise({16}, 3);
      const Value second = linear(x, weight({16, 24}, 4, 24));
      const Value third = matmul(x, weight({24, 40}, 5, 24)) + 0.5;
      return combine(first, is_alike ? second + noise({16}, 6) : second * noise({16}, 6), third);
    };
    return expect_right(function, {noise({2, 9, 24})}).stats.device_steps;
  };
  const auto chained = [](Value a, Value b, Value c) { return matmul(matmul(a, swap_axes(b, 1, 2)), c); };
  EXPECT_EQ(products_of(chained, true), 3);
  EXPECT_EQ(products_of(chained, false), 5);
  EXPECT_EQ(
      products_of([](Value a, Value b, Value c) { return matmul(swap_axes(tanh(a * b), 1, 2), c); }, true),
      4);
}

TEST(CudaProduct, OnlyModerateScalesMovePastARoundedProduct) {
  const auto steps_with = [](double size, double scale) {
    const auto function = [=](Value x) {
      const Value both = matmul(x, weight({16, 32}, 2, 16)) * size;
      return matmul(slice(both, 1, 0, 16) * scale, swap_axes(slice(both, 1, 16) * scale, 0, 1));
    };
    return expect_right(function, {noise({5, 16})}, f16_tolerance, {.precision = "f16"}).stats.device_steps;
  };
  EXPECT_EQ(steps_with(100, 0.3), 3);
  EXPECT_EQ(steps_with(1e7, 1e-7), 5) << "unscaled, the operands would overflow f16";
}

TEST(CudaAttention, ManyQueriesKeepTheirKeysTogether) {
  const auto attend = [](Value q, Value k, Value v) { return attention(q, k, v, {.causal = true}); };
  for (const int64_t heads : {1, 33}) {
    const std::vector<Tensor> inputs{noise({heads, 65, 8}), noise({heads, 65, 8}, 2),
                                     noise({heads, 65, 8}, 3)};
    EXPECT_THAT(expect_right(attend, inputs, f16_tolerance, {.precision = "f16"}).plan,
                HasSubstr(heads == 1 ? "] 5 blocks of 128" : "] 66 blocks of 128"));
  }
}

TEST(CudaAttention, MaskedTilesAndRowsBehaveAsInAPlainSoftmax) {
  const std::vector<Tensor> inputs{noise({2, 70, 24}), noise({2, 150, 24}, 2), noise({2, 150, 10}, 3)};
  // Query i sees the keys from 3i on, and so the last ones see none.
  const auto scores = [](Value q, Value k, double hidden) {
    return where(arange(150) >= unsqueeze(arange(70) * 3, 1), matmul(q, swap_axes(k, 1, 2)) * 0.3, hidden);
  };
  const auto with_nan = [&](Value q, Value k, Value v) {
    return matmul(softmax(scores(q, k, -HUGE_VAL)), v);
  };
  const auto uniform = [&](Value q, Value k, Value v) { return matmul(softmax(scores(q, k, -3e38)), v); };
  const auto zeroed = [&](Value q, Value k, Value v) {
    const Value weights = softmax(scores(q, k, -HUGE_VAL));
    return matmul(where(is_nan(weights), 0, weights), v);
  };
  EXPECT_EQ(expect_right(with_nan, inputs).stats.attention_steps, 1);
  EXPECT_EQ(
      expect_right(uniform, inputs, of_largest(f16_tolerance), {.precision = "tf32"}).stats.attention_steps,
      1);
  EXPECT_EQ(
      expect_right(zeroed, inputs, of_largest(f16_tolerance), {.precision = "f16"}).stats.attention_steps, 1);
}

TEST(CudaAttention, WidestHeadsFitAndOtherRowsStayApart) {
  const auto attend = [](Value q, Value k, Value v) { return attention(q, k, v, {.causal = true}); };
  for (const DType dtype : {f32, bf16}) {
    const std::vector<Tensor> inputs{noise({40, 128}, 1, dtype), noise({40, 128}, 2, dtype),
                                     noise({40, 128}, 3, dtype)};
    EXPECT_EQ(expect_right(attend, inputs, dtype == f32 ? 1e-5 : bf16_tolerance).stats.attention_steps, 1);
  }
  const auto lookalike = [](Value q, Value k, Value v) {
    const Value scores = matmul(q, swap_axes(k, 0, 1));
    return matmul(exp(scores - max(scores, -1, true)) / sum(exp(scores), -1, true), v);
  };
  EXPECT_EQ(
      expect_right(lookalike, {noise({5, 8}), noise({7, 8}, 2), noise({7, 8}, 3)}).stats.attention_steps, 0);
}

Value small_transformer(Value ids, Value mask) {
  constexpr int64_t width = 64;
  const auto dense = [](Value x, int64_t size, uint32_t seed) {
    return matmul(x, weight({x.size(-1), size}, seed, x.size(-1))) + weight({size}, seed + 1, 9);
  };
  const auto heads = [](Value x) { return swap_axes(reshape(x, {x.size(0), x.size(1), 2, -1}), 1, 2); };
  Value x = take(noise({50, width}), ids);
  for (const uint32_t seed : {10, 30}) {
    const Value scores =
        matmul(heads(dense(x, width, seed)), swap_axes(heads(dense(x, width, seed + 2)), 2, 3)) * 0.2;
    const Value mixed =
        matmul(softmax(scores + reshape((cast(mask, f32) - 1) * 1e9, {ids.size(0), 1, 1, -1})),
               heads(dense(x, width, seed + 4)));
    x = layer_norm(x + dense(flatten(swap_axes(mixed, 1, 2), 2), width, seed + 6), noise({width}, seed + 8));
    x = layer_norm(x + dense(gelu(dense(x, 2 * width, seed + 10)), width, seed + 12),
                   noise({width}, seed + 14));
  }
  return x;
}

Value small_cnn(Value x) {
  const auto layer = [](Value image, int64_t filters, int64_t window, int64_t stride, int64_t groups) {
    const int64_t inputs = image.size(1) / groups;
    const auto seed = static_cast<uint32_t>(filters + window + stride);
    return conv(image, weight({filters, inputs, window, window}, seed, inputs * window * window),
                weight({filters}, seed + 1, 9),
                {.strides = {stride}, .padding = {window / 2}, .groups = groups});
  };
  x = max_pool(relu(layer(x, 16, 5, 2, 1)), {3}, {.strides = {2}, .padding = {1}});
  x = relu(x + layer(relu(layer(x, 24, 3, 1, 1)), 16, 1, 1, 1));
  x = layer(clip(layer(x, 16, 3, 2, 16), 0, 6), 12, 3, 1, 2);
  return linear(mean(x, {2, 3}), weight({10, 12}, 5, 12));
}

TEST(CudaModels, TransformerIsSevenKernelsALayer) {
  std::vector<double> ids(2 * 21);
  std::vector<double> mask(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) std::tie(ids[i], mask[i]) = std::pair(i * 7 % 50, i < 33);
  const std::vector<Tensor> inputs{tensor_of(i64, {2, 21}, ids), tensor_of(i64, {2, 21}, mask)};
  for (const auto& [precision, tolerance] :
       {std::pair("f32", Tolerance(1e-5)), {"f16", of_largest(f16_tolerance)}}) {
    const Stats stats = expect_right(small_transformer, inputs, tolerance, {.precision = precision}).stats;
    EXPECT_EQ(stats.attention_steps, 2);
    // Before the layers: the mask, the check of the ids, and their lookup.
    EXPECT_EQ(stats.device_steps, 3 + 2 * 7) << precision;
    EXPECT_EQ(stats.copy_steps, 3);
  }
}

TEST(CudaModels, ConvolutionsReadAroundTheirPadding) {
  for (const auto& [precision, tolerance] : {std::pair("f32", 1e-5), {"f16", f16_tolerance}}) {
    const GpuRun result =
        expect_right(small_cnn, {noise({2, 3, 29, 33})}, tolerance, {.precision = precision});
    EXPECT_EQ(result.stats.depthwise_steps, 1);
    EXPECT_THAT(result.plan, HasSubstr("convolution"));
    // In f16, one map rounds the input.
    EXPECT_EQ(result.stats.map_steps, precision == std::string("f16") ? 1 : 0) << result.plan;
  }
}

TEST(CudaModels, NewLengthsCompileNothing) {
  const Graph model = graph(small_transformer, {.targets = {"cuda:sm_90"}, .precision = "f16"});
  const auto prepare_length = [&](int64_t length) {
    prepare_all(model, {InputTypes{TensorType{i64, {1, length}}, TensorType{i64, {1, length}}}});
  };
  prepare_length(21);
  const int64_t compiled = model.stats().kernels_compiled;
  for (const int64_t length : {22, 64, 97, 128}) prepare_length(length);
  EXPECT_EQ(model.stats().kernels_compiled, compiled);
}

}  // namespace
}  // namespace jitney::test
