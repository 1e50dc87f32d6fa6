// Runs a model with two operators that ONNX lacks: one as a tensor expression, and one as a host function.
#include <jitney/jitney.h>

#include <algorithm>
#include <iostream>

namespace jt = jitney;

namespace {

// It is compiled like a built-in op, and so fuses with the Relu behind it.
std::vector<jt::Value> rms_norm(const jt::CustomNode& node) {
  const jt::Value x = node.inputs.at(0).value();
  const jt::Value scale = node.inputs.at(1).value();
  const float epsilon = node.attributes.at("epsilon").values<float>()[0];
  const int64_t width = x.size(1);
  return {jt::compute({x.size(0), width}, [&](jt::Value i, jt::Value j) {
    const jt::Value squares = jt::sum_over(width, [&](jt::Value k) { return jt::square(jt::at(x, i, k)); });
    return jt::at(x, i, j) / jt::sqrt(squares / width + epsilon) * jt::at(scale, j);
  })};
}

void find_medians(std::span<const jt::Tensor> inputs, std::span<jt::Tensor> results) {
  const int64_t width = inputs[0].shape()[1];
  std::vector<float> values = inputs[0].to_vector<float>();
  for (int64_t row = 0; row < results[0].elements(); ++row) {
    const auto first = values.begin() + row * width;
    std::nth_element(first, first + width / 2, first + width);
    results[0].data<float>()[row] = first[width / 2];
  }
}

std::vector<jt::Value> median(const jt::CustomNode& node) {
  const jt::Value x = node.inputs.at(0).value();
  return jt::call_host("median", find_medians, {x}, {{jt::f32, {x.size(0)}}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: custom_operator MODEL\n";
    return 2;
  }
  jt::register_operator("example", "RmsNorm", rms_norm);
  jt::register_operator("example", "Median", median);

  const jt::Graph model = jt::load(argv[1]);
  const jt::Outputs outputs = jt::run(model, {jt::Tensor::of<float>({3, -3, 3, 3, 0, 0, 0, 8}, {2, 4})});
  std::cout << "medians:";
  for (const float value : outputs["medians"].values<float>()) std::cout << ' ' << value;
  std::cout << "; kernels: " << model.stats().row_steps + model.stats().map_steps << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
