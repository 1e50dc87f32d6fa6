// Exits while other threads run, trace, compile and link. It passes by not crashing.

#include <jitney/jitney.h>

#include <cstdlib>
#include <thread>

namespace jt = jitney;

namespace {

void call_for_ever(const jt::Graph& graph, int64_t rows, int64_t step) {
  for (int64_t call = 0;; ++call)
    jt::run(graph, {jt::Tensor::zeros(jt::f32, {rows + step * (call % 500), 256})});
}

/// Its destructor runs after those of all that the calls set up, and gives them time to trip over that.
struct SlowExit {
  ~SlowExit() { std::this_thread::sleep_for(std::chrono::milliseconds(300)); }
} slow_exit;

}  // namespace

int main() try {
  const jt::Tensor weight = jt::Tensor::zeros(jt::f32, {256, 256});
  const jt::Graph graph =
      jt::graph([=](jt::Value x) { return jt::softmax(jt::gelu(jt::matmul(x, weight)) + x); },
                {.specialize = jt::Specialize::exact, .max_plans = 4, .disk_cache = false});
  std::thread(call_for_ever, graph, 100, 0).detach();
  std::thread(call_for_ever, graph, 101, 2).detach();
  std::thread(call_for_ever, graph, 102, 2).detach();
  while (graph.stats().plans_built < 4) std::this_thread::sleep_for(std::chrono::milliseconds(1));
} catch (const std::exception&) {
  return EXIT_FAILURE;
}
