#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace jitney::onnx {

/// A regular file, open for reading. Its failures are `invalid_model`.
class File {
 public:
  explicit File(const std::filesystem::path& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }
  /// Any number of threads may read at once.
  void read(int64_t offset, int64_t bytes, void* out) const;
  /// All of the file, until the pointer is dropped. Only the pages that are touched become resident.
  std::shared_ptr<const char> map() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  int64_t size_ = 0;
};

/// The file that a model names as external data. It must lie within the model's folder, or, if the model is a
/// symbolic link, within the folder of the link's target.
std::filesystem::path locate_external_data(const std::filesystem::path& model, std::string_view location);

}  // namespace jitney::onnx
