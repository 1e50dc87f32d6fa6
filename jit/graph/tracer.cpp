#include "jit/graph/tracer.h"

#include <algorithm>
#include <atomic>

#include "runtime/fail.h"

namespace jitney {
namespace jit {
namespace {

thread_local Trace* current_trace = nullptr;
std::atomic<uint64_t> traces_begun = 0;

}  // namespace

Trace::Trace(Ir& ir, const runtime::Signature* signature)
    : ir_(ir), signature_(signature), evaluator_(ir), serial_(++traces_begun), outer_(current_trace) {
  current_trace = this;
}

Trace::~Trace() { current_trace = outer_; }

Trace& Trace::current() {
  if (!current_trace) {
    fail(ErrorCode::invalid_input,
         "values and ops can only be used while a function is traced, on the thread that traces it: "
         "pass the function to jitney::graph and call jitney::run");
  }
  return *current_trace;
}

void Trace::refuse(Value value) {
  if (value.trace_ == 0)
    fail(ErrorCode::invalid_input, "a Value was used before anything was assigned to it");
  fail(ErrorCode::invalid_input,
       "a Value was used outside the trace that made it: pass it as an argument, and do not keep it "
       "between calls");
}

Value Trace::capture(const Tensor& tensor) {
  return value(visits.empty() ? ir_.constant(tensor.clone())
                              : ir_.constant(visits.back()->weight_of(tensor)));
}

Tensor Trace::read(Value value) {
  const NodeId wanted = id(value);
  const Node& node = ir_[wanted];
  if (node.elements == 0) return Tensor::zeros(node.dtype(), node.shape());
  if (!node.is_static) refuse_reading(wanted);
  return evaluator_.evaluate(wanted);
}

void Trace::refuse_reading(NodeId id) const {
  while (!ir_[id].is<prim::Input>()) {
    id = *std::ranges::find_if(ir_[id].inputs, [&](NodeId input) { return !ir_[input].is_static; });
  }
  const int32_t index = ir_[id].as<prim::Input>()->index;
  fail(ErrorCode::unsupported,
       "a shape or setting depends on the contents of input \"{}\"; it may only depend on constants and "
       "shapes",
       signature_ ? signature_->inputs[index].name : std::to_string(index));
}

Traced trace(const Function& function, std::span<const std::optional<TensorType>> inputs) {
  Traced traced;
  Trace trace(traced.ir, &function.signature());
  std::vector<std::optional<Value>> arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) arguments[i] = trace.value(traced.ir.input(static_cast<int32_t>(i), *inputs[i]));
  }
  const Results<Value> results = function.call(arguments);
  for (const Value& result : results) traced.ir.outputs.push_back(trace.id(result));
  traced.output_names = std::make_shared<const std::vector<std::string>>(results.names());
  return traced;
}

}  // namespace jit

namespace {

const TensorType& type_of(Value value) {
  jit::Trace& trace = jit::Trace::current();
  return trace.ir()[trace.id(value)].type;
}

}  // namespace

Value::Value(const Tensor& constant) : Value(jit::Trace::current().capture(constant)) {}

DType Value::dtype() const { return type_of(*this).dtype; }
Shape Value::shape() const { return type_of(*this).shape; }
int64_t Value::rank() const { return static_cast<int64_t>(type_of(*this).shape.size()); }

int64_t Value::size(int64_t axis) const {
  const Shape& shape = type_of(*this).shape;
  const auto rank = static_cast<int64_t>(shape.size());
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::invalid_input, "size: there is no axis {} in {}", axis, to_string(shape));
  }
  return shape[axis < 0 ? axis + rank : axis];
}

}  // namespace jitney
