// Host functions and custom operators, made of callbacks.
#include "jitney/custom.h"

#include "handles.h"

using namespace jitney;
using namespace jitney::c;

namespace {

Owned<jitney_tensor_list> list_of(std::span<const Tensor> tensors) {
  Owned<jitney_tensor_list> list(new jitney_tensor_list);
  for (const Tensor& tensor : tensors) list->content.add({}, tensor);
  return list;
}

}  // namespace

jitney_status jitney_call_host(const char* name, jitney_host_fn function, void* user,
                               jitney_release_fn release, const jitney_value* inputs, size_t count,
                               const jitney_result_type* results, size_t result_count,
                               jitney_value_list** outputs) {
  return give(outputs, [&] {
    const HostFunction body = [function, user = adopt(user, release)](std::span<const Tensor> given,
                                                                      std::span<Tensor> wanted) {
      const CallbackScope scope;
      scope.finish(function(user.get(), list_of(given).get(), list_of(wanted).get()));
    };
    CallbackScope::check_not_unwinding();
    required(function, "function");
    std::vector<TensorType> types;
    for (const jitney_result_type& type : array_of(results, result_count, "results"))
      types.push_back({checked_dtype(type.dtype), shape_of(type.shape, type.rank)});
    return Arguments<Value>(call_host(text_of(name, "name"), body, values_of(inputs, count), types));
  });
}

jitney_status jitney_register_operator(const char* domain, const char* type, jitney_operator_fn function,
                                       void* user, jitney_release_fn release) {
  return guarded([&] {
    const CustomOperator body = [function, user = adopt(user, release)](const CustomNode& node) {
      std::vector<jitney_value> values(node.inputs.size());
      std::vector<const jitney_value*> inputs(values.size());
      for (size_t index = 0; index < values.size(); ++index) {
        if (const std::optional<Value>& input = node.inputs[index])
          inputs[index] = &(values[index] = to_c(*input));
      }
      const Owned<jitney_tensor_list> attributes(new jitney_tensor_list);
      for (const auto& [name, tensor] : node.attributes) attributes->content.add(name, tensor);
      return values_from([&](jitney_value_list* outputs) {
        return function(user.get(), inputs.data(), inputs.size(), attributes.get(), outputs);
      });
    };
    register_operator(text_of(domain, "domain"), text_of(type, "type"), function ? body : nullptr);
  });
}
