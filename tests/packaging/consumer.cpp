// Takes the path of MiniLM or of its bundle, and the first number that it should give for "hello".
#include <jitney/jitney.h>
#include <jitney/testing.h>

#include <iostream>

namespace jt = jitney;

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const auto row = [](int64_t a, int64_t b, int64_t c) { return jt::Tensor::of({a, b, c}, {1, 3}); };
  const jt::Inputs hello = {
      {"input_ids", row(101, 7592, 102)}, {"attention_mask", row(1, 1, 1)}, {"token_type_ids", row(0, 0, 0)}};
  const float first = jt::run(jt::load(arguments[1]), hello)[0].data<float>()[0];
  std::cout << "MiniLM from C++: " << first << '\n';
  const jt::Tensor expected = jt::Tensor::scalar(std::stof(arguments[2]));
  if (jt::testing::find_difference(jt::Tensor::scalar(first), expected, {1e-4, 0, 0})) return 1;

#ifdef WITHOUT_COMPILER
  return 0;
#else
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
#endif
}
