// Graphs that are derived from others, translations, and what the compiler tells of itself.
#include "calls.h"
#include "jitney/derive.h"
#include "jitney/profile.h"
#include "jitney/trace.h"
#include "jitney/translate.h"
#include "table.h"

using namespace jitney;
using namespace jitney::c;

jitney_status jitney_bind(const jitney_graph* source, const jitney_tensor_list* constants,
                          jitney_graph** graph) {
  return give(graph, [&] { return jitney::bind(open(source), open(constants).inputs()); });
}

jitney_status jitney_with_outputs(const jitney_graph* source, const char* const* names, size_t count,
                                  jitney_graph** graph) {
  return give(graph, [&] { return with_outputs(open(source), texts_of(names, count, "names")); });
}

jitney_status jitney_cut_out(const jitney_graph* source, const char* first, const char* last,
                             jitney_graph** graph) {
  return give(graph, [&] { return cut_out(open(source), text_of(first, "first"), text_of(last, "last")); });
}

jitney_status jitney_translate(const jitney_graph* graph, const jitney_input_type* inputs, size_t count,
                               const char* target, const char* folder) {
  return guarded([&] {
    translate(open(graph), input_types(open(graph), array_of(inputs, count, "inputs")),
              text_of(target, "target"), text_of(folder, "folder"));
  });
}

jitney_status jitney_pass_names(jitney_table** table) {
  return give(table, [] {
    Table rows;
    for (const std::string& name : pass_names()) rows.add({{"name", name}});
    return rows;
  });
}

jitney_status jitney_measure_peaks(const jitney_options* options, jitney_table** table) {
  return give(table, [&] {
    const MachinePeaks peaks = measure_peaks(options_of(options));
    return Table(
        {{"flops_per_second", peaks.flops_per_second}, {"bytes_per_second", peaks.bytes_per_second}});
  });
}
