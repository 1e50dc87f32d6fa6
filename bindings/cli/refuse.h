#pragma once

#include <fmt/core.h>

#include <utility>

#include "jitney/error.h"

namespace jitney::cli {

/// Throws `invalid_input`.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::invalid_input, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace jitney::cli
