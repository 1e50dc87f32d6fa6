find_package(Threads REQUIRED)
find_package(TBB 2021 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
# Debian's RE2 has no CMake package, and its static archive cannot go into a shared library.
find_path(RE2_INCLUDE_DIR re2/re2.h REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)

find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-22)
if(LLVM_VERSION_MAJOR LESS 22)
  message(FATAL_ERROR "Jitney needs LLVM 22 or newer, and found ${LLVM_PACKAGE_VERSION} in ${LLVM_DIR}")
endif()
# Both code generators, so that a bundle can be built for either architecture.
llvm_map_components_to_libnames(JITNEY_LLVM_LIBRARIES orcjit orcdebugging X86codegen AArch64codegen)
# Debian's LLVM asks for Z3 by an absolute path, for a part that Jitney does not link.
get_target_property(support_libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER support_libraries EXCLUDE REGEX "z3")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${support_libraries}")
