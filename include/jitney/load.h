#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "jitney/graph.h"

namespace jitney {

/// Reads an ONNX model, with any external data from its folder. Nothing is compiled, and the graph does not
/// need the files afterwards. Throws `invalid_model`, or `unsupported` with a list of all that is.
///
/// It also opens a bundle of one graph, as `load_graph` does. The light runtime opens nothing else.
JITNEY_API Graph load(const std::filesystem::path& path, const Options& options = {});

/// Copies an ONNX model or a bundle's tar file from memory. The model cannot have external data.
JITNEY_API Graph load(std::span<const std::byte> bytes, const Options& options = {});

inline Graph load(std::span<const uint8_t> bytes, const Options& options = {}) {
  return load(std::as_bytes(bytes), options);
}

}  // namespace jitney
