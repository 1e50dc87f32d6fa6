// A model as a server would hold it: prepared before traffic, never compiling in a request, with deadlines.

#include <jitney/jitney.h>
#include <jitney/prepare.h>

#include <chrono>
#include <iostream>

namespace jt = jitney;
using namespace std::chrono_literals;

namespace {

void serve(const jt::Graph& encoder, int64_t length) {
  const jt::Tensor ones = jt::Tensor::of(std::vector<int64_t>(length, 1), {1, length});
  std::cout << "length " << length << ": ";
  try {
    const jt::Outputs outputs =
        jt::run(encoder, {ones, ones, ones}, {.deadline = std::chrono::steady_clock::now() + 60s});
    std::cout << to_string(outputs[0].type()) << '\n';
  } catch (const jt::Error& error) {
    std::cout << to_string(error.code()) << ": " << error.what() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: serving MINILM.onnx");
  const jt::Graph encoder = jt::load(argv[1], {.strict = jt::Strict::no_trace});
  jt::prepare_ranges(encoder, "batch_size=1, sequence_length=1..16");
  serve(encoder, 12);
  serve(encoder, 40);

  // Longer requests become possible while the short ones are being served.
  std::future<void> longer =
      jt::prepare_in_background(encoder, jt::types_over(encoder, "batch_size=1, sequence_length=17..48"));
  serve(encoder, 7);
  longer.get();
  serve(encoder, 40);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
