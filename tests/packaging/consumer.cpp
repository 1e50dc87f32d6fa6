#include <jitney/jitney.h>

#include <iostream>

namespace jt = jitney;

int main() {
  const jt::Graph graph = jt::graph([](jt::Value x) { return jt::sum(x * x); });
  const float result = jt::run(graph, {jt::Tensor::of({3.0F, 4.0F}, {2})})[0].data<float>()[0];
  std::cout << "3 * 3 + 4 * 4 = " << result << '\n';
  try {
    jt::run(graph, {});
  } catch (const jt::Error& error) {
    std::cout << "an error crosses the library's boundary: " << error.what() << '\n';
    return result == 25 ? 0 : 1;
  }
  return 1;
}
