#include "runtime/registers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/arithmetic.h"
#include "runtime/memory.h"

namespace jitney::runtime {

void CountedMemory::reserve(int64_t bytes) {
  if (memory_ && bytes <= bytes_) return;
  memory_.reset();  // first, so that its pages can serve the larger one
  counters_.add(Counter::arena_bytes, -std::exchange(bytes_, 0));
  memory_ = allocate(bytes);
  bytes_ = bytes;
  counters_.add(Counter::arena_bytes, bytes);
}

Registers::Register Registers::take(int64_t bytes) {
  // The smallest free block that fits, or else the largest, which then grows.
  const auto misfit = [&](const Block* block) {
    const int64_t spare = block->memory.bytes() - bytes;
    return std::pair(spare < 0, std::abs(spare));
  };
  Block* best = nullptr;
  for (const std::unique_ptr<Block>& block : blocks_) {
    if (block->users == 0 && (best == nullptr || misfit(block.get()) < misfit(best))) best = block.get();
  }
  if (best == nullptr) best = blocks_.emplace_back(std::make_unique<Block>(counters_)).get();
  best->memory.reserve(round_up(std::max<int64_t>(bytes, 1), cache_line));
  best->users = 1;
  return {best->memory.data(), bytes, best};
}

Registers::Register Registers::moved(const Register& old, int64_t capacity) {
  Register copy = take(capacity);
  copy.bytes = old.bytes;
  if (old.bytes > 0) std::memcpy(copy.block->memory.data(), old.data, old.bytes);
  if (old.block != nullptr) --old.block->users;
  return copy;
}

void Registers::append(Register& pile, const Register& row) {
  const int64_t bytes = pile.bytes + row.bytes;
  if (pile.block == nullptr || pile.block->memory.bytes() < bytes) pile = moved(pile, 2 * bytes);
  std::memcpy(pile.block->memory.data() + pile.bytes, row.data, row.bytes);
  pile.bytes = bytes;
}

void Registers::release(std::vector<Register>& registers) {
  for (const Register& entry : registers) {
    if (entry.block != nullptr) --entry.block->users;
  }
  registers.clear();
}

void Registers::list_addresses() {
  addresses_.clear();
  for (const Register& input : inputs_) addresses_.push_back(input.data);
}

void Registers::assign(std::span<const Tensor* const> inputs) {
  // The call before may have ended anywhere, by an exception.
  for (const std::unique_ptr<Block>& block : blocks_) block->users = 0;
  for (std::vector<Register>* list : {&inputs_, &outputs_, &next_}) list->clear();
  for (const Tensor* input : inputs)
    inputs_.push_back(input ? Register{input->raw(), input->bytes()} : Register{});
  list_addresses();
}

std::span<void* const> Registers::make_outputs(const Plan& plan) {
  output_addresses_.clear();
  for (const TensorType& type : plan.outputs) {
    output_addresses_.push_back(outputs_.emplace_back(take(type.bytes())).block->memory.data());
  }
  return output_addresses_;
}

const void* Registers::hand_on(const Exit& exit) {
  for (const auto& [space, index, appended] : exit.transfers) {
    Register& next =
        next_.emplace_back(index < 0 ? Register{} : (space == Space::input ? inputs_ : outputs_)[index]);
    if (next.block != nullptr) ++next.block->users;
    for (const int32_t row : appended) append(next, outputs_[row]);
  }
  release(inputs_);
  release(outputs_);
  inputs_.assign(next_.begin(), next_.end());
  next_.clear();
  list_addresses();
  return inputs_.back().data;
}

void Registers::set_aside(std::span<const Tensor> outputs) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    Register& input = inputs_[index];
    const auto overwrites = [&](const Tensor& output) {
      return overlap(input.data, input.bytes, output.raw(), output.bytes());
    };
    if (std::ranges::none_of(outputs, overwrites)) continue;
    input = moved(input, input.bytes);
    addresses_[index] = input.data;
  }
}

void Registers::reserve(const Plan& plan) {
  constexpr int64_t largest_state = 64 * kib;
  constexpr size_t usual_count = 64;
  assign({});
  const size_t count =
      std::max({usual_count, plan.outputs.size(), plan.exit ? plan.exit->transfers.size() : 0});
  for (std::vector<Register>* list : {&inputs_, &outputs_, &next_}) list->reserve(count);
  addresses_.reserve(count);
  output_addresses_.reserve(count);
  // Twice, because the blocks of the segment before are still in use.
  for (int round = 0; round < 2; ++round) {
    for (const TensorType& type : plan.outputs) {
      if (plan.exit || type.bytes() <= largest_state) take(type.bytes());
    }
  }
}

}  // namespace jitney::runtime
