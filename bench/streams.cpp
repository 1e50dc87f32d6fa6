// Serves many streams of one model on one thread, as an audio callback would. Each stream makes the calls of
// a script, and the slots that those keep are its state, which is updated in place.

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "confinement.h"
#include "jitney/prepare.h"
#include "json.h"
#include "refuse.h"
#include "script.h"
#include "tensor_file.h"

namespace jitney::bench {
namespace {

using cli::Json;

class Stream {
 public:
  Stream(const Script& script, const Outputs& example) : script_(script) {
    const ScriptCall& first = script.calls.at(0);
    for (const Tensor& output : example) outputs_.push_back(output.clone());
    for (const size_t slot : first.inputs) inputs_.emplace_back(script.values[slot]);
    is_state_.resize(inputs_.size());
    for (const auto [output, slot] : first.kept) {
      const size_t input = std::ranges::find(first.inputs, slot) - first.inputs.begin();
      inputs_.at(input).value = outputs_[output] = script.values[slot].clone();
      is_state_[input] = true;
    }
  }

  void take(const ScriptCall& call) {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (!is_state_[input]) inputs_[input].value = script_.values[call.inputs[input]];
    }
    run_into(call.graph, inputs_, outputs_);
  }

  bool ends_with(const std::vector<Tensor>& slots) const {
    return std::ranges::all_of(script_.calls[0].kept, [&](const ScriptCall::Kept& kept) {
      return cli::bytes_of(outputs_[kept.output]) == cli::bytes_of(slots[kept.slot]);
    });
  }

 private:
  const Script& script_;
  std::vector<Argument<Tensor>> inputs_;
  std::vector<bool> is_state_;
  std::vector<Tensor> outputs_;
};

Json serve(const std::filesystem::path& path, int count) {
  const Script script = read_script(path, {.threads = 1});
  const ScriptCall& first = script.calls.at(0);
  for (const ScriptCall& call : script.calls) {
    if (count < 1 || call.graph.state() != first.graph.state() || call.greedy) {
      cli::refuse("expected at least one stream, and a script that only repeats one model");
    }
  }
  prepare(first.graph, inputs_of(first, script.values));
  const Outputs example = run(first.graph, inputs_of(first, script.values));

  std::vector<Stream> streams;
  streams.reserve(count);
  for (int stream = 0; stream < count; ++stream) streams.emplace_back(script, example);
  std::vector<double> latencies(script.calls.size() * count);
  const auto take_turns = [&] {
    auto latency = latencies.begin();
    for (const ScriptCall& call : script.calls) {
      for (Stream& stream : streams) {
        const cli::Stopwatch watch;
        stream.take(call);
        *latency++ = watch.seconds();
      }
    }
  };
  const Conduct conduct = run_confined([&] { Stream(script, example).take(first); }, take_turns);
  if (conduct.system_call) cli::refuse("the thread made system call number {}", *conduct.system_call);

  const std::vector<Tensor> expected = play(script);
  if (!std::ranges::all_of(streams, [&](const Stream& stream) { return stream.ends_with(expected); })) {
    cli::refuse("a state that was updated in place differs from one that was passed on");
  }
  std::ranges::sort(latencies);
  const auto quantile = [&](const char* name, double share) {
    return Json::array({name, latencies[std::ceil(share * std::ssize(latencies)) - 1]});
  };
  const Json seconds = Json::array(
      {quantile("p50", 0.5), quantile("p99", 0.99), quantile("p99.9", 0.999), quantile("worst", 1)});
  return {{"calls", latencies.size()}, {"seconds", seconds}, {"allocations", conduct.allocations}};
}

}  // namespace
}  // namespace jitney::bench

int main(int argc, char** argv) {
  try {
    if (argc != 3) jitney::cli::refuse("usage: jitney_bench_streams SCRIPT STREAMS");
    std::cout << jitney::bench::serve(argv[1], std::stoi(argv[2])) << std::endl;
    _exit(0);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    _exit(1);
  }
}
