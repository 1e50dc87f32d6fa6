#pragma once

#include <string>

#include "jit/graph/node.h"

namespace jitney::jit {

/// The word that a node's line in the text of a graph begins with, such as "reduce.add".
std::string operation_name(const Node& node);

/// The name of the model's node, escaped as in C++ so that it is one line of UTF-8.
std::string source_text(const Node& node);

}  // namespace jitney::jit
