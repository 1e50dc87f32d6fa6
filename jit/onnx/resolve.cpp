#include "jit/onnx/resolve.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "jit/onnx/operators.h"
#include "runtime/fail.h"

namespace jitney::onnx {
namespace {

using proto::AttributeType;

bool is_constant(const proto::Node& node) { return node.op_type == "Constant" && node.domain.empty(); }

std::string name_of(const proto::Node& node) {
  if (!node.name.empty()) return std::string(node.name);
  return fmt::format("{} -> {}", node.op_type, node.outputs.empty() ? "" : node.outputs[0]);
}

template <class... Args>
[[noreturn]] void refuse(const proto::Node& node, fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::invalid_model, "{}: {} (node \"{}\")", node.op_type,
       fmt::format(format, std::forward<Args>(args)...), name_of(node));
}

/// Reports, all at once, the operators and types that Jitney lacks.
void check_support(const proto::Model& parsed) {
  std::map<std::string, std::string> operators;  // each with its first use
  std::map<std::string, std::string> types;
  const auto note_type = [&](int64_t element_type, std::string_view name) {
    if (element_type == 0 || proto::to_dtype(element_type)) return;
    types.try_emplace(proto::element_type_name(element_type), fmt::format("\"{}\"", name));
  };
  for (const proto::Node& node : parsed.nodes) {
    if (node.domain.empty() && (is_constant(node) || find_operator(node.op_type))) continue;
    operators.try_emplace(fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type),
                          fmt::format("node \"{}\"", name_of(node)));
  }
  for (const proto::Tensor& tensor : parsed.initializers) note_type(tensor.element_type, tensor.name);
  for (const auto* values : {&parsed.inputs, &parsed.outputs}) {
    for (const proto::ValueInfo& value : *values) {
      note_type(value.element_type, value.name);
      if (!value.container.empty())
        types.try_emplace(std::string(value.container), fmt::format("\"{}\"", value.name));
    }
  }
  if (parsed.has_sparse_initializers) types.try_emplace("sparse tensor", "an initializer");

  std::string message;
  const auto list = [&](std::string_view heading, const std::map<std::string, std::string>& items) {
    std::string separator = fmt::format("{}unsupported {}: ", message.empty() ? "" : "; ", heading);
    for (const auto& [item, use] : items)
      message += fmt::format("{}{} ({})", std::exchange(separator, ", "), item, use);
  };
  list("operators", operators);
  list("types", types);
  if (!message.empty()) fail(ErrorCode::unsupported, "{}", message);
}

int64_t checked_opset(const proto::Model& parsed) {
  if (!parsed.opset && parsed.has_other_opsets) return newest_opset;
  if (parsed.opset.value_or(0) < 1) {
    fail(ErrorCode::invalid_model, "it declares no opset; the file may be truncated");
  }
  if (*parsed.opset > newest_opset) {
    fail(ErrorCode::unsupported, "opset {} is newer than {}, the newest that Jitney knows", *parsed.opset,
         newest_opset);
  }
  return *parsed.opset;
}

class Resolver {
 public:
  Resolver(const proto::Model& parsed, WeightReader& weights) : parsed_(parsed), weights_(weights) {}

  Model run() && {
    model_.opset = checked_opset(parsed_);
    check_support(parsed_);
    add_constants();
    add_inputs();
    add_nodes();
    add_outputs();
    return std::move(model_);
  }

 private:
  Slot define(std::string_view name, const proto::Node* producer) {
    if (!slots_.try_emplace(name, model_.slot_count).second) {
      if (producer) refuse(*producer, "its output \"{}\" is already defined", name);
      fail(ErrorCode::invalid_model, "\"{}\" is defined twice", name);
    }
    producers_.push_back(producer);
    return model_.slot_count++;
  }

  void add_weight(const proto::Tensor& tensor, std::string_view name, std::shared_ptr<jit::Weight>& weight) {
    try {
      weights_.add(tensor, weight);
    } catch (const Error& error) {
      fail(error.code() == ErrorCode::invalid_input ? ErrorCode::invalid_model : error.code(),
           "tensor \"{}\": {}", name, error.what());
    }
  }

  void add_constant_node(const proto::Node& node, std::shared_ptr<jit::Weight>& weight) {
    if (node.attributes.size() != 1 || node.outputs.size() != 1)
      refuse(node, "expected one attribute and one output");
    define(node.outputs[0], &node);
    const proto::Attribute& value = node.attributes[0];
    const bool is_list = value.type == AttributeType::integers || value.type == AttributeType::numbers;
    const auto shape = [&](size_t count) { return is_list ? Shape{static_cast<int64_t>(count)} : Shape{}; };
    switch (value.type) {
      case AttributeType::tensor: return add_weight(*value.tensor, node.outputs[0], weight);
      case AttributeType::integer:
      case AttributeType::integers:
        weight = jit::Weight::adopt(Tensor::of(value.integers, shape(value.integers.size())));
        return;
      case AttributeType::number:
      case AttributeType::numbers:
        weight = jit::Weight::adopt(Tensor::of(std::vector<float>(value.numbers.begin(), value.numbers.end()),
                                               shape(value.numbers.size())));
        return;
      default:
        fail(ErrorCode::unsupported, "Constant: \"{}\" is not supported (node \"{}\")", value.name,
             name_of(node));
    }
  }

  void add_constants() {
    std::unordered_set<std::string_view> used;
    for (const proto::Node& node : parsed_.nodes) used.insert(node.inputs.begin(), node.inputs.end());
    for (const proto::ValueInfo& input : parsed_.inputs) used.insert(input.name);
    for (const proto::ValueInfo& output : parsed_.outputs) used.insert(output.name);

    // Reserved, because `weights_` fills the constants in later.
    model_.constants.reserve(parsed_.initializers.size() + std::ranges::count_if(parsed_.nodes, is_constant));
    for (const proto::Tensor& tensor : parsed_.initializers) {
      if (!used.contains(tensor.name)) {
        weights_.skip(tensor);
        continue;
      }
      define(tensor.name, nullptr);
      add_weight(tensor, tensor.name, model_.constants.emplace_back().weight);
    }
    initializer_count_ = model_.slot_count;
    for (const proto::Node& node : parsed_.nodes) {
      if (is_constant(node)) add_constant_node(node, model_.constants.emplace_back().weight);
    }
  }

  static TensorInfo describe(const proto::ValueInfo& value, bool has_default) {
    return {std::string(value.name), proto::to_dtype(value.element_type), value.axes, has_default};
  }

  void add_inputs() {
    std::vector<const proto::ValueInfo*> with_default;
    for (const proto::ValueInfo& input : parsed_.inputs) {
      if (const auto found = slots_.find(input.name);
          found != slots_.end() && found->second < initializer_count_) {
        with_default.push_back(&input);
        continue;
      }
      model_.inputs.push_back(define(input.name, nullptr));
      model_.signature.inputs.push_back(describe(input, false));
    }
    for (const proto::ValueInfo* input : with_default) {
      model_.inputs.push_back(slots_.at(input->name));
      model_.signature.inputs.push_back(describe(*input, true));
    }
  }

  void add_outputs() {
    for (const proto::ValueInfo& output : parsed_.outputs) {
      const auto found = slots_.find(output.name);
      if (found == slots_.end())
        fail(ErrorCode::invalid_model, "no node produces the output \"{}\"", output.name);
      model_.outputs.push_back(found->second);
      model_.signature.outputs.push_back(describe(output, false));
    }
  }

  /// Adds the nodes in the file's order, except that a producer is moved ahead of its first reader.
  void add_nodes() {
    enum class State : uint8_t { waiting, open, added };
    std::vector<State> states(parsed_.nodes.size(), State::waiting);
    const auto state = [&](const proto::Node* node) -> State& { return states[node - parsed_.nodes.data()]; };
    for (const proto::Node& node : parsed_.nodes) {
      if (is_constant(node)) state(&node) = State::added;
      for (const std::string_view output : node.outputs) {
        if (!is_constant(node) && !output.empty()) define(output, &node);
      }
    }
    std::vector<std::pair<const proto::Node*, size_t>> path;  // each node with the next input to look at
    for (const proto::Node& root : parsed_.nodes) {
      if (state(&root) == State::waiting) path.emplace_back(&root, 0);
      while (!path.empty()) {
        const proto::Node* node = path.back().first;
        const size_t next = path.back().second++;
        state(node) = next < node->inputs.size() ? State::open : State::added;
        if (state(node) == State::added) {
          add_node(*node);
          path.pop_back();
          continue;
        }
        const Slot slot = slot_of(*node, node->inputs[next]);
        const proto::Node* producer = slot == absent ? nullptr : producers_[slot];
        if (!producer || state(producer) == State::added) continue;
        if (state(producer) == State::open)
          refuse(*node, "its input \"{}\" is part of a cycle", node->inputs[next]);
        path.emplace_back(producer, 0);
      }
    }
  }

  Slot slot_of(const proto::Node& node, std::string_view name) const {
    if (name.empty()) return absent;
    const auto found = slots_.find(name);
    if (found == slots_.end()) refuse(node, "nothing produces its input \"{}\"", name);
    return found->second;
  }

  void add_node(const proto::Node& parsed) {
    Node& node = model_.nodes.emplace_back(Node{find_operator(parsed.op_type), name_of(parsed)});
    for (const std::string_view input : parsed.inputs) node.inputs.push_back(slot_of(parsed, input));
    for (const std::string_view output : parsed.outputs) node.outputs.push_back(slot_of(parsed, output));
    const Arity arity = node.op->inputs;
    if (node.inputs.size() < arity.least || node.inputs.size() > arity.most) {
      const bool too_few = node.inputs.size() < arity.least;
      refuse(parsed, "expected at {} {} inputs, got {}", too_few ? "least" : "most",
             too_few ? arity.least : arity.most, node.inputs.size());
    }
    add_attributes(parsed, node);
  }

  void add_attributes(const proto::Node& parsed, Node& node) {
    if (parsed.attributes.empty() && node.op->attributes.empty()) return;
    const std::vector<AttributeRule> rules = attribute_rules(*node.op);
    node.attributes.reserve(parsed.attributes.size());
    for (const proto::Attribute& given : parsed.attributes) {
      const auto rule = std::ranges::find(rules, given.name, &AttributeRule::name);
      if (rule == rules.end()) refuse(parsed, "unknown attribute \"{}\"", given.name);
      if (rule->type != given.type)
        refuse(parsed, "the attribute \"{}\" must be {}", given.name, rule->type_name);
      if (std::ranges::count(node.attributes, given.name, &Attribute::name) > 0) {
        refuse(parsed, "the attribute \"{}\" is given twice", given.name);
      }
      node.attributes.push_back({rule->name, given.integers, given.numbers, std::string(given.text)});
      if (given.type == AttributeType::tensor)
        add_weight(*given.tensor, node.name, node.attributes.back().tensor);
    }
    for (const AttributeRule& rule : rules) {
      if (rule.required && std::ranges::count(node.attributes, rule.name, &Attribute::name) == 0) {
        refuse(parsed, "the attribute \"{}\" is missing", rule.name);
      }
    }
  }

  const proto::Model& parsed_;
  WeightReader& weights_;
  Model model_;
  std::unordered_map<std::string_view, Slot> slots_;
  std::vector<const proto::Node*> producers_;
  Slot initializer_count_ = 0;
};

}  // namespace

Model resolve(const proto::Model& parsed, WeightReader& weights) { return Resolver(parsed, weights).run(); }

}  // namespace jitney::onnx
