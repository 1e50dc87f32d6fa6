// A back end, as a plug-in. It takes f32 products with a weight, and the bias behind one. docs/backends.md
// walks through it.
#include <algorithm>
#include <array>
#include <numeric>

#include "jitney/backend.h"

namespace {

using namespace jitney::backend;

constexpr int64_t panel_width = 16;

struct Product {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  bool has_bias = false;

  int64_t panels() const { return (columns + panel_width - 1) / panel_width; }

  /// weight[depth][column] becomes packed[panel][depth][column in the panel].
  void pack(const float* weight, float* packed) const {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t n = 0; n < columns; ++n)
        packed[(n / panel_width * depth + k) * panel_width + n % panel_width] = weight[k * columns + n];
    }
  }

  void multiply(const Launch& launch, int64_t panel) const {
    const auto* x = static_cast<const float*>(launch.operands[0]);
    const auto* weight = static_cast<const float*>(launch.operands[1]) + panel * depth * panel_width;
    const int64_t first = panel * panel_width;
    const int64_t width = std::min(panel_width, columns - first);
    for (int64_t row = 0; row < rows; ++row) {
      std::array<float, panel_width> sums{};
      if (has_bias) std::copy_n(static_cast<const float*>(launch.operands[2]) + first, width, sums.begin());
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t n = 0; n < panel_width; ++n) sums[n] += x[row * depth + k] * weight[k * panel_width + n];
      }
      std::copy_n(sums.begin(), width, static_cast<float*>(launch.result) + row * columns + first);
    }
  }
};

// How to build a subgraph, and how to run it. The routine holds sizes, and no node.
Routine build(const Product& product) {
  const auto run = [product](const Launch& launch) {
    launch.parallel_for(static_cast<int>(product.panels()),
                        [&](int panel) { product.multiply(launch, panel); });
  };
  const auto pack = [product](const void* plain, void* packed) {
    product.pack(static_cast<const float*>(plain), static_cast<float*>(packed));
  };
  const int64_t bytes = product.panels() * product.depth * panel_width * int64_t{sizeof(float)};
  return {.run = run, .packings = {{.operand = 1, .format = "panels of 16", .bytes = bytes, .pack = pack}}};
}

/// Broadcasting is a view, with a stride of 0 along each axis that it repeats.
bool is_one_row_repeated(const Node& node) {
  if (node.op != "view") return false;
  const Integers& strides = node.attributes.at("strides");
  return std::all_of(strides.begin(), strides.end() - 1, [](int64_t stride) { return stride == 0; });
}

class Panels final : public jitney::Backend {
 public:
  std::string kind() const override { return "panels"; }

  // Which subgraphs it takes: the product with its bias if it can, and otherwise the product alone.
  std::vector<Offer> offers(const Node& node, const Context&) const override {
    if (node.op != "matmul") return {};
    const Node* x = node.inputs[0];
    const Node* weight = node.inputs[1];
    if (!weight->is_weight || weight->shape.size() != 2 || x->dtype != jitney::f32 ||
        weight->dtype != jitney::f32)
      return {};
    Product product{.rows = std::reduce(x->shape.begin(), x->shape.end() - 1, int64_t{1}, std::multiplies()),
                    .depth = weight->shape[0],
                    .columns = weight->shape[1]};
    const Offer alone{"matmul", {{x}, {weight}}, {&node}, [product] { return build(product); }};

    const Node* sum = node.users.size() == 1 && node.users[0]->op == "add" ? node.users[0] : nullptr;
    const Node* bias = sum == nullptr ? nullptr : sum->inputs[sum->inputs[0] == &node ? 1 : 0];
    if (bias == nullptr || !is_one_row_repeated(*bias)) return {alone};
    product.has_bias = true;
    const Operand one_row{bias, Integers{std::ssize(bias->shape) - 1}};
    return {{"matmul_add", {{x}, {weight}, one_row}, {sum}, [product] { return build(product); }}, alone};
  }
};

}  // namespace

JITNEY_PLUGIN(Panels)
