#include <fmt/core.h>

#include <cctype>
#include <set>

#include "commands.h"
#include "files.h"
#include "inputs.h"
#include "tensor_file.h"

namespace jitney::cli {
namespace {

/// A model chooses its outputs' names, so they may hold anything: slashes, "..", or too many letters.
std::string safe_stem(std::string_view name, std::set<std::string>& taken) {
  constexpr size_t longest = 100;
  std::string stem(name.substr(0, longest));
  for (char& letter : stem) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '.' && letter != '-') letter = '_';
  }
  if (stem.empty() || stem[0] == '.' || stem[0] == '-') stem.insert(0, 1, '_');
  std::string unique = stem;
  for (int number = 2; !taken.insert(unique).second; ++number) unique = fmt::format("{}_{}", stem, number);
  return unique;
}

}  // namespace

RunReport run_model(const RunRequest& request, const Options& options) {
  RunReport report;
  const Stopwatch loading;
  const Graph graph = load_model(request, options);
  report.load_seconds = loading.seconds();

  Inputs inputs = read_inputs(graph.inputs(), request.input_files);
  // Without --shape, a missing input is a mistake and not a wish for made-up data.
  if (!request.shapes.empty()) inputs = complete_inputs(graph.inputs(), inputs, request.shapes);
  const std::filesystem::path folder = request.output_folder;
  if (!folder.empty()) create_folder(folder);

  const Stopwatch running;
  const Outputs outputs = run(graph, inputs);
  report.run_seconds = running.seconds();
  report.stats = graph.stats();

  std::set<std::string> stems;
  for (size_t index = 0; index < outputs.size(); ++index) {
    TensorReport output{outputs.names()[index], outputs[index].type()};
    if (!folder.empty()) {
      const std::string format = can_encode_npy(output.type.dtype) ? request.format : "pb";
      output.file = folder / (safe_stem(output.name, stems) + '.' + format);
      write_tensor(output.file, {output.name, outputs[index]}, graph.outputs()[index].is_optional);
    }
    if (request.print_values) output.value = outputs[index];
    report.outputs.push_back(std::move(output));
  }
  return report;
}

}  // namespace jitney::cli
