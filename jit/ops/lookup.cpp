#include "jit/ops/lookup.h"

#include "jit/ops/host_tasks.h"

namespace jitney::jit {

Value find_keys(std::string_view op, std::shared_ptr<const runtime::KeyIndex> index, Value x,
                IfUnknown if_unknown) {
  const DType dtype = index->dtype();
  if (dtype != (is_float(x.dtype()) ? f64 : is_integer(x.dtype()) ? i64 : x.dtype())) {
    reject(op, "its keys are {}, but it got {}",
           dtype == f64   ? "floats"
           : dtype == i64 ? "integers"
                          : "strings",
           describe(x));
  }
  const auto find = [op = std::string(op), index = std::move(index), if_unknown](auto key) {
    const int64_t position = index->find(key);
    if (position == index->size() && if_unknown == IfUnknown::fail)
      reject(op, "\"{}\" is not among its keys", key);
    return position;
  };
  return host_map(
      "find_keys", {cast(x, dtype)}, [find, dtype](const runtime::HostLaunch& launch, int64_t at) {
        if (dtype == DType::string) return find(text_at(launch, 0, at));
        return dtype == f64 ? find(launch.input<double>(0)[at]) : find(launch.input<int64_t>(0)[at]);
      });
}

}  // namespace jitney::jit
