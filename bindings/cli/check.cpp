#include <algorithm>
#include <set>

#include "commands.h"
#include "inputs.h"
#include "jitney/load.h"
#include "refuse.h"
#include "tensor_file.h"

// ONNX's test layout: CASE/model.onnx, and CASE/test_data_set_N/ with input_M.pb and output_M.pb.

namespace jitney::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* model_name = "model.onnx";

std::set<fs::path> find_cases(const std::vector<std::string>& folders) {
  std::set<fs::path> cases;
  for (const std::string& folder : folders) {
    if (!fs::is_directory(folder)) refuse("{} is not a folder", folder);
    bool found = false;
    const auto consider = [&](const fs::path& candidate) {
      if (!fs::is_directory(candidate) || !fs::exists(candidate / model_name)) return;
      cases.insert(candidate);
      found = true;
    };
    consider(folder);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) consider(entry.path());
    if (!found) refuse("there is no case in {}: no folder there holds a {}", folder, model_name);
  }
  return cases;
}

std::set<fs::path> find_data_sets(const fs::path& folder) {
  std::set<fs::path> sets;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && entry.path().filename().string().starts_with("test_data_set_"))
      sets.insert(entry);
  }
  if (sets.empty()) refuse("there is no test_data_set_0 beside the model");
  return sets;
}

std::vector<std::string> numbered_files(const fs::path& folder, std::string_view prefix) {
  std::vector<std::string> files;
  for (;;) {
    const fs::path file = folder / fmt::format("{}_{}.pb", prefix, files.size());
    if (!fs::exists(file)) return files;
    files.push_back(file);
  }
}

std::optional<std::string> check_data_set(const Graph& graph, const fs::path& folder,
                                          const testing::Tolerance& tolerance) {
  const std::vector<std::string> expected_files = numbered_files(folder, "output");
  if (expected_files.empty()) refuse("{} has no output_0.pb", folder.string());
  const Outputs outputs = run(graph, read_inputs(graph.inputs(), numbered_files(folder, "input")));
  if (outputs.size() != expected_files.size()) {
    return fmt::format("expected {} outputs, but got {}", expected_files.size(), outputs.size());
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto [name, expected] = read_tensor(expected_files[index], graph.outputs()[index]);
    const std::string& output = std::ranges::count(outputs.names(), name) > 0 ? name : outputs.names()[index];
    if (const auto difference = testing::find_difference(outputs[output], expected, tolerance)) {
      return fmt::format("output \"{}\": {}", output, *difference);
    }
  }
  return std::nullopt;
}

CaseReport check_case(const fs::path& folder, const testing::Tolerance& tolerance, const Options& options) {
  try {
    const Graph graph = load(folder / model_name, options);
    for (const fs::path& data_set : find_data_sets(folder)) {
      if (const auto difference = check_data_set(graph, data_set, tolerance)) {
        return {folder, Verdict::wrong, fmt::format("{}: {}", data_set.filename().string(), *difference),
                graph.stats().host_steps};
      }
    }
    return {.folder = folder, .host_steps = graph.stats().host_steps};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unsupported) return {folder, Verdict::refused, error.what()};
    return {folder, Verdict::failed, fmt::format("{}: {}", to_string(error.code()), error.what())};
  } catch (const std::exception& error) {
    return {folder, Verdict::failed, error.what()};
  }
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  switch (verdict) {
    case Verdict::passed: return "passed";
    case Verdict::wrong: return "wrong";
    case Verdict::refused: return "refused";
    case Verdict::failed: break;
  }
  return "failed";
}

int64_t CheckReport::count(Verdict verdict) const {
  return std::ranges::count(cases, verdict, &CaseReport::verdict);
}

CheckReport check_cases(const CheckRequest& request, const Options& options,
                        const std::function<void(const CaseReport&)>& progress) {
  CheckReport report;
  for (const fs::path& folder : find_cases(request.folders)) {
    progress(report.cases.emplace_back(check_case(folder, request.tolerance, options)));
  }
  return report;
}

}  // namespace jitney::cli
