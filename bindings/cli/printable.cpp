#include "printable.h"

#include <fmt/core.h>

namespace jitney::cli {
namespace {

std::string escape_controls(std::string_view text, std::string_view kept) {
  const auto byte = [&](size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    // U+0080 to U+009F are controls too.
    if (byte(at) == 0xc2 && byte(at + 1) >= 0x80 && byte(at + 1) < 0xa0) {
      escaped += fmt::format("\\x{:02x}", byte(++at));
    } else if ((byte(at) >= ' ' && byte(at) != 0x7f) || kept.find(text[at]) != std::string_view::npos) {
      escaped += text[at];
    } else {
      escaped += text[at] == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte(at));
    }
  }
  return escaped;
}

}  // namespace

std::string printable(std::string_view text) { return escape_controls(text, ""); }

std::string printable_lines(std::string_view text) { return escape_controls(text, "\n\t"); }

}  // namespace jitney::cli
