// The values of options, which the C API takes as texts.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "boundary.h"

namespace jitney::c {

inline const std::string& only_one(const std::vector<std::string>& texts, const char* option) {
  if (texts.size() != 1) refuse("the option {} takes one value, but got {}", option, texts.size());
  return texts[0];
}

/// Nothing unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> number_in(const std::string& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace jitney::c
