#include <minizip/unzip.h>

#include <array>
#include <cstdio>
#include <memory>

#include "refuse.h"
#include "tensor_file.h"

namespace jitney::cli {
namespace {

using Archive = std::unique_ptr<void, decltype(&unzClose)>;

Archive open_archive(std::string_view bytes) {
  zlib_filefunc64_def functions{};
  fill_fopen64_filefunc(&functions);
  functions.zopen64_file = [](voidpf, const void* source, int) -> voidpf {
    const auto& view = *static_cast<const std::string_view*>(source);
    return fmemopen(const_cast<char*>(view.data()), view.size(), "rb");
  };
  Archive archive(unzOpen2_64(&bytes, &functions), unzClose);
  if (!archive) refuse("the .npz archive is damaged or cut short");
  return archive;
}

NamedTensor read_member(unzFile archive) {
  std::array<char, 4096> path{};
  const bool opens = unzGetCurrentFileInfo64(archive, nullptr, path.data(), path.size() - 1, nullptr, 0,
                                             nullptr, 0) == UNZ_OK &&
                     unzOpenCurrentFile(archive) == UNZ_OK;
  if (!opens) refuse("the .npz archive is damaged");
  std::string_view name = path.data();
  constexpr std::string_view suffix = ".npy";
  if (!name.ends_with(suffix)) refuse("the archive holds {:?}, which is no .npy file", name);
  name.remove_suffix(suffix.size());

  // In pieces, so that a wrong size in the directory costs no memory.
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  int count = 0;
  while ((count = unzReadCurrentFile(archive, piece.data(), piece.size())) > 0)
    bytes.append(piece.data(), count);
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK) refuse("the array {:?} is damaged", name);
  return {std::string(name), decode_npy(bytes)};
}

}  // namespace

std::vector<NamedTensor> decode_npz(std::string_view bytes) {
  const Archive archive = open_archive(bytes);
  std::vector<NamedTensor> arrays;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    if (status != UNZ_OK) refuse("the .npz archive is damaged");
    arrays.push_back(read_member(archive.get()));
  }
  return arrays;
}

}  // namespace jitney::cli
