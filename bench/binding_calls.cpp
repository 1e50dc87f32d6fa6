// C++'s side of harness/bindings.py, which describes the arguments and the requests.

#include <iostream>

#include "jitney/jitney.h"
#include "timing.h"

namespace jitney::bench {
namespace {

constexpr int64_t length = 128;
constexpr int64_t tiny_size = 8;
/// So that reading the clock is lost in a sample.
constexpr int tiny_calls_in_sample = 1000;

using Call = std::function<void()>;

Call tiny_call(bool by_name, const Options& options) {
  const Graph tiny = graph([](Value a, Value b) { return a * b + 1; }, options);
  const Inputs inputs{{by_name ? "0" : "", Tensor::zeros(f32, {tiny_size})},
                      {by_name ? "1" : "", Tensor::zeros(f32, {tiny_size})}};
  return [tiny, inputs, outputs = run(tiny, inputs).values()] { run_into(tiny, inputs, outputs); };
}

Call model_call(const std::filesystem::path& path, const Options& options) {
  return [model = load(path, options), ones = std::vector<int64_t>(length, 1)] {
    run(model,
        {{"input_ids", Tensor::of(ones, {1, length})}, {"attention_mask", Tensor::of(ones, {1, length})}});
  };
}

double median_seconds(const Call& call, int calls_in_sample, double seconds) {
  std::vector<double> samples;
  for (const cli::Stopwatch turn; samples.empty() || turn.seconds() < seconds;) {
    const cli::Stopwatch sample;
    for (int i = 0; i < calls_in_sample; ++i) call();
    samples.push_back(sample.seconds());
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2] / calls_in_sample;
}

void serve(const std::string& workload, const Options& options) {
  const bool is_tiny = workload.starts_with("tiny");
  const Call call = is_tiny ? tiny_call(workload == "tiny-named", options) : model_call(workload, options);
  for (double seconds = 0; std::cin >> seconds;) {
    std::cout << median_seconds(call, is_tiny ? tiny_calls_in_sample : 1, seconds) << std::endl;
  }
}

}  // namespace
}  // namespace jitney::bench

int main(int count, char** arguments) {
  if (count != 3) return 2;
  try {
    jitney::bench::serve(arguments[1], {.threads = std::stoi(arguments[2])});
  } catch (const std::exception& error) {
    std::cerr << "jitney_bench_calls: " << error.what() << '\n';
    return 1;
  }
}
