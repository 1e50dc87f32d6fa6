// The fast inner product must be as accurate as the plain kernel, or else leave the work to it.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "jitney/profile.h"
#include "tests/support/compiled.h"
#include "tests/support/encoder.h"

namespace jitney::test {
namespace {

constexpr int64_t rows = 51;
constexpr int64_t columns = 275;

using Change = std::function<float(float value, int64_t row, int64_t column)>;

Tensor changed(Tensor matrix, const Change& change) {
  const int64_t width = matrix.shape().back();
  for (int64_t i = 0; change && i < matrix.elements(); ++i)
    matrix.data<float>()[i] = change(matrix.data<float>()[i], i / width, i % width);
  return matrix;
}

Options fast(int threads = 3) {
  return {.threads = threads, .targets = {"cpu:" + kernels::runnable_cpu_levels().back() + "+fadd+emulated"}};
}

Options plain() {
  Options options = fast();
  options.disabled_passes = {"fast_inner_product"};
  return options;
}

Tensor product(const Tensor& x, const Tensor& weight, const Options& options) {
  return run(graph([&](Value left) { return matmul(left, weight); }, options), {x})[0];
}

std::span<const float> row_of(const Tensor& matrix, int64_t row) {
  return matrix.values<float>().subspan(row * matrix.shape().back(), matrix.shape().back());
}

double norm_of(const Tensor& matrix, int64_t first, int64_t step, int64_t count) {
  double norm = 0;
  for (int64_t i = 0; i < count; ++i) norm = std::hypot(norm, matrix.values<float>()[first + i * step]);
  return norm;
}

/// The norms of the errors against f64, each in units of the norms of its row and its column.
struct Errors {
  Errors(const Tensor& result, const Tensor& x, const Tensor& weight) {
    const auto in_f64 = [](Value a, Value b) { return matmul(cast(a, f64), cast(b, f64)); };
    const Tensor exact = run(graph(in_f64), {x, weight})[0];
    const int64_t depth = x.shape()[1];
    std::vector<double> column_norms(columns);
    for (int64_t column = 0; column < columns; ++column)
      column_norms[column] = norm_of(weight, column, columns, depth);
    for (int64_t row = 0; row < rows; ++row) {
      const double row_norm = norm_of(x, row * depth, 1, depth);
      for (int64_t column = 0; column < columns; ++column) {
        const double error = (row_of(result, row)[column] - exact.values<double>()[row * columns + column]) /
                             (row_norm * column_norms[column]);
        by_row[row] = std::hypot(by_row[row], error);
        by_column[column] = std::hypot(by_column[column], error);
      }
    }
  }

  std::array<double, rows> by_row{};
  std::array<double, columns> by_column{};
};

float spread(int64_t index, float widest) {
  return std::pow(widest, static_cast<float>(index * 37 % 101) / 50 - 1);
}

struct Operands {
  const char* name;
  bool is_fast;
  Change left = {};
  Change right = {};
};

const Operands kinds[] = {
    {"normal", true},
    {"positive", true, [](float x, auto...) { return std::abs(x) + 1; },
     [](float w, auto...) { return w / 50; }},
    {"all positive", true, [](float x, auto...) { return std::abs(x); },
     [](float w, auto...) { return std::abs(w) + 1; }},
    {"rows of every size", true, [](float x, int64_t row, auto) { return x * spread(row, 1e6); }},
    {"columns of somewhat different sizes",
     true,
     {},
     [](float w, auto, int64_t column) { return w * spread(column, 2.5); }},
    {"columns of every size",
     false,
     {},
     [](float w, auto, int64_t column) { return w * spread(column, 1e3); }},
    {"outliers of 20", true, [](float x, auto, int64_t k) { return k % 100 == 7 ? x * 20 : x; }},
    {"outliers of 1,000", false, [](float x, auto, int64_t k) { return k % 200 == 7 ? 1000 + x : x; }},
    {"outliers that meet small weights", false,
     [](float x, auto, int64_t k) { return k % 70 == 7 ? 30 + x : x; },
     [](float w, int64_t k, auto) { return k % 70 == 7 ? w / 30 : w; }},
    {"scales that cancel", false, [](float x, auto, int64_t k) { return x * spread(k, 10); },
     [](float w, int64_t k, auto) { return w / spread(k, 10); }},
    {"blocks", false, [](float x, auto, int64_t k) { return k % 2 == 0 ? x * 1e6F : x; },
     [](float w, int64_t k, int64_t column) { return (k + column) % 2 == 0 ? w : 0; }},
    {"blocks of small weights", false, [](float x, auto, int64_t k) { return k % 2 == 0 ? x : 0; },
     [](float w, int64_t k, int64_t column) { return (k + column) % 2 == 0 ? w : w / 50; }},
    {"half zeros", true, [](float x, auto...) { return std::max(x, 0.F); }},
    {"zeros after the first few", false, [](float x, auto, int64_t k) { return k < 35 ? x : 0; }},
    {"pairs that add up", false, [](float x, auto, int64_t k) { return (k % 6 == 2 ? -3.F : 3.F) + x; }},
    {"whole weights", false, {}, [](float w, auto...) { return std::ceil(std::abs(w) * 3); }}};

TEST(FastInnerProduct, StaysWithinFourTimesThePlainError) {
  for (const int64_t depth : {259, 1030}) {
    for (const Operands& kind : kinds) {
      SCOPED_TRACE(testing::Message() << kind.name << ", depth " << depth);
      const Tensor x = changed(noise({rows, depth}, 1), kind.left);
      const Tensor weight = changed(noise({depth, columns}, 2), kind.right);
      const Tensor result = product(x, weight, fast());
      const Tensor reference = product(x, weight, plain());
      EXPECT_EQ(!same_bits(result, reference), kind.is_fast);
      const Errors errors(result, x, weight);
      const Errors plain_errors(reference, x, weight);
      for (int64_t row = 0; row < rows; ++row)
        ASSERT_LE(errors.by_row[row], 4 * plain_errors.by_row[row]) << row;
      EXPECT_LE(std::ranges::max(errors.by_column), 4 * std::ranges::max(plain_errors.by_column));
    }
  }
}

TEST(FastInnerProduct, ARowsBitsDependOnThatRowAlone) {
  constexpr int64_t depth = 800;
  const std::array odd{NAN, HUGE_VALF, -FLT_MAX, 1e9F};
  const Tensor weight = noise({depth, columns}, 2);
  const Tensor clean = product(noise({rows, depth}), weight, fast(1));
  const Tensor x = changed(noise({rows, depth}), [&](float value, int64_t row, int64_t k) {
    if (row % 3 != 1) return value;
    return row == 1 ? 0 : row == 4 ? value * 1e-40F : k == row ? odd.at(row % odd.size()) : value;
  });
  const Tensor reference = product(x, weight, plain());
  const Tensor expected = changed(clean.clone(), [&](float value, int64_t row, int64_t column) {
    return row % 3 == 1 ? row_of(reference, row)[column] : value;
  });
  EXPECT_TRUE(tensors_agree(product(x, weight, fast()), expected));
}

TEST(FastInnerProduct, ManyRowsAreScaledInsideTheGemm) {
  // So deep and wide that a block of rows meets several blocks of K, and several groups of panels.
  constexpr int64_t depth = 530;
  constexpr int64_t repeats = 31;
  const Tensor weight = noise({depth, 1000}, 2);
  const Tensor few = changed(noise({rows, depth}), [](float value, int64_t row, int64_t k) {
    return row % 5 == 1 && k == row ? 1e9F : value * spread(row, 1e6);
  });
  const auto repeated = [&](const Tensor& matrix) {
    return changed(noise({repeats * rows, matrix.shape().back()}),
                   [&](float, int64_t row, int64_t column) { return row_of(matrix, row % rows)[column]; });
  };
  const Tensor many = repeated(few);
  const Tensor expected = repeated(product(few, weight, fast()));
  for (const int threads : {1, 3}) {
    const Graph model = graph([&](Value left) { return matmul(left, weight); }, fast(threads));
    EXPECT_TRUE(same_bits(run(model, {many})[0], expected));
    EXPECT_THAT(profile(model, {many}, 1),
                testing::ElementsAre(testing::Field(&StepProfile::kernel, testing::HasSubstr("_fip"))));
  }
}

TEST(FastInnerProduct, OddWeightsStayInTheirColumns) {
  const Tensor x = noise({rows, 300});
  const Tensor weight = changed(noise({300, columns}, 2), [](float value, int64_t k, int64_t column) {
    return column == 200 ? 0 : k != 13 ? value : column == 3 ? NAN : column == 70 ? HUGE_VALF : value;
  });
  for (const DType dtype : {f32, f16, bf16}) {
    const Tensor stored = evaluate(graph([&](Value w) { return cast(w, dtype); }), {weight})[0];
    const auto function = [&](Value left) { return matmul(left, cast(stored, f32)); };
    const Tensor result = run(graph(function, fast()), {x})[0];
    EXPECT_TRUE(tensors_agree(result, evaluate(graph(function), {x})[0], 1e-5));
    EXPECT_FALSE(tensors_agree(result, run(graph(function, plain()), {x})[0]));
    for (int64_t row = 0; row < rows; ++row) EXPECT_EQ(row_of(result, row)[200], 0);
  }
}

TEST(FastInnerProduct, ServesEpiloguesConvolutionsAndPadding) {
  constexpr int64_t wide = 256;
  const auto expect_fast = [](const auto& function, const std::vector<Tensor>& inputs) {
    const Graph model = graph(function, fast());
    const Outputs outputs = run(model, inputs);
    EXPECT_TRUE(tensors_agree(outputs[0], evaluate(model, inputs)[0], 1e-4));
    EXPECT_TRUE(stays_in_its_buffers(graph(function, with_separate_blocks(fast(1))), inputs, outputs));
    EXPECT_THAT(profile(model, inputs, 1),
                testing::Contains(testing::Field(&StepProfile::kernel, testing::HasSubstr("_fip"))));
  };
  std::mt19937 random(1);
  // With the larger batch, the GEMM's tasks scale their own rows.
  for (const int64_t batch : {3, 40}) {
    expect_fast([](Value x) { return tanh(matmul(x, noise({wide, wide}, 2)) / 16) + x; },
                {noise({batch, 50, wide})});
    expect_fast(
        [](Value x) {
          return conv(relu(conv(x, noise({wide, 8, 1, 1}, 2))), noise({300, wide, 1, 1}, 3), {},
                      {.strides = {2, 2}});
        },
        {noise({batch, 8, 13, 11})});
    expect_fast(
        [](Value x, Value mask) {
          const Value hidden = Encoder{Encoder::adding(-FLT_MAX)}(x, mask);
          return masked_mean(
              matmul(tanh(matmul(hidden, noise({Encoder::width, wide}, 2))), noise({wide, wide}, 3)), mask);
        },
        {noise({3 * batch, 30, Encoder::width}), random_mask(3 * batch, 30, random)});
  }
}

}  // namespace
}  // namespace jitney::test
