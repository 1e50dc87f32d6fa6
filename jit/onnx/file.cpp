#include "jit/onnx/file.h"

#include <algorithm>
#include <system_error>

#include "runtime/fail.h"

namespace jitney::onnx {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) runtime::refuse_file(path, error.message());
  return real;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

fs::path locate_external_data(const fs::path& model, std::string_view location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty()) fail(ErrorCode::invalid_model, "its external data has no location");
  const fs::path folder = model.has_parent_path() ? model.parent_path() : ".";
  if (relative.is_relative() && *relative.begin() != "..") {
    fs::path real = real_path(folder / relative);
    if (is_within(real, real_path(folder)) || is_within(real, real_path(model).parent_path())) return real;
  }
  fail(ErrorCode::invalid_model, "its external data \"{}\" lies outside the model's folder", location);
}

}  // namespace jitney::onnx
