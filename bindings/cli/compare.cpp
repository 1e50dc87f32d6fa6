#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "inputs.h"
#include "model_nodes.h"
#include "refuse.h"
#include "systems.h"
#include "worker.h"

namespace jitney::cli {
namespace {

/// The systems take turns, so that a slow spell of the machine falls on all.
constexpr int timing_rounds = 5;
/// The intermediates that are held at once, in the search for the first that differs.
constexpr size_t values_per_build = 256;

void without_report(const char*, const std::function<std::optional<double>()>& work) { work(); }

/// A system, and its row of the report.
struct Entrant {
  std::unique_ptr<System> system;
  SystemReport report;
  Values outputs = {};

  bool is_running() const {
    return report.standing != Standing::missing && report.standing != Standing::failed;
  }

  /// Stages of one name add up.
  void run_stage(const char* name, const std::function<std::optional<double>()>& work) {
    if (std::ranges::count(report.stages, name, &StageReport::name) == 0) report.stages.push_back({name});
    StageReport& stage = report.stages.back();
    const Stopwatch watch;
    try {
      const std::optional<double> seconds = work();
      stage.seconds += seconds.value_or(watch.seconds());
    } catch (const std::exception& error) {
      stage.seconds += watch.seconds();
      stage.error = error.what();
      throw;
    }
  }

  /// A failure ends this system's part, and no other's.
  void attempt(const std::function<void(const RunStage&)>& work) {
    try {
      work(std::bind_front(&Entrant::run_stage, this));
    } catch (const MissingSystem& error) {
      report.standing = Standing::missing;
      report.detail = error.what();
    } catch (const std::exception& error) {
      report.standing = Standing::failed;
      const bool is_in_stage = !report.stages.empty() && !report.stages.back().error.empty();
      report.detail = (is_in_stage ? report.stages.back().name + ": " : "") + error.what();
    }
  }
};

int threads_for(const Options& options) {
  if (options.threads > 0) return options.threads;
  const char* setting = std::getenv("JITNEY_THREADS");
  if (const long threads = setting ? std::strtol(setting, nullptr, 10) : 0; threads > 0) return threads;
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

/// From the file's declarations, so that the others run a model that Jitney refuses.
void gather_inputs(Subject& subject) {
  const CompareRequest& request = subject.request;
  ModelSurvey model = survey(request.model);
  for (const TensorInfo& output : model.outputs) subject.declared_outputs.push_back(output.name);
  // As in a graph, those with a default come last.
  std::vector<TensorInfo> inputs;
  for (const bool has_default : {false, true}) {
    for (const TensorInfo& input : model.inputs) {
      if (input.has_default == has_default) inputs.push_back(input);
    }
  }
  subject.bound = read_inputs(inputs, request.bound_files);
  std::erase_if(inputs, [&](const TensorInfo& input) {
    return std::ranges::count(subject.bound.list(), input.name, &Argument<Tensor>::name) > 0;
  });
  subject.inputs = complete_inputs(inputs, read_inputs(inputs, request.input_files), request.shapes);
}

void check(Entrant& entrant, const Entrant& reference, const std::vector<std::string>& names,
           const testing::Tolerance& tolerance) {
  SystemReport& report = entrant.report;
  report.standing = Standing::agrees;
  report.error = 0;
  for (size_t index = 0; index < names.size(); ++index) {
    const Tensor& actual = *entrant.outputs[index];
    const Tensor& expected = *reference.outputs[index];
    report.error = std::max(*report.error, testing::relative_error(actual, expected));
    if (report.standing == Standing::differs) continue;
    if (const auto difference = testing::find_difference(actual, expected, tolerance)) {
      report.standing = Standing::differs;
      report.detail = fmt::format("output \"{}\": {}", names[index], *difference);
    }
  }
}

void time_in_turns(std::deque<Entrant>& entrants, double seconds) {
  std::vector<std::vector<double>> medians(entrants.size());
  for (int round = 0; round < timing_rounds; ++round) {
    for (size_t index = 0; index < entrants.size(); ++index) {
      if (!entrants[index].is_running()) continue;
      entrants[index].attempt([&](const RunStage& stage) {
        stage("time", [&] {
          medians[index].push_back(entrants[index].system->time(seconds / timing_rounds));
          return std::nullopt;
        });
      });
    }
  }
  for (size_t index = 0; index < entrants.size(); ++index) {
    std::ranges::sort(medians[index]);
    if (entrants[index].is_running())
      entrants[index].report.median_seconds = medians[index][timing_rounds / 2];
  }
}

/// Both systems give the model's intermediates as outputs, a batch at a time.
std::optional<NodeDifference> find_first_difference(System& system, System& reference,
                                                    const CompareRequest& request,
                                                    const std::vector<std::string>& outputs) {
  const std::vector<NodeOutput> values = values_behind(request.model, outputs);
  for (size_t start = 0; start < values.size(); start += values_per_build) {
    const std::span batch =
        std::span(values).subspan(start, std::min(values_per_build, values.size() - start));
    std::vector<std::string> names;
    for (const NodeOutput& each : batch) names.push_back(each.value);
    const Values expected = reference.evaluate(names, without_report);
    const Values actual = system.evaluate(names, without_report);
    for (size_t index = 0; index < batch.size(); ++index) {
      if (!actual[index] || !expected[index]) continue;
      if (const auto difference =
              testing::find_difference(*actual[index], *expected[index], request.tolerance))
        return NodeDifference{batch[index].node, batch[index].op, batch[index].value, *difference};
    }
  }
  return std::nullopt;
}

void locate(Entrant& entrant, Entrant& reference, const CompareRequest& request,
            const std::vector<std::string>& outputs) {
  SystemReport& report = entrant.report;
  try {
    entrant.run_stage("locate", [&] {
      report.first_difference = find_first_difference(*entrant.system, *reference.system, request, outputs);
      return std::nullopt;
    });
    if (!report.first_difference)
      report.detail += "; no node differs once every value is an output, which keeps the systems from fusing";
  } catch (const std::exception& error) {
    report.detail += fmt::format("; the search for the first node that differs failed: {}", error.what());
  }
}

}  // namespace

std::string_view to_string(Standing standing) {
  constexpr std::string_view names[] = {"reference", "agrees", "differs", "missing", "failed"};
  return names[static_cast<size_t>(standing)];
}

CompareReport compare_systems(const CompareRequest& request, Options options) {
  if (request.cut) refuse("compare runs a model from its inputs; use --select instead of --cut");
  options.threads = threads_for(options);
  Subject subject{request, std::move(options)};
  gather_inputs(subject);
  const std::vector<std::string>& outputs =
      request.selected.empty() ? subject.declared_outputs : request.selected;

  std::vector<std::string> names = request.systems;
  if (std::ranges::count(names, "jitney") == 0) names.emplace_back("jitney");
  std::deque<Entrant> entrants;
  Entrant* reference = nullptr;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) refuse("--with names {} twice", name);
    entrants.push_back({make_system(name, subject), {name}});
  }
  for (Entrant& entrant : entrants) {
    entrant.attempt([&](const RunStage& stage) {
      entrant.report.version = entrant.system->start(stage);
      entrant.outputs = entrant.system->evaluate(outputs, stage);
      for (size_t index = 0; index < outputs.size(); ++index) {
        if (entrant.outputs[index]) continue;
        throw std::runtime_error(fmt::format(
            "it gives no array for the output \"{}\"; choose other values with --select", outputs[index]));
      }
      if (reference == nullptr) {
        reference = &entrant;
        entrant.report.standing = Standing::reference;
        return;
      }
      stage("check", [&] {
        check(entrant, *reference, outputs, request.tolerance);
        return std::nullopt;
      });
    });
  }
  // Before the search, which builds other models.
  if (request.seconds > 0) time_in_turns(entrants, request.seconds);

  CompareReport report{.threads = subject.options.threads};
  report.inputs = reports_of(types_of(subject.inputs));
  for (Entrant& entrant : entrants) {
    if (entrant.report.standing == Standing::differs) locate(entrant, *reference, request, outputs);
    report.systems.push_back(entrant.report);
  }
  return report;
}

}  // namespace jitney::cli
