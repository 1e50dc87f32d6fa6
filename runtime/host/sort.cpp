#include "runtime/host/sort.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace jitney::runtime {
namespace {

/// Works within `chosen`, so it allocates nothing.
template <class Key, class Less>
void select_positions(const Key* keys, int64_t length, std::span<int64_t> chosen, Less less) {
  const auto before = [&](int64_t a, int64_t b) {
    return less(keys[a], keys[b]) || (!less(keys[b], keys[a]) && a < b);
  };
  std::iota(chosen.begin(), chosen.end(), int64_t{0});
  if (std::ssize(chosen) < length) std::ranges::make_heap(chosen, before);
  Key worst = keys[chosen[0]];
  for (int64_t position = std::ssize(chosen); position < length; ++position) {
    if (!less(keys[position], worst)) continue;
    std::ranges::pop_heap(chosen, before);
    chosen.back() = position;
    std::ranges::push_heap(chosen, before);
    worst = keys[chosen[0]];
  }
  std::ranges::sort(chosen, before);
}

template <class Key, class Less>
HostCall sort_rows(int64_t rows, int64_t length, int64_t count, Less less) {
  const double comparisons = static_cast<double>(count) * std::log2(count + 1);
  return {.name = "sort",
          .run =
              [=](const HostLaunch& launch) {
                for (int64_t row = launch.begin; row < launch.end; ++row) {
                  select_positions(launch.input<Key>(0) + row * length, length,
                                   std::span(launch.result<int64_t>() + row * count, count), less);
                }
              },
          .tasks = rows,
          .cycles = static_cast<double>(rows) * (static_cast<double>(length) + 20 * comparisons)};
}

bool precedes(StringHandle a, StringHandle b) { return text_of(a) < text_of(b); }

template <class Key, class Less>
HostCall sort_records_of(int64_t count, int64_t width, Less less) {
  return {.name = "sort", .run = [=](const HostLaunch& launch) {
            const auto record = [&](int64_t row) {
              return std::span(launch.input<Key>(0) + row * width, width);
            };
            const std::span order(launch.result<int64_t>(), count);
            std::iota(order.begin(), order.end(), int64_t{0});
            std::ranges::sort(order, [&](int64_t a, int64_t b) {
              if (std::ranges::lexicographical_compare(record(a), record(b), less)) return true;
              return a < b && !std::ranges::lexicographical_compare(record(b), record(a), less);
            });
          }};
}

}  // namespace

HostCall sort_records(DType dtype, int64_t count, int64_t width) {
  if (dtype == DType::string) return sort_records_of<StringHandle>(count, width, precedes);
  return dtype == u32 ? sort_records_of<uint32_t>(count, width, std::less())
                      : sort_records_of<uint64_t>(count, width, std::less());
}

HostCall sort_keys(DType dtype, int64_t rows, int64_t length, int64_t count) {
  HostCall call = dtype == u32 ? sort_rows<uint32_t>(rows, length, count, std::less())
                               : sort_rows<uint64_t>(rows, length, count, std::less());
  call.sorts_keys = true;
  return call;
}

HostCall sort_strings(int64_t rows, int64_t length, int64_t count, bool descending) {
  return sort_rows<StringHandle>(rows, length, count, [=](StringHandle a, StringHandle b) {
    return descending ? precedes(b, a) : precedes(a, b);
  });
}

}  // namespace jitney::runtime
