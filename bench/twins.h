#pragma once

#include <string_view>

#include "jitney/graph.h"

namespace jitney::bench {

/// "minilm" or "resnet50": the architecture of the suite's model of that name, written with the public ops.
/// The weights are random, and not those of the exported file.
Graph make_twin(std::string_view model, const Options& options);

}  // namespace jitney::bench
