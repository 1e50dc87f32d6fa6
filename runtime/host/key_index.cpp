#include "runtime/host/key_index.h"

#include <bit>
#include <cmath>

namespace jitney::runtime {
namespace {

/// The same for both zeros, and for every NaN.
int64_t bits_of(double key) { return std::isnan(key) ? -1 : key == 0 ? 0 : std::bit_cast<int64_t>(key); }

}  // namespace

KeyIndex::KeyIndex(Tensor keys) : keys_(std::move(keys)) {
  for (int64_t at = 0; at < size(); ++at) {
    if (dtype() == DType::string) {
      texts_[keys_.string_at(at)] = at;
    } else {
      numbers_[dtype() == f64 ? bits_of(keys_.data<double>()[at]) : keys_.data<int64_t>()[at]] = at;
    }
  }
}

int64_t KeyIndex::find(int64_t key) const {
  const auto found = numbers_.find(key);
  return found == numbers_.end() ? size() : found->second;
}

int64_t KeyIndex::find(double key) const { return find(bits_of(key)); }

int64_t KeyIndex::find(std::string_view key) const {
  const auto found = texts_.find(key);
  return found == texts_.end() ? size() : found->second;
}

}  // namespace jitney::runtime
