// The IR before and after each pass that prepares operands for the GPU's kernels.
#include "tests/support/rewrites.h"

#include "jit/driver/machines.h"
#include "jit/targets/passes/passes.h"
#include "runtime/call/graph_state.h"
#include "tests/support/cuda_runs.h"

namespace jitney::test {
namespace {

TEST(CudaPasses, ScaleProductsMovesAFactorBehindTheMatMul) {
  expect_rewrite({.pass = "scale_products",
                  .make = traced([](Value a, Value b) { return matmul(a * 0.25, b); }),
                  .inputs = {noise({2, 8}, 1), noise({8, 4}, 2)},
                  .before = R"(
%0: f32[2,8] = input 0
%1: f32[] = constant {0.25}
%2: f32[2,8] = view %1 strides=[0,0] offset=0
%3: f32[2,8] = mul %0 %2
%4: f32[8,4] = input 1
%5: f32[2,4] = matmul %3 %4
return %5)",
                  .after = R"(
%0: f32[2,8] = input 0
%1: f32[8,4] = input 1
%2: f32[2,4] = matmul %0 %1
%3: f32[] = constant {0.25}
%4: f32[2,4] = view %3 strides=[0,0] offset=0
%5: f32[2,4] = mul %2 %4
return %5)",
                  .options = {.targets = {"cuda"}, .precision = "f16"},
                  .tolerance = f16_tolerance});
}

TEST(CudaPasses, AssignTargetsPlacesAllButInputs) {
  const Graph doubled = graph([](Value x) { return x + x; }, {.targets = {"cuda"}});
  jit::Traced traced = trace_at(doubled, {noise({4})});
  const runtime::Settings& settings = doubled.state()->settings();
  jit::assign_targets(traced.ir, {settings, jit::local_machines(settings)});
  const jit::Node& sum = traced.ir[traced.ir.outputs[0]];
  EXPECT_TRUE(sum.on_device());
  EXPECT_FALSE(traced.ir[sum.inputs[0]].on_device());
}

TEST(CudaPasses, NarrowProductsRoundsBothOperands) {
  expect_rewrite({.pass = "narrow_products",
                  .make = traced([](Value a, Value b) { return matmul(a, b); }),
                  .inputs = {noise({2, 8}, 1), noise({8, 4}, 2)},
                  .before = R"(
%0: f32[2,8] = input 0
%1: f32[8,4] = input 1
%2: f32[2,4] = matmul %0 %1
return %2)",
                  .after = R"(
%0: f32[2,8] = input 0
%1: f16[2,8] = cast %0
%2: f32[8,4] = input 1
%3: f16[8,4] = cast %2
%4: f32[2,4] = matmul %1 %3
return %4)",
                  .options = {.targets = {"cuda"}, .precision = "f16"},
                  .tolerance = f16_tolerance});
}

TEST(CudaPasses, MergeProductsJoinsTheWeightsOfOneOperand) {
  const Tensor first = noise({8, 4}, 2);
  const Tensor second = noise({8, 4}, 3);
  const auto scores = [=](Value x) {
    const Value queries = matmul(x, first);
    const Value keys = matmul(x, second);
    return matmul(queries, transpose(keys));
  };
  expect_rewrite({.pass = "merge_products",
                  .make = traced(scores),
                  .inputs = {noise({2, 8})},
                  .before = R"(
%0: f32[2,8] = input 0
%1: f32[8,4] = constant
%2: f32[2,4] = matmul %0 %1
%3: f32[8,4] = constant
%4: f32[2,4] = matmul %0 %3
%5: f32[4,2] = view %4 strides=[1,4] offset=0
%6: f32[2,2] = matmul %2 %5
return %6)",
                  .after = R"(
%0: f32[2,8] = input 0
%1: f32[8,4] = constant
%2: f32[8,4] = constant
%3: f32[8,8] = concat %1 %2 axis=1
%4: f32[2,8] = matmul %0 %3
%5: f32[2,4] = view %4 strides=[8,1] offset=0
%6: f32[4,2] = view %4 strides=[1,8] offset=4
%7: f32[2,2] = matmul %5 %6
return %7)",
                  .options = {.targets = {"cuda"}}});
}

}  // namespace
}  // namespace jitney::test
