#include "jit/graph/weight.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/counters.h"
#include "runtime/fail.h"
#include "runtime/fork_safety.h"
#include "runtime/memory.h"

namespace jitney::jit {
namespace {

// Below this, sharing and accounting cost more than the bytes that they would save.
constexpr int64_t smallest_shared_bytes = 1024;

const cache::Hash original_form{};

/// The same tensor, counted in `weight_bytes` for as long as it lives.
Tensor counted(const Tensor& tensor) {
  const int64_t bytes = tensor.bytes();
  if (bytes < smallest_shared_bytes && tensor.owner()) return tensor;
  runtime::Counters::process().add(runtime::Counter::weight_bytes, bytes);
  // The deleter itself lives as long as any weak pointer does, so it has to let go by hand.
  const std::shared_ptr<const void> owner(
      tensor.raw(), [bytes, memory = tensor.owner()](const void*) mutable {
        memory.reset();
        runtime::Counters::process().add(runtime::Counter::weight_bytes, -bytes);
      });
  return Tensor::view(tensor.dtype(), tensor.raw(), tensor.shape(), owner);
}

bool is_partly_subnormal(const Tensor& data) {
  // A sample will do, because training leaves them in whole rows or columns. The gap is prime, to meet every
  // column.
  constexpr size_t run = 16;
  constexpr size_t gap = 509;
  static constexpr float ordinary = 0x1p-20F;
  if (data.dtype() != f32 || data.bytes() < smallest_shared_bytes) return false;
  const std::span<const float> values = data.values<float>();
  bool found = false;
  for (size_t start = 0; start + run <= values.size() && !found; start += gap) {
    // By the bits, which the caller's floating-point mode does not affect.
    for (const float value : values.subspan(start, run))
      found |= (std::bit_cast<uint32_t>(value) << 1) - 1 < 0xffffff;
  }
  return found && std::ranges::any_of(values, [](float value) { return std::fabs(value) > ordinary; });
}

template <class Byte>
std::pair<int, int> range_of(const Tensor& data) {
  // Unlike std::minmax_element, this becomes vector code.
  Byte lowest = std::numeric_limits<Byte>::max();
  Byte highest = std::numeric_limits<Byte>::min();
  for (const Byte value : data.values<Byte>()) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return {lowest, highest};
}

/// The weights that are alive in this process.
class Registry {
 public:
  static Registry& instance() {
    static auto* registry = new Registry;  // never destroyed: calls may be in flight at exit
    return *registry;
  }

  std::shared_ptr<Weight> find(const cache::Hash& key) {
    const std::lock_guard lock(mutex_);
    const auto found = weights_.find(key);
    return found == weights_.end() ? nullptr : found->second.lock();
  }

  /// Gives `weight`, or the one that got there first.
  std::shared_ptr<Weight> publish(const cache::Hash& key, std::shared_ptr<Weight> weight) {
    const std::lock_guard lock(mutex_);
    if (weights_.size() >= sweep_at_) {
      std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * weights_.size() + 64;
    }
    std::weak_ptr<Weight>& slot = weights_[key];
    if (auto earlier = slot.lock()) return earlier;
    slot = weight;
    return weight;
  }

 private:
  std::mutex& mutex_ = runtime::fork_safe_mutex();
  std::unordered_map<cache::Hash, std::weak_ptr<Weight>> weights_;
  size_t sweep_at_ = 0;
};

}  // namespace

Weight::Weight(Tensor data, const cache::Hash& hash)
    : type_(data.type()),
      hash_(hash),
      has_dead_parts_(is_partly_subnormal(data)),
      byte_range_(data.dtype() == u8   ? range_of<uint8_t>(data)
                  : data.dtype() == i8 ? range_of<int8_t>(data)
                                       : std::pair(0, 0)),
      owns_alone_(data.owner().use_count() == 1),
      stored_(counted(data)) {}

std::shared_ptr<Weight> Weight::adopt(Tensor data) {
  const bool holds_strings = data.dtype() == DType::string;
  if (holds_strings) data = data.clone();  // it may point to another weight's
  const cache::Hash contents = holds_strings ? cache::Hasher().add_all(data.strings()).finish()
                                             : cache::hash_bytes(data.raw(), data.bytes());
  const cache::Hash hash = cache::Hasher().add(contents).add(data.dtype()).add_all(data.shape()).finish();
  const bool shared = data.bytes() >= smallest_shared_bytes;
  auto weight = std::make_shared<Weight>(std::move(data), hash);
  return shared ? Registry::instance().publish(hash, std::move(weight)) : weight;
}

std::shared_ptr<Weight> Weight::derive(const cache::Hash& recipe, const std::function<Tensor()>& compute) {
  if (auto known = Registry::instance().find(recipe)) return known;
  return Registry::instance().publish(recipe, adopt(compute()));
}

Tensor Weight::find_or_make(const cache::Hash& key, const std::function<Tensor()>& make) {
  if (const auto found = forms_.find(key); found != forms_.end()) {
    const WeakTensor& form = found->second;
    if (auto owner = form.owner.lock()) {
      return Tensor::view(form.type.dtype, form.data, form.type.shape, std::move(owner));
    }
  }
  Tensor made = counted(make());
  std::erase_if(forms_, [](const auto& entry) { return entry.second.owner.expired(); });
  forms_[key] = {made.type(), made.raw(), made.owner()};
  return made;
}

Tensor Weight::plain() {
  if (incomplete_)
    fail(ErrorCode::out_of_memory, "memory ran out while a weight was packed: load the model again");
  return unpack_ ? find_or_make(original_form, [&] { return unpack_(stored_); }) : stored_;
}

Tensor Weight::tensor() {
  const std::lock_guard lock(mutex_);
  return plain();
}

Tensor Weight::packed(const cache::Hash& key, const Pack& pack, Unpack unpack) {
  const std::lock_guard lock(mutex_);
  const bool last_use = unpack && !unpack_ && owns_alone_ && stored_.owner().use_count() == 1;
  const Spend spend = [&](void* start, int64_t bytes) {
    if (!last_use) return;
    incomplete_ = true;
    runtime::discard_pages(start, bytes);
  };
  Tensor form = find_or_make(key, [&] { return pack(plain(), spend); });
  if (unpack && !unpack_) {
    // Plans that read the original keep it alive, and later ones find it here.
    forms_[original_form] = {type_, stored_.raw(), stored_.owner()};
    stored_ = form;
    unpack_ = std::move(unpack);
    incomplete_ = false;
  }
  return form;
}

}  // namespace jitney::jit
