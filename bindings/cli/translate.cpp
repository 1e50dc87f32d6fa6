#include "jitney/translate.h"

#include "commands.h"
#include "refuse.h"

namespace jitney::cli {

TranslateReport translate_model(const TranslateRequest& request, const Options& options) {
  const std::filesystem::path folder = request.output_folder;
  std::error_code ignored;
  if (request.target == "onnx" && std::filesystem::equivalent(request.model, folder / "model.onnx", ignored))
    refuse("the translation would replace {}; give another folder", request.model);

  const Graph graph = load_model(request, options);
  const Inputs inputs = inputs_for(graph, request);
  TranslateReport report;
  report.inputs = reports_of(types_of(inputs));
  for (const auto& file : translate(graph, types_of(inputs), request.target, folder))
    report.files.push_back(file);
  return report;
}

}  // namespace jitney::cli
