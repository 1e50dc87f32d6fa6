// Host functions and custom operators.
#include <nanobind/stl/pair.h>

#include "interpreter.h"

namespace jitney::python {
namespace {

using Values = std::vector<jitney_value>;

/// `function` takes a pair: the inputs and the results.
jitney_status run_host(void* function, const jitney_tensor_list* inputs, const jitney_tensor_list* results) {
  return with_gil([&] {
    call_python(static_cast<PyObject*>(function), nb::make_tuple(items_of(inputs)[1], items_of(results)[1]));
  });
}

/// `function` takes the inputs, the attributes' names and their tensors, and returns a list of values.
jitney_status trace_operator(void* function, const jitney_value* const* inputs, size_t count,
                             const jitney_tensor_list* attributes, jitney_value_list* outputs) {
  return with_gil([&] {
    nb::list values;
    for (size_t index = 0; index < count; ++index)
      values.append(inputs[index] ? std::optional(*inputs[index]) : std::nullopt);
    add_values(outputs,
               call_python(static_cast<PyObject*>(function), nb::make_tuple(values, items_of(attributes))));
  });
}

}  // namespace

void define_custom(nb::module_& module) {
  using Types = std::vector<std::pair<jitney_dtype, std::vector<int64_t>>>;
  module.def("call_host",
             [](const std::string& name, nb::handle function, const Values& inputs, const Types& types) {
               std::vector<jitney_result_type> results;
               for (const auto& [dtype, shape] : types)
                 results.push_back({dtype, shape.data(), shape.size()});
               const char* text = c_text(name);
               return values_of(make<jitney_value_list>(
                   jitney_call_host, text, run_host, function.inc_ref().ptr(), release_later, inputs.data(),
                   inputs.size(), results.data(), results.size()));
             });
  module.def(
      "register_operator",
      [](const std::string& domain, const std::string& type, nb::handle function) {
        const std::vector<std::string> names{domain, type};
        const std::vector<const char*> texts = c_texts(names);
        check(jitney_register_operator(texts[0], texts[1], function.is_none() ? nullptr : trace_operator,
                                       function.inc_ref().ptr(), release_later));
        drop_released();
      },
      nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace jitney::python
