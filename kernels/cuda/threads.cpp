#include "kernels/cuda/threads.h"

#include <bit>
#include <numeric>

#include "kernels/cuda/families.h"
#include "kernels/ir/scalar.h"

namespace jitney::kernels::cuda {

Reg thread_index(Builder& b) { return b.convert(b.call("thread_index", {i32}, {}), b.target().index); }
Reg block_index(Builder& b) { return b.convert(b.call("block_index", {i32}, {}), b.target().index); }
Reg shared_memory(Builder& b) { return b.call("shared_memory", pointer_type, {}); }

Reg quotient(Reg number, int divisor) {
  const auto size = static_cast<unsigned>(divisor);
  return divisor > 1 && std::has_single_bit(size) ? number >> std::countr_zero(size) : number / divisor;
}

Reg remainder(Reg number, int divisor) {
  return divisor > 1 && std::has_single_bit(static_cast<unsigned>(divisor)) ? number & (divisor - 1)
                                                                            : number % divisor;
}

Reg product_of(Builder& b, const Regs& factors) {
  Reg product = b.index(1);
  for (Reg factor : factors) product = product * factor;
  return product;
}

Reg vector_of(const Regs& lanes) {
  if (lanes.size() == 1) return lanes[0];
  const auto middle = lanes.begin() + std::ssize(lanes) / 2;
  std::vector<int> order(lanes.size());
  std::iota(order.begin(), order.end(), 0);
  return lanes[0].builder->shuffle(vector_of({lanes.begin(), middle}), vector_of({middle, lanes.end()}),
                                   order);
}

Reg lane_of(Reg vector, int lane) { return vector.builder->shuffle(vector, vector, {lane}); }

void for_each_thread(Builder& b, Reg count, const std::function<void(Reg)>& body) {
  const Reg number = block_index(b) * plain_block.threads + thread_index(b);
  b.when(number < count, [&] { body(number); });
}

Reg exchange(const char* shuffle, Reg value, int argument) {
  Builder& b = *value.builder;
  const auto word = [&](Reg bits) {
    return b.intrinsic(shuffle, {bits, b.number({i32}, argument)}, {u32}, 1)[0];
  };
  const DType dtype = value.type().element;
  if (size_of(dtype) < 4) return cast(word(cast(value, u32)), dtype);
  if (size_of(dtype) == 4) return b.bitcast(word(b.bitcast(value, u32)), dtype);
  const Reg bits = b.bitcast(value, u64);
  const Reg low = b.convert(word(b.convert(bits, u32)), u64);
  const Reg high = b.convert(word(b.convert(bits >> 32, u32)), u64);
  return b.bitcast((high << 32) | low, dtype);
}

Reg combine_lanes(Reg value, int count, const std::function<Reg(Reg, Reg)>& combine) {
  for (int distance = count / 2; distance > 0; distance /= 2) {
    value = combine(value, exchange("shuffle_xor", value, distance));
  }
  return value;
}

Reg scan_lanes(Reg value, const std::function<Reg(Reg, Reg)>& combine) {
  const Reg lane = remainder(thread_index(*value.builder), warp_size);
  for (int distance = 1; distance < warp_size; distance *= 2)
    value = select(lane >= distance, combine(exchange("shuffle_up", value, distance), value), value);
  return value;
}

}  // namespace jitney::kernels::cuda
