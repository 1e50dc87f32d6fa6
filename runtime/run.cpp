#include <algorithm>
#include <array>
#include <memory_resource>

#include "jitney/profile.h"
#include "runtime/arguments.h"
#include "runtime/arithmetic.h"
#include "runtime/graph_state.h"

namespace jitney {
namespace {

using runtime::Counter;

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.raw()); };
  return std::max(start(a), start(b)) < std::min(start(a) + a.bytes(), start(b) + b.bytes());
}

/// A call's inputs, matched to a plan. With a cached plan it allocates nothing.
class BoundCall {
 public:
  BoundCall(const Graph& graph, std::span<const Argument<Tensor>> arguments, const RunOptions& limits)
      : state_(graph.state()), limits_(limits), inputs_(state_->signature().inputs.size(), &memory_) {
    state_->counters().add(Counter::calls);
    // Only valid types have a plan, so a hit needs no more checks. The slow path words every refusal.
    if (place(arguments)) plan_ = cached_plan();
    if (plan_) {
      state_->counters().add(Counter::plan_hits);
      return;
    }
    std::vector<runtime::ArgumentType> types;
    for (const auto& [name, tensor] : arguments) types.push_back({name, tensor.type()});
    plan_ = state_->plan_for(types, runtime::PlanCache::Purpose::call, state_->settings().threads, limits);
  }

  const runtime::Plan& plan() const { return *plan_; }

  std::vector<Tensor> new_outputs() const {
    std::vector<Tensor> outputs;
    outputs.reserve(plan_->outputs.size());
    for (const auto& [dtype, shape] : plan_->outputs) outputs.push_back(Tensor::uninitialized(dtype, shape));
    return outputs;
  }

  /// Checks the caller's outputs, and sets aside the inputs that they would overwrite.
  void accept(std::span<const Tensor> outputs) {
    if (outputs.size() != plan_->outputs.size()) {
      fail(ErrorCode::invalid_input, "the graph has {} outputs, but got tensors for {}",
           plan_->outputs.size(), outputs.size());
    }
    for (size_t index = 0; index < outputs.size(); ++index) check_output(outputs, index);
    for (const Tensor*& input : inputs_) {
      const auto overwrites = [&](const Tensor& output) { return overlap(*input, output); };
      if (input == nullptr || std::ranges::none_of(outputs, overwrites)) continue;
      copies_.reserve(inputs_.size());
      input = &copies_.emplace_back(input->clone());
    }
  }

  void execute(std::span<const Tensor> outputs, std::span<double> step_seconds = {}) {
    std::pmr::vector<const void*> sources(inputs_.size(), nullptr, &memory_);
    std::pmr::vector<void*> targets(outputs.size(), nullptr, &memory_);
    for (size_t i = 0; i < sources.size(); ++i) sources[i] = inputs_[i] ? inputs_[i]->raw() : nullptr;
    for (size_t i = 0; i < targets.size(); ++i) targets[i] = const_cast<void*>(outputs[i].raw());
    state_->executor().run(*plan_, {sources, targets, limits_, step_seconds});
  }

 private:
  bool place(std::span<const Argument<Tensor>> arguments) {
    for (size_t position = 0; position < arguments.size(); ++position) {
      const auto& [name, tensor] = arguments[position];
      if (name.empty() && position > 0 && !arguments[position - 1].name.empty()) return false;
      const int input = runtime::input_for(state_->signature(), name, position);
      if (input < 0 || inputs_[input] != nullptr) return false;
      inputs_[input] = &tensor;
    }
    return true;
  }

  std::shared_ptr<const runtime::Plan> cached_plan() {
    runtime::PlanKey key(inputs_.size(), &memory_);
    for (const Tensor* input : inputs_) key.add(input ? &input->type() : nullptr);
    return state_->plans().find(key);
  }

  void check_output(std::span<const Tensor> outputs, size_t index) const {
    const auto refuse = [&](std::string_view problem) {
      const std::string name = plan_->output_names ? (*plan_->output_names)[index] : std::to_string(index);
      fail(ErrorCode::invalid_input, "output \"{}\": {}", name, problem);
    };
    const Tensor& output = outputs[index];
    if (output.type() != plan_->outputs[index]) {
      refuse(
          fmt::format("expected {}, but got {}", to_string(plan_->outputs[index]), to_string(output.type())));
    }
    if (!output.writable()) refuse("the tensor is a view of const memory");
    for (const Tensor& earlier : outputs.first(index)) {
      if (overlap(earlier, output)) refuse("the tensor shares memory with another output");
    }
  }

  /// Held by value, so that a call outlives a Graph that the process destroys as it exits.
  std::shared_ptr<runtime::GraphState> state_;
  const RunOptions& limits_;
  /// Holds the key and the pointers of about a hundred inputs and outputs; more spill to the heap.
  std::array<std::byte, 8 * kib> buffer_;
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size(),
                                              std::pmr::new_delete_resource()};
  std::pmr::vector<const Tensor*> inputs_;
  std::vector<Tensor> copies_;
  std::shared_ptr<const runtime::Plan> plan_;
};

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

Outputs run(const Graph& graph, const Inputs& inputs, const RunOptions& options) {
  return runtime::reporting_out_of_memory([&] {
    BoundCall call(graph, inputs.list(), options);
    std::vector<Tensor> outputs = call.new_outputs();
    call.execute(outputs);
    return Outputs(std::move(outputs), call.plan().output_names);
  });
}

void run_into(const Graph& graph, std::span<const Argument<Tensor>> inputs, std::span<const Tensor> outputs,
              const RunOptions& options) {
  runtime::reporting_out_of_memory([&] {
    BoundCall call(graph, inputs, options);
    call.accept(outputs);
    call.execute(outputs);
  });
}

std::vector<StepProfile> profile(const Graph& graph, const Inputs& inputs, int runs) {
  if (runs < 1) fail(ErrorCode::invalid_input, "profile: runs must be at least 1, but is {}", runs);
  return runtime::reporting_out_of_memory([&] {
    const RunOptions no_limits;
    BoundCall call(graph, inputs.list(), no_limits);
    const std::vector<runtime::Step>& steps = call.plan().steps;
    const std::vector<Tensor> outputs = call.new_outputs();
    call.execute(outputs);  // takes the page faults

    std::vector<std::vector<double>> samples(steps.size());
    for (int repeat = 0; repeat < runs; ++repeat) {
      std::vector<double> seconds(steps.size());
      call.execute(outputs, seconds);
      for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(seconds[i]);
    }
    std::vector<StepProfile> profiles;
    for (size_t i = 0; i < steps.size(); ++i) {
      // The steps of a band take turns, so they are reported as one.
      if (steps[i].band.producers == 0) profiles.emplace_back();
      StepProfile& entry = profiles.back();
      entry.kernel += (entry.kernel.empty() ? "" : "+") + steps[i].kernel->name;
      entry.sources.insert(entry.sources.end(), steps[i].sources.begin(), steps[i].sources.end());
      entry.seconds += median(std::move(samples[i]));
      entry.flops += steps[i].flops;
      entry.bytes += steps[i].bytes;
    }
    return profiles;
  });
}

}  // namespace jitney
