#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/counters.h"
#include "runtime/plan.h"

namespace jitney::runtime {

/// Memory that is counted in `arena_bytes`.
class CountedMemory {
 public:
  explicit CountedMemory(Counters& counters) : counters_(counters) {}
  CountedMemory(const CountedMemory&) = delete;
  CountedMemory& operator=(const CountedMemory&) = delete;
  ~CountedMemory() { counters_.add(Counter::arena_bytes, -bytes_); }

  /// If it has to grow, its contents are lost.
  void reserve(int64_t bytes);
  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  int64_t bytes() const { return bytes_; }

 private:
  Counters& counters_;
  std::shared_ptr<void> memory_;
  int64_t bytes_ = 0;
};

/// The inputs of a call's current segment: the caller's tensors, or what earlier segments handed on. Its
/// blocks of memory serve call after call.
class Registers {
 public:
  explicit Registers(Counters& counters) : counters_(counters) {}

  /// Begins a call. An input is null where the call leaves it to its default.
  void assign(std::span<const Tensor* const> inputs);
  std::span<const void* const> inputs() const { return addresses_; }

  /// Memory for the outputs of a plan that has an exit.
  std::span<void* const> make_outputs(const Plan& plan);
  /// Once that plan has run, becomes the inputs of the next. Gives the contents that the exit reads.
  const void* hand_on(const Exit& exit);
  /// Copies the inputs that these outputs would overwrite.
  void set_aside(std::span<const Tensor> outputs);

  /// Makes room for what the plan hands on, or for a small state that it updates in place.
  void reserve(const Plan& plan);

 private:
  struct Block {
    explicit Block(Counters& counters) : memory(counters) {}
    CountedMemory memory;
    int users = 0;
  };
  struct Register {
    const void* data = nullptr;
    int64_t bytes = 0;
    /// Null for the caller's memory.
    Block* block = nullptr;
  };

  Register take(int64_t bytes);
  /// A copy, in a block of at least `capacity` bytes.
  Register moved(const Register& old, int64_t capacity);
  void append(Register& pile, const Register& row);
  static void release(std::vector<Register>& registers);
  void list_addresses();

  Counters& counters_;
  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<Register> inputs_;
  std::vector<Register> outputs_;
  std::vector<Register> next_;
  std::vector<const void*> addresses_;
  std::vector<void*> output_addresses_;
};

inline bool overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return std::max(first, second) < std::min(first + a_bytes, second + b_bytes);
}

}  // namespace jitney::runtime
