#include "jitney/load.h"

#include "jit/onnx/node_range.h"
#include "jit/onnx/resolve.h"
#include "runtime/fail.h"

namespace jitney {
namespace onnx {
namespace {

/// `mapping` keeps `content` alive if it comes from `file`.
Graph load_model(std::string_view content, const File* file, std::shared_ptr<const char> mapping,
                 runtime::Settings settings) {
  auto counters = std::make_shared<runtime::Counters>();
  WeightReader weights(content, file);
  Model model;
  {
    const runtime::ScopedTimer timer(*counters, runtime::Counter::read_time);
    model = resolve(proto::parse_model(content), weights);
    pin_nodes(model, settings.pins);
    weights.hash_structure();
    mapping.reset();
  }
  const cache::Hash identity = weights.read_large(settings.threads, *counters);
  return jit::make_graph(make_function(std::move(model), identity.hex()), std::move(settings),
                         std::move(counters));
}

}  // namespace
}  // namespace onnx

Graph load(const std::filesystem::path& path, const Options& options) {
  if (path.native().find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_input, "load: the path holds a NUL; pass a model's contents as a span of bytes");
  }
  runtime::Settings settings = runtime::Settings::resolve(options);
  const onnx::File file(path);
  std::shared_ptr<const char> mapping = file.map();
  const std::string_view content(mapping.get(), file.size());
  try {
    return onnx::load_model(content, &file, std::move(mapping), std::move(settings));
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", path.string(), error.what());
  }
}

Graph load(std::span<const std::byte> bytes, const Options& options) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return onnx::load_model(content, nullptr, nullptr, runtime::Settings::resolve(options));
}

}  // namespace jitney
