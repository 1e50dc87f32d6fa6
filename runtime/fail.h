#pragma once

#include <fmt/core.h>

#include <utility>

#include "jitney/error.h"

namespace jitney {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

/// Checks one of Jitney's own invariants. A user's mistake gets `fail` and a message that names it.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) fail(ErrorCode::internal, "internal error: expected that {}", invariant);
}

}  // namespace jitney
