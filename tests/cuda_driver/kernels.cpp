#include "kernels.h"

#include <dlfcn.h>
#include <elf.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <utility>

namespace stand_in {
namespace {

namespace fs = std::filesystem;

struct Library {
  /// By the hash of the cubin.
  std::map<size_t, fs::path> sources;
  std::set<std::string> seen;
  std::map<size_t, Kernel> kernels;
  std::vector<Kernel*> uncompiled;
};

Library& library = *new Library;

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Elf64_Ehdr header_of(const void* image) {
  Elf64_Ehdr header;
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) throw std::runtime_error("the image is not a cubin");
  std::memcpy(&header, image, sizeof header);
  return header;
}

size_t length_of(const Elf64_Ehdr& header) {
  return std::max(header.e_shoff + header.e_shnum * header.e_shentsize,
                  header.e_phoff + header.e_phnum * header.e_phentsize);
}

bool is_ptx(const void* image) { return std::memcmp(image, "//", 2) == 0; }

size_t hash_of(const void* image) {
  const auto* start = static_cast<const char*>(image);
  return std::hash<std::string_view>()(is_ptx(image) ? start
                                                     : std::string_view(start, length_of(header_of(image))));
}

int architecture_of(const void* image) {
  const std::string directive = ".target sm_";
  if (is_ptx(image))
    return std::stoi(std::strstr(static_cast<const char*>(image), directive.c_str()) + directive.size());
  // CUDA 13 moved the architecture to the second byte.
  const Elf64_Ehdr header = header_of(image);
  return static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
}

fs::path emit_dir() {
  const char* folder = std::getenv("JITNEY_EMIT_DIR");
  if (folder == nullptr)
    throw std::runtime_error("JITNEY_EMIT_DIR is not set, so no kernel's source can be found");
  return folder;
}

void index_new_files(std::string_view extension) {
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(emit_dir(), ignored)) {
    if (!file.path().native().ends_with(extension) || !library.seen.insert(file.path()).second) continue;
    // Another thread may be writing it.
    const std::string cubin = read_file(file);
    if (cubin.size() >= sizeof(Elf64_Ehdr) &&
        (is_ptx(cubin.data()) || cubin.size() >= length_of(header_of(cubin.data()))))
      library.sources[hash_of(cubin.data())] = fs::path(file).replace_extension(".cu");
  }
}

Kernel parse(const void* image, std::string source) {
  Kernel kernel{.architecture = architecture_of(image), .is_ptx = is_ptx(image)};
  constexpr std::string_view macro = "JITNEY_KERNEL(";
  const size_t start = source.find(macro);
  if (start == std::string::npos) throw std::runtime_error("the source holds no JITNEY_KERNEL");
  // Between the launch bound and the name, stored bundles have other arguments than today's kernels.
  const size_t name = source.find(") ", start) + 2;
  kernel.launch_bound = std::stoi(source.substr(start + macro.size()));
  constexpr std::string_view cluster = "__cluster_dims__(";
  if (const size_t found = source.find(cluster, start); found < name)
    kernel.cluster = std::stoi(source.substr(found + cluster.size()));
  std::istringstream text(source.substr(name));
  std::string parameters;
  std::getline(std::getline(text, kernel.name, '('), parameters, ')');
  text = std::istringstream(parameters);
  for (std::string parameter; std::getline(text, parameter, ',');)
    kernel.pointers.push_back(parameter.find('*') != std::string::npos);
  kernel.source = std::move(source);
  return kernel;
}

std::string batch_text(const std::vector<Kernel*>& kernels) {
  std::string text = "#include \"jitney_prelude.cuh\"\n";
  for (size_t index = 0; index < kernels.size(); ++index) {
    const Kernel& kernel = *kernels[index];
    std::vector<std::string> arguments;
    for (const bool is_pointer : kernel.pointers)
      arguments.push_back(fmt::format("{}p[{}]", is_pointer ? "(char*)" : "", arguments.size()));
    text += fmt::format(
        "namespace kernel{0} {{\n#line 1 \"{1}\"\n{2}\n}}\n"
        "extern \"C\" void entry{0}(const i64* p) {{ kernel{0}::{1}({3}); }}\n",
        index, kernel.name, kernel.source, fmt::join(arguments, ", "));
  }
  return text;
}

void compile(const std::vector<Kernel*>& kernels) {
  static int batches = 0;
  // Apart from the real prelude, which lies beside the sources.
  const fs::path stem = emit_dir() / "stand-in" / fmt::format("{}-{}", getpid(), batches++);
  fs::create_directories(stem.parent_path());
  const std::string source = stem.string() + ".cpp";
  const std::string object = stem.string() + ".so";
  std::ofstream(source) << batch_text(kernels);
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&find_kernel), &self);
  const char* const command[] = {STAND_IN_COMPILER,
                                 "-std=c++17",
                                 "-O0",
                                 "-ffp-contract=off",
                                 "-fno-exceptions",
                                 "-fno-asynchronous-unwind-tables",
                                 "-w",
                                 "-pipe",
                                 "-fPIC",
                                 "-shared",
                                 "-nostdlib",
                                 "-Wl,-Bsymbolic",
                                 "-I",
                                 STAND_IN_SOURCE_DIR,
                                 source.c_str(),
                                 self.dli_fname,
                                 "-o",
                                 object.c_str(),
                                 nullptr};
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char**>(command), environ) == 0) {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
  }
  if (status != 0) throw std::runtime_error(source + " does not compile");
  void* handle = dlopen(object.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  for (size_t index = 0; index < kernels.size(); ++index)
    kernels[index]->entry =
        reinterpret_cast<KernelEntry>(dlsym(handle, fmt::format("entry{}", index).c_str()));
  fs::remove(source);
  fs::remove(object);
}

}  // namespace

Kernel& find_kernel(const void* image) {
  const size_t hash = hash_of(image);
  if (const auto known = library.kernels.find(hash); known != library.kernels.end()) return known->second;
  const char* extension = is_ptx(image) ? ".ptx" : ".cubin";
  if (!library.sources.contains(hash)) index_new_files(extension);
  if (!library.sources.contains(hash)) {
    library.seen.clear();  // a file may have been replaced
    index_new_files(extension);
  }
  if (!library.sources.contains(hash)) throw std::runtime_error("the cubin is not in " + emit_dir().string());
  Kernel& kernel = library.kernels[hash] = parse(image, read_file(library.sources[hash]));
  library.uncompiled.push_back(&kernel);
  return kernel;
}

KernelEntry entry_of(Kernel& kernel) {
  if (kernel.entry != nullptr) return kernel.entry;
  // A kernel whose batch failed gets a try of its own.
  if (std::ranges::count(library.uncompiled, &kernel) == 0) library.uncompiled.push_back(&kernel);
  compile(std::exchange(library.uncompiled, {}));
  return kernel.entry;
}

}  // namespace stand_in
