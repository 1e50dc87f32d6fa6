#pragma once

#include <algorithm>
#include <string>

#include "jit/ops/support.h"

namespace jitney::jit {

/// A host call that runs `task(launch, index)` for each index below `count`, at about `cycles_each`.
template <class Task>
Value host_tasks(std::string name, int64_t count, double cycles_each, const std::vector<Value>& inputs,
                 const TensorType& result, Task task) {
  const auto run = [count, task = std::move(task)](const runtime::HostLaunch& launch) {
    for (int64_t index = launch.begin; index < std::min(launch.end, count); ++index) task(launch, index);
  };
  return host_call({std::move(name), run, std::max<int64_t>(count, 1), cycles_each * count}, inputs, result);
}

/// A host call that gives `element(launch, index)` for each element of its result, which has the shape of the
/// first input. The result's type follows from the function's, and may be std::string.
template <class Function>
Value host_map(std::string name, const std::vector<Value>& inputs, Function element) {
  using Result = std::invoke_result_t<Function, const runtime::HostLaunch&, int64_t>;
  // About what it takes to hash or copy a short string.
  constexpr double cycles_each = 100;
  const Shape& shape = shape_of(inputs[0]);
  if constexpr (std::is_same_v<Result, std::string>) {
    return host_tasks(std::move(name), shape.elements(), cycles_each, inputs, {DType::string, shape},
                      [element](const runtime::HostLaunch& launch, int64_t at) {
                        launch.result<runtime::StringHandle>()[at] = launch.strings.add(element(launch, at));
                      });
  } else {
    return host_tasks(std::move(name), shape.elements(), cycles_each, inputs, {dtype_of<Result>, shape},
                      [element](const runtime::HostLaunch& launch, int64_t at) {
                        launch.result<Result>()[at] = element(launch, at);
                      });
  }
}

inline std::string_view text_at(const runtime::HostLaunch& launch, size_t input, int64_t at) {
  return runtime::text_of(launch.input<runtime::StringHandle>(input)[at]);
}

}  // namespace jitney::jit
