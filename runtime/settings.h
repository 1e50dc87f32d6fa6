#pragma once

#include <string>
#include <string_view>

#include "jitney/options.h"

namespace jitney::runtime {

/// Options with the environment and the defaults filled in: `threads` and `cache_limit` are positive, and
/// `cache_dir` is empty only if there is no folder to use.
struct Settings : Options {
  /// The CPU level asked for; empty for the host's.
  std::string cpu_level;

  /// Throws `invalid_input` or `unsupported` for an option or variable that it cannot take.
  static Settings resolve(const Options& options);

  /// Whether anyone listens, so that a message is worth composing.
  bool logs(std::string_view topic) const;
  void write_log(std::string_view topic, std::string_view message) const;
};

}  // namespace jitney::runtime
