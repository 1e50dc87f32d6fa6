#pragma once

#include <string>
#include <string_view>

namespace jitney::cli {

/// Escapes the control characters, which a terminal would obey. A model's names may hold any.
std::string printable(std::string_view text);
/// The same for text of several lines.
std::string printable_lines(std::string_view text);

}  // namespace jitney::cli
