#include "bundle/files.h"

#include <algorithm>

#include "bundle/records.h"
#include "bundle/tar.h"
#include "cache/hash.h"
#include "runtime/fail.h"
#include "runtime/input_file.h"
#include "runtime/workers.h"

namespace jitney::bundle {
namespace {

int64_t count_blocks(std::string_view bytes) { return ceil_div(std::ssize(bytes), checksum_block); }

std::string checksum_of(std::string_view bytes, int64_t block) {
  const std::string_view part = bytes.substr(block * checksum_block, checksum_block);
  return cache::hash_bytes(part.data(), part.size()).hex();
}

[[noreturn]] void refuse_missing(std::string_view path) { refuse_damage(fmt::format("it lacks {}", path)); }

}  // namespace

Blob map_file(const std::filesystem::path& path) {
  const runtime::InputFile file(path);
  const std::shared_ptr<const char> mapping = file.map();
  return {std::string_view(mapping.get(), file.size()), mapping};
}

std::vector<std::string> checksums_of(std::string_view bytes, int threads) {
  std::vector<std::string> sums(count_blocks(bytes));
  runtime::parallel_for(std::ssize(sums), threads,
                        [&](int64_t block) { sums[block] = checksum_of(bytes, block); });
  return sums;
}

Files::Files(const std::function<std::optional<Blob>(const std::string&)>& find) {
  const std::optional<Blob> metadata = find(std::string(metadata_file));
  if (!metadata)
    fail(ErrorCode::invalid_model, "it is no bundle, or a damaged one: it lacks {}", metadata_file);
  for (ListedFile& listed : read_metadata(metadata->bytes)) {
    const std::optional<Blob> blob = find(listed.path);
    if (!blob) continue;
    if (std::ssize(blob->bytes) != listed.bytes ||
        count_blocks(blob->bytes) != std::ssize(listed.checksums)) {
      refuse_damage(
          fmt::format("{} has {} bytes, but should have {}", listed.path, blob->bytes.size(), listed.bytes));
    }
    files_[listed.path] = {*blob, std::move(listed.checksums)};
  }
}

Files Files::in_folder(const std::filesystem::path& folder) {
  Files files([&](const std::string& path) {
    std::error_code error;
    const bool is_absent = !std::filesystem::exists(folder / path, error) && !error;
    return is_absent ? std::nullopt : std::optional(map_file(folder / path));
  });
  files.folder_ = std::filesystem::absolute(folder);
  return files;
}

Files Files::in_archive(const Blob& archive) {
  const std::map<std::string, std::string_view> members = read_tar(archive.bytes);
  std::string folder;
  if (!members.empty() && !members.contains(std::string(metadata_file))) {
    const std::string& any = members.rbegin()->first;
    folder = any.substr(0, any.find('/') + 1);
  }
  return Files([&](const std::string& path) {
    const auto member = members.find(folder + path);
    return member == members.end() ? std::nullopt : std::optional(Blob{member->second, archive.owner});
  });
}

Files Files::linked(const CodeTable& table, std::string_view weights) {
  return Files([&](const std::string& path) -> std::optional<Blob> {
    if (path == weights_file) return Blob{weights};
    for (const CodeTable::File& file : std::span(table.files, table.file_count)) {
      if (path == file.path) return Blob{std::string_view(file.bytes, file.size)};
    }
    return std::nullopt;
  });
}

const Blob& Files::operator[](std::string_view path) const {
  const auto file = files_.find(path);
  if (file == files_.end()) refuse_missing(path);
  return file->second.blob;
}

void Files::verify_all_but_weights(int threads) const {
  std::vector<Block> blocks;
  for (const Map::value_type& file : files_) {
    if (file.first == weights_file) continue;
    for (int64_t index = 0; index < std::ssize(file.second.checksums); ++index)
      blocks.push_back({&file, index});
  }
  verify(blocks, threads);
}

void Files::verify_weights(std::span<const int64_t> indices, int threads) const {
  const auto file = files_.find(weights_file);
  if (file == files_.end()) refuse_missing(weights_file);
  std::vector<Block> blocks;
  for (const int64_t index : indices) {
    if (index < 0 || index >= std::ssize(file->second.checksums)) refuse_damage("weights.bin is too short");
    blocks.push_back({&*file, index});
  }
  verify(blocks, threads);
}

void Files::verify(const std::vector<Block>& blocks, int threads) {
  runtime::parallel_for(std::ssize(blocks), threads, [&](int64_t job) {
    const auto& [path, listed] = *blocks[job].file;
    if (checksum_of(listed.blob.bytes, blocks[job].index) != listed.checksums[blocks[job].index])
      refuse_damage(fmt::format("{} does not match its checksum", path));
  });
}

}  // namespace jitney::bundle
