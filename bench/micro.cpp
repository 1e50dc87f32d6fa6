// Single kernels, and the overhead of a call. JITNEY_THREADS and JITNEY_CPU choose what they run on.

#include <benchmark/benchmark.h>

#include "inputs.h"
#include "jitney/jitney.h"
#include "timing.h"

namespace jitney::bench {
namespace {

Tensor random(const Shape& shape) { return cli::made_up_tensor({f32, shape}); }

const MachinePeaks& peaks() {
  static const MachinePeaks measured = measure_peaks();
  return measured;
}

/// Times cached calls into the caller's outputs. Returns the seconds that one took.
double time_into(benchmark::State& state, const Graph& graph, const Inputs& inputs) {
  const std::vector<Tensor> outputs = run(graph, inputs).values();
  const cli::Stopwatch watch;
  for ([[maybe_unused]] auto iteration : state) run_into(graph, inputs, outputs);
  return watch.seconds() / static_cast<double>(state.iterations());
}

void time_arithmetic(benchmark::State& state, const Graph& graph, const Inputs& inputs,
                     int64_t multiply_adds) {
  const double peak = peaks().flops_per_second;
  const double rate = 2 * static_cast<double>(multiply_adds) / time_into(state, graph, inputs);
  state.counters["GFLOP/s"] = rate / 1e9;
  state.counters["of_peak"] = rate / peak;
}

/// For a function that reads one tensor and writes another of its size.
void time_traffic(benchmark::State& state, const Graph& graph, const Tensor& x) {
  const double peak = peaks().bytes_per_second;
  const double rate = 2 * static_cast<double>(x.bytes()) / time_into(state, graph, {x});
  state.counters["GB/s"] = rate / 1e9;
  state.counters["of_peak"] = rate / peak;
}

Graph tiny_graph() {
  return graph([](Value a, Value b) { return a * b + 1; });
}

void call_into(benchmark::State& state) { time_into(state, tiny_graph(), {random({8}), random({8})}); }
BENCHMARK(call_into);

void call_allocating(benchmark::State& state) {
  const Graph tiny = tiny_graph();
  const Tensor x = random({8});
  run(tiny, {x, x});
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(run(tiny, {x, x}));
}
BENCHMARK(call_allocating);

void in_microseconds(benchmark::internal::Benchmark* timed) {
  timed->UseRealTime()->Unit(benchmark::kMicrosecond);
}

constexpr int64_t row_width = 1024;

/// 256 MiB, far beyond the caches.
const Tensor& large_tensor() {
  static const Tensor tensor = random({65536, row_width});
  return tensor;
}

void bandwidth_chain(benchmark::State& state) {
  time_traffic(state, graph([](Value x) { return clip(relu(x * 1.5 + 0.25) * x - abs(x), -1, 1); }),
               large_tensor());
}
BENCHMARK(bandwidth_chain)->Apply(in_microseconds);

void bandwidth_softmax(benchmark::State& state) {
  time_traffic(state, graph([](Value x) { return softmax(x); }), large_tensor());
}
BENCHMARK(bandwidth_softmax)->Apply(in_microseconds);

void bandwidth_layer_norm(benchmark::State& state) {
  const Tensor scale = random({row_width});
  const Tensor bias = random({row_width});
  time_traffic(state, graph([=](Value x) { return layer_norm(x, scale, bias); }), large_tensor());
}
BENCHMARK(bandwidth_layer_norm)->Apply(in_microseconds);

void bandwidth_rms_norm(benchmark::State& state) {
  const Tensor scale = random({row_width});
  time_traffic(state, graph([=](Value x) { return rms_norm(x, scale); }), large_tensor());
}
BENCHMARK(bandwidth_rms_norm)->Apply(in_microseconds);

void bandwidth_rms_norm_as_expression(benchmark::State& state) {
  const auto norm = [scale = random({row_width})](Value x) {
    return compute({x.size(0), row_width}, [&](Value i, Value j) {
      const Value squares = sum_over(row_width, [&](Value k) { return square(at(x, i, k)); });
      return at(x, i, j) / sqrt(squares / row_width + 1e-5) * at(scale, j);
    });
  };
  time_traffic(state, graph(norm), large_tensor());
}
BENCHMARK(bandwidth_rms_norm_as_expression)->Apply(in_microseconds);

void kernel_matmul(benchmark::State& state) {
  const int64_t rows = state.range(0);
  const Tensor weight = random({state.range(1), state.range(2)});
  time_arithmetic(state, graph([=](Value x) { return matmul(x, weight); }), {random({rows, state.range(1)})},
                  rows * weight.elements());
}
BENCHMARK(kernel_matmul)
    ->ArgNames({"rows", "in", "out"})
    ->Args({1, 2048, 1000})
    ->Args({16, 384, 1536})
    ->Args({128, 384, 1536})
    ->Args({128, 768, 768})
    ->Args({128, 3072, 768})
    ->Args({1024, 1024, 1024})
    ->Apply(in_microseconds);

/// The image goes in and out channels-last, as it does between the layers of a network.
void kernel_conv(benchmark::State& state) {
  const int64_t side = state.range(0);
  const int64_t channels = state.range(1);
  const int64_t window = state.range(2);
  const int64_t groups = state.range(3);
  const Tensor weight = random({channels, channels / groups, window, window});
  const Graph layer = graph([=](Value x) {
    return move_axis(relu(conv(move_axis(x, 3, 1), weight, {}, {.padding = {window / 2}, .groups = groups})),
                     1, 3);
  });
  time_arithmetic(state, layer, {random({1, side, side, channels})}, side * side * weight.elements());
}
BENCHMARK(kernel_conv)
    ->ArgNames({"side", "channels", "window", "groups"})
    ->Args({56, 64, 3, 1})
    ->Args({14, 256, 3, 1})
    ->Args({7, 512, 3, 1})
    ->Args({28, 256, 1, 1})
    ->Args({56, 144, 3, 144})
    ->Apply(in_microseconds);

void kernel_attention(benchmark::State& state) {
  const int64_t length = state.range(0);
  const Tensor x = random({1, 12, length, state.range(1)});
  const Graph layer = graph([](Value query, Value key, Value value) { return attention(query, key, value); });
  time_arithmetic(state, layer, {x, x.clone(), x.clone()}, 2 * length * x.elements());
}
BENCHMARK(kernel_attention)
    ->ArgNames({"length", "depth"})
    ->Args({128, 32})
    ->Args({197, 64})
    ->Args({1024, 64})
    ->Apply(in_microseconds);

}  // namespace
}  // namespace jitney::bench

BENCHMARK_MAIN();
