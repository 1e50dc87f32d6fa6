#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "jitney/api.h"

namespace jitney {

/// Why a call failed. The names and numbers are stable.
enum class ErrorCode {
  invalid_input = 1,
  invalid_model,
  unsupported,
  not_prepared,
  cancelled,
  deadline,
  out_of_memory,
  closed,
  internal,
};

JITNEY_API std::string_view to_string(ErrorCode code);

/// Every failure that Jitney reports. A graph stays usable after one.
class JITNEY_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace jitney
