#pragma once

#include <string>

#include "jit/graph/node.h"

namespace jitney::jit {

/// The word that a node's line in the text of a graph begins with, such as "reduce.add".
std::string operation_name(const Node& node);

}  // namespace jitney::jit
