#include "picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace jitney::cli {
namespace {

// In pixels. The arcs lie in the margin.
constexpr int margin = 130;
constexpr int box_width = 760;
constexpr int box_height = 34;
constexpr int row_height = 42;
constexpr int top = 40;

/// XML cannot hold control characters or bad UTF-8 at all, so those are escaped as in C++.
std::string as_xml(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string xml;
  for (const char letter : std::string_view(quoted).substr(1, quoted.size() - 2))
    xml += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  return xml;
}

/// The profile has one entry for the steps that take turns, which is given to the first of them.
std::vector<double> seconds_of(const std::vector<InspectedStep>& steps,
                               const std::vector<StepProfile>& times) {
  std::vector<double> seconds;
  size_t entry = 0;
  for (const InspectedStep& step : steps)
    seconds.push_back(step.joins_previous || entry == times.size() ? 0 : times[entry++].seconds);
  return seconds;
}

}  // namespace

std::string draw_steps(const std::vector<InspectedStep>& steps, const std::vector<StepProfile>& times) {
  const std::vector<double> seconds = seconds_of(steps, times);
  double longest = 1e-12;
  for (const double time : seconds) longest = std::max(longest, time);
  const auto top_of = [](int64_t step) { return top + row_height * step; };
  std::vector<std::string> targets;
  const auto colour = [&](const std::string& target, double share) {
    if (std::ranges::count(targets, target) == 0) targets.push_back(target);
    // The golden angle keeps any number of hues apart.
    return fmt::format("hsl({},70%,{:.0f}%)",
                       (210 + 137 * (std::ranges::find(targets, target) - targets.begin())) % 360,
                       93 - 35 * share);
  };

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" font-size="12">)"
      "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      margin + box_width + 10, top_of(std::ssize(steps)));
  for (int64_t index = 0; index < std::ssize(steps); ++index) {
    const InspectedStep& step = steps[index];
    const int64_t y = top_of(index);
    for (const int64_t from : step.reads) {
      const double bulge = std::min<double>(margin, 20 * std::sqrt(index - from));
      svg += fmt::format(
          "<path d=\"M{0} {1}C{2:.0f} {1} {2:.0f} {3} {0} {3}\" fill=\"none\" stroke=\"gray\"/>\n", margin,
          top_of(from) + box_height - 8, margin - bulge, y + 8);
    }
    const std::string time = times.empty()         ? ""
                             : step.joins_previous ? ", timed with the step above"
                                                   : fmt::format(", {:.1f} us", seconds[index] * 1e6);
    const std::string sources = as_xml(fmt::format("{}", fmt::join(step.sources, ", ")));
    // The inner image cuts long names off, and its title shows them whole.
    svg += fmt::format(
        R"(<svg x="{}" y="{}" width="{}" height="{}"><title>{}</title><rect width="100%" height="100%" rx="5" fill="{}"/>)"
        R"(<text x="8" y="14">{}: {} on {}{}</text><text x="8" y="28" font-size="10">{}</text></svg>)"
        "\n",
        margin, y, box_width, box_height, sources, colour(step.target, seconds[index] / longest), index,
        as_xml(step.kernel), as_xml(step.target), time, sources);
  }
  for (size_t index = 0; index < targets.size(); ++index) {
    svg += fmt::format(
        R"(<rect x="{}" y="10" width="16" height="16" fill="{}"/><text x="{}" y="23">{}</text>)"
        "\n",
        margin + 120 * index, colour(targets[index], 0.6), margin + 120 * index + 22, as_xml(targets[index]));
  }
  return svg + "</svg>\n";
}

}  // namespace jitney::cli
