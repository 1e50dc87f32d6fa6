# Parsing the standard library is nearly half of the time that the compiler and clang-tidy take. A build
# without this option shows whether each file includes what it needs.
function(jitney_share_precompiled_headers folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(is_exempt ${target} DISABLE_PRECOMPILE_HEADERS)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    get_target_property(own_headers ${target} PRECOMPILE_HEADERS)
    if(sources AND NOT own_headers AND NOT is_exempt AND NOT type STREQUAL UTILITY)
      target_precompile_headers(${target} REUSE_FROM jitney_headers)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    jitney_share_precompiled_headers(${child})
  endforeach()
endfunction()

# Programs and libraries can share the headers only if their code is generated alike.
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Xclang -fno-pch-timestamp>")

file(CONFIGURE OUTPUT generated/headers.cpp CONTENT "")
add_library(jitney_headers OBJECT ${PROJECT_BINARY_DIR}/generated/headers.cpp)
target_link_libraries(jitney_headers PRIVATE fmt::fmt)
foreach(header algorithm array atomic bit chrono cmath deque filesystem fstream functional map memory
               memory_resource mutex numeric optional random ranges set span sstream string thread
               unordered_map unordered_set variant vector fmt/format.h)
  target_precompile_headers(jitney_headers PRIVATE <${header}>)
endforeach()
cmake_language(DEFER CALL jitney_share_precompiled_headers ${PROJECT_SOURCE_DIR})
