// Det is a host call: which row is the next pivot depends on the data.
#include "jit/onnx/call.h"
#include "runtime/host/recipe.h"

namespace jitney::onnx {
namespace {

using namespace jit;

void lower_det(Call& call) {
  const Value x = call.input(0);
  expect_float(call.op(), x);
  if (x.rank() < 2 || x.size(-1) != x.size(-2))
    reject(call.op(), "expected square matrices, got {}", describe(x));
  const int64_t size = x.size(-1);
  const Shape batch = sub_shape(shape_of(x), 0, x.rank() - 2);
  const auto run = runtime::follow({"determinant", {size}});
  const double cycles = static_cast<double>(shape_of(x).elements()) * static_cast<double>(size);
  call.set(cast(host_call({"determinant", run, batch.elements(), cycles}, {cast(x, f64)}, {f64, batch}),
                x.dtype()));
}

constexpr Operator rows[] = {{"Det", {1}, lower_det}};

}  // namespace

std::span<const Operator> determinant_operators() { return rows; }

}  // namespace jitney::onnx
