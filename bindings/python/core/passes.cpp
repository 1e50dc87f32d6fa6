// Instruments and the user's passes.
#include "interpreter.h"

namespace jitney::python {
namespace {

/// `function` takes a tuple of the event's fields, and returns whether to skip the pass.
jitney_status notify(void* function, jitney_pass_event* event) {
  return with_gil([&] {
    const nb::tuple fields = nb::make_tuple(event->is_after != 0, text_of(event->name),
                                            event->is_optional != 0, text_of(event->ir), event->seconds);
    event->skip = nb::cast<bool>(call_python(static_cast<PyObject*>(function), fields)) ? 1 : 0;
  });
}

}  // namespace

void define_passes(nb::module_& module) {
  module.def("add_instrument", [](const Options& options, nb::handle function) {
    check(jitney_options_add_instrument(options.get(), notify, function.inc_ref().ptr(), release_later));
  });
  module.def("add_pass", [](const Options& options, const std::string& name, nb::handle function) {
    const char* text = c_text(name);
    check(jitney_options_add_pass(options.get(), text, call_back, function.inc_ref().ptr(), release_later));
  });
  module.def("optimized_ir",
             [](const Graph& graph, const std::vector<std::string>& names, const nb::list& examples) {
               const TensorList list = list_of(names, examples);
               return rows_of(make_without_gil<jitney_table>(jitney_optimized_ir, graph.get(), list.get()));
             });
  module.def("node_of", [](jitney_value value) {
    Handle<jitney_table> table;
    Handle<jitney_value_list> inputs;
    check(jitney_value_node(value, table.out(), inputs.out()));
    return nb::make_tuple(rows_of(table)[0], values_of(inputs)[1]);
  });
}

}  // namespace jitney::python
