// Det is a host call: which row is the next pivot depends on the data.
#include <algorithm>
#include <cmath>

#include "jit/onnx/call.h"

namespace jitney::onnx {
namespace {

using namespace jit;

/// Gaussian elimination with partial pivoting, in place.
double determinant(std::vector<double>& matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix.data() + index * size; };
  double product = 1;
  for (int64_t column = 0; column < size; ++column) {
    int64_t pivot = column;
    for (int64_t below = column + 1; below < size; ++below) {
      if (!(std::fabs(row(below)[column]) <= std::fabs(row(pivot)[column]))) pivot = below;
    }
    if (pivot != column) {
      std::swap_ranges(row(pivot), row(pivot + 1), row(column));
      product = -product;
    }
    product *= row(column)[column];
    if (row(column)[column] == 0) continue;
    for (int64_t below = column + 1; below < size; ++below) {
      const double factor = row(below)[column] / row(column)[column];
      for (int64_t right = column + 1; right < size; ++right)
        row(below)[right] -= factor * row(column)[right];
    }
  }
  return product;
}

void lower_det(Call& call) {
  const Value x = call.input(0);
  expect_float(call.op(), x);
  if (x.rank() < 2 || x.size(-1) != x.size(-2))
    reject(call.op(), "expected square matrices, got {}", describe(x));
  const int64_t size = x.size(-1);
  const Shape batch = sub_shape(shape_of(x), 0, x.rank() - 2);
  const auto run = [size](const runtime::HostLaunch& launch) {
    std::vector<double> matrix(size * size);
    for (int64_t task = launch.begin; task < launch.end; ++task) {
      std::copy_n(launch.input<double>(0) + task * size * size, matrix.size(), matrix.begin());
      launch.result<double>()[task] = determinant(matrix, size);
    }
  };
  const double cycles = static_cast<double>(shape_of(x).elements()) * static_cast<double>(size);
  call.set(cast(host_call({"determinant", run, batch.elements(), cycles}, {cast(x, f64)}, {f64, batch}),
                x.dtype()));
}

constexpr Operator rows[] = {{"Det", {1}, lower_det}};

}  // namespace

std::span<const Operator> determinant_operators() { return rows; }

}  // namespace jitney::onnx
