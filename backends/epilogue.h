#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "jitney/backend.h"

// What the back ends for libraries of products share: reading the elementwise work that follows one.
namespace jitney::backend {

/// One operation on the running value.
struct PostOp {
  /// A primitive's op, or "gelu".
  std::string_view op;
  const Node* result = nullptr;
  /// The second operand, if there is one.
  const Node* other = nullptr;
};

inline const Node* only_user(const Node* node, std::string_view op) {
  return node != nullptr && node->users.size() == 1 && node->users[0]->op == op ? node->users[0] : nullptr;
}

/// Allows for a number that a model has rounded to f32.
inline bool is_about(const Node* node, double number) {
  return node->uniform && std::abs(*node->uniform / number - 1) < 1e-6;
}

inline const Node* other_input(const Node* node, const Node* known) {
  return node->inputs[node->inputs[0] == known ? 1 : 0];
}

/// The node that is x * (erf(x / sqrt 2) + 1) * 0.5, with its factors in any order; or null.
inline const Node* gelu_of(const Node* x) {
  for (const Node* scaled : x->users) {
    const bool scales = (scaled->op == "mul" && is_about(other_input(scaled, x), 1 / std::numbers::sqrt2)) ||
                        (scaled->op == "div" && is_about(scaled->inputs[1], std::numbers::sqrt2));
    const Node* erf = scales ? only_user(scaled, "erf") : nullptr;
    const Node* sum = only_user(erf, "add");
    const Node* inner = only_user(sum, "mul");
    if (inner == nullptr || !is_about(other_input(sum, erf), 1)) continue;
    const auto are_the_rest = [&](const Node* a, const Node* b) {
      return (a == x && is_about(b, 0.5)) || (b == x && is_about(a, 0.5));
    };
    const Node* factor = other_input(inner, sum);
    if (factor->op == "mul" && are_the_rest(factor->inputs[0], factor->inputs[1])) return inner;
    const Node* outer = only_user(inner, "mul");
    if (outer != nullptr && are_the_rest(factor, other_input(outer, inner))) return outer;
  }
  return nullptr;
}

/// The operations that follow a node in a row, each with the running value as its first operand.
inline std::vector<PostOp> epilogue_of(const Node& anchor, size_t longest) {
  std::vector<PostOp> chain;
  for (const Node* value = &anchor; chain.size() < longest; value = chain.back().result) {
    if (const Node* gelu = gelu_of(value)) {
      chain.push_back({"gelu", gelu});
      continue;
    }
    if (value->users.size() != 1) break;
    const Node* user = value->users[0];
    const bool commutes = user->op == "add" || user->op == "mul" || user->op == "min" || user->op == "max";
    const Node* other = user->inputs.size() == 2 ? other_input(user, value) : nullptr;
    if (user->inputs.size() > 2 || other == value || (user->inputs[0] != value && !commutes)) break;
    chain.push_back({user->op, user, other});
  }
  return chain;
}

inline Integers all_axes(const Node& node) {
  Integers axes(node.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Whether the node's elements can differ along the axis.
inline bool varies_along(const Node& node, int64_t axis) {
  return node.shape[axis] > 1 && (node.op != "view" || node.attributes.at("strides")[axis] != 0);
}

/// Whether they differ along no other axis.
inline bool varies_only_along(const Node& node, int64_t axis) {
  return std::ranges::none_of(all_axes(node),
                              [&](int64_t other) { return other != axis && varies_along(node, other); });
}

/// Whether the node is a transposed view of matrices, which is then cheapest to read column by column.
inline bool lies_by_columns(const Node& node) {
  if (node.op != "view") return false;
  const Integers& strides = node.attributes.at("strides");
  return strides[strides.size() - 2] == 1 && strides.back() > 1;
}

}  // namespace jitney::backend
