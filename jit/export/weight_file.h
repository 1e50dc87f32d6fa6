#pragma once

#include <unordered_map>

#include "cache/file.h"
#include "cache/hash.h"
#include "jitney/tensor.h"

namespace jitney::jit {

/// Writes weights.bin, with equal contents stored once.
class WeightFile {
 public:
  explicit WeightFile(cache::File file) : file_(std::move(file)) {}

  /// Gives the offset.
  int64_t add(const Tensor& tensor);

 private:
  cache::File file_;
  int64_t end_ = 0;
  std::unordered_map<cache::Hash, int64_t> offsets_;
};

}  // namespace jitney::jit
