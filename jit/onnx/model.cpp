#include "jit/onnx/model.h"

#include "jit/onnx/call.h"

namespace jitney::onnx {
namespace {

std::optional<Integers> as_integers(jit::Weight& weight) {
  const TensorType& type = weight.type();
  if (type.dtype != i64 || type.shape.size() > 1 || type.shape.elements() > max_rank) return std::nullopt;
  return Integers{weight.tensor().values<int64_t>(), type.shape.empty()};
}

class ModelFunction final : public jit::Function {
 public:
  ModelFunction(Model model, std::string identity)
      : model_(std::move(model)), identity_(std::move(identity)) {
    for (Constant& constant : model_.constants) constant.integers = as_integers(*constant.weight);
    for (const TensorInfo& output : model_.signature.outputs) output_names_->push_back(output.name);
  }

  const runtime::Signature& signature() const override { return model_.signature; }
  std::string identity() const override { return identity_; }

  Results<Value> call(std::span<const std::optional<Value>> inputs) const override {
    Frame frame(model_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) frame.set(model_.inputs[i], *inputs[i]);
    }
    for (const Node& node : model_.nodes) Call(frame, node).lower();
    std::vector<Value> outputs;
    for (const Slot slot : model_.outputs) outputs.push_back(frame.value(slot));
    return {std::move(outputs), output_names_};
  }

 private:
  Model model_;
  std::string identity_;
  std::shared_ptr<std::vector<std::string>> output_names_ = std::make_shared<std::vector<std::string>>();
};

}  // namespace

std::shared_ptr<const jit::Function> make_function(Model model, std::string identity) {
  return std::make_shared<ModelFunction>(std::move(model), std::move(identity));
}

}  // namespace jitney::onnx
