// Embeds sentences with a BERT-style ONNX model. The pooling is traced into the same graph as the model.

#include <jitney/jitney.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <sstream>

#include "costs.h"

namespace jt = jitney;

namespace {

struct Batch {
  std::vector<std::string> sentences;
  jt::Tensor ids;
  jt::Tensor mask;
};

/// Each line has a sentence, a tab, and its token ids. Short sentences are padded, and their padding masked.
Batch read_batch(const std::string& path) {
  Batch batch;
  std::vector<std::vector<int64_t>> rows;
  int64_t longest = 0;
  std::ifstream file(path);
  for (std::string sentence, ids; std::getline(file, sentence, '\t') && std::getline(file, ids);) {
    std::istringstream numbers(ids);
    rows.emplace_back(std::istream_iterator<int64_t>(numbers), std::istream_iterator<int64_t>());
    longest = std::max<int64_t>(longest, std::ssize(rows.back()));
    batch.sentences.push_back(sentence);
  }
  if (rows.empty()) throw std::runtime_error("found no sentences in " + path);

  batch.ids = jt::Tensor::zeros(jt::i64, {std::ssize(rows), longest});
  batch.mask = jt::Tensor::zeros(jt::i64, batch.ids.shape());
  for (size_t row = 0; row < rows.size(); ++row) {
    std::ranges::copy(rows[row], batch.ids.data<int64_t>() + row * longest);
    std::fill_n(batch.mask.data<int64_t>() + row * longest, rows[row].size(), 1);
  }
  return batch;
}

/// The cosine of each pair of sentences.
jt::Graph similarities_by(const jt::Graph& encoder) {
  return jt::graph([=](jt::Value ids, jt::Value mask) {
    const jt::Value segments = jt::zeros(ids.shape(), jt::i64);
    const jt::Value hidden =
        encoder({{"input_ids", ids}, {"attention_mask", mask}, {"token_type_ids", segments}})[0];
    const jt::Value weight = jt::unsqueeze(jt::cast(mask, jt::f32), -1);
    const jt::Value mean = jt::sum(hidden * weight, 1) / jt::sum(weight, 1);
    const jt::Value unit = mean / jt::sqrt(jt::sum(mean * mean, -1, true));
    return jt::matmul(unit, jt::transpose(unit));
  });
}

void print_similarities(const std::vector<std::string>& sentences, const jt::Tensor& cosines) {
  std::printf("\n");
  const float* cosine = cosines.data<float>();
  for (const std::string& sentence : sentences) {
    for (size_t other = 0; other < sentences.size(); ++other) std::printf("%6.2f", *cosine++);
    std::printf("   %s\n", sentence.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: embed_sentences MODEL.onnx TOKENS.txt [--costs-only]");
  const Batch batch = read_batch(argv[2]);

  const auto start = std::chrono::steady_clock::now();
  const jt::Graph similarities = similarities_by(jt::load(argv[1]));
  std::printf("%-12s %8.2f ms\n", "load", milliseconds_since(start));

  run_and_report("first call", similarities, {batch.ids, batch.mask});
  const jt::Tensor cosines = run_and_report("second call", similarities, {batch.ids, batch.mask})[0];
  if (argc == 3) print_similarities(batch.sentences, cosines);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
