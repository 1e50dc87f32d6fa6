#pragma once

#include <string>
#include <vector>

#include "jitney/inspect.h"
#include "jitney/profile.h"

namespace jitney::cli {

/// The steps as an SVG image, from top to bottom, with an arc for each result that is read. The hue shows a
/// step's target, and its depth the time, which `times` may lack.
std::string draw_steps(const std::vector<InspectedStep>& steps, const std::vector<StepProfile>& times);

}  // namespace jitney::cli
