#include "jit/onnx/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "runtime/fail.h"

namespace jitney::onnx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path, std::string_view reason) {
  fail(ErrorCode::invalid_model, "cannot read \"{}\": {}", path.string(), reason);
}

std::string last_error() { return std::generic_category().message(errno); }

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) refuse(path, error.message());
  return real;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(const fs::path& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) refuse(path, last_error());
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    refuse(path, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  size_ = status.st_size;
}

File::~File() { close(descriptor_); }

void File::read(int64_t offset, int64_t bytes, void* out) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(out) + done, bytes - done, offset + done);
    if (count == 0) refuse(path_, "it was cut short while being read");
    if (count < 0 && errno != EINTR) refuse(path_, last_error());
    done += std::max<ssize_t>(count, 0);
  }
}

std::shared_ptr<const char> File::map() const {
  if (size_ == 0) return nullptr;
  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) refuse(path_, last_error());
  return {static_cast<const char*>(start), [start, size = size_](const char*) { munmap(start, size); }};
}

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
