# Part of Jitney's build under pip. For scripts/wheel it is a project of its own, over a finished build.
cmake_minimum_required(VERSION 3.25)
project(jitney_python LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
  include(${root}/cmake/SelfContained.cmake)
  add_library(jitney SHARED IMPORTED)
  set_target_properties(jitney PROPERTIES IMPORTED_LOCATION ${JITNEY_BUILD_DIR}/lib/libjitney.so
                                          INTERFACE_INCLUDE_DIRECTORIES ${root}/include)
  add_library(jitney_runtime SHARED IMPORTED)
  set_target_properties(jitney_runtime PROPERTIES IMPORTED_LOCATION ${JITNEY_BUILD_DIR}/lib/libjitney_runtime.so)
  add_executable(jitney_cli IMPORTED)
  set_target_properties(jitney_cli PROPERTIES IMPORTED_LOCATION ${JITNEY_BUILD_DIR}/bin/jitney)
  file(GLOB ort_library ${JITNEY_BUILD_DIR}/bindings/ort/libonnxruntime.so.*.*)
  if(ort_library)
    set(ort_target jitney_ort)
    add_library(jitney_ort SHARED IMPORTED)
    set_target_properties(jitney_ort PROPERTIES IMPORTED_LOCATION ${ort_library})
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN jitney
                    core/custom.cpp core/graphs.cpp core/interpreter.cpp core/module.cpp core/passes.cpp
                    core/plain_calls.cpp core/state.cpp core/tensors.cpp core/tracing.cpp)
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(_core PRIVATE jitney)
# nanobind optimizes for size, which does not go with the library's precompiled headers.
set_target_properties(_core PROPERTIES COMPILE_WARNING_AS_ERROR "${JITNEY_WARNINGS_AS_ERRORS}"
                                       DISABLE_PRECOMPILE_HEADERS ON)

set(native ${PROJECT_BINARY_DIR}/native)
jitney_self_contained(wheel_libraries FOLDER ${native} TARGETS _core jitney_cli ${ort_target} CARRY "${JITNEY_CARRY}")
install(DIRECTORY ${native}/ DESTINATION jitney USE_SOURCE_PERMISSIONS COMPONENT wheel
        PATTERN contents.txt EXCLUDE PATTERN libonnxruntime.* EXCLUDE)

# The wheel jitney-onnxruntime adds the package onnxruntime, whose library uses those of the package jitney.
if(ort_target)
  cmake_path(GET ort_library FILENAME name)
  install(DIRECTORY ${root}/bindings/ort/python/package/ DESTINATION onnxruntime COMPONENT ort_wheel)
  install(FILES ${root}/LICENSE DESTINATION jitney/licenses COMPONENT ort_wheel)
  install(PROGRAMS ${native}/${name} DESTINATION onnxruntime/capi COMPONENT ort_wheel)
  install(CODE "execute_process(COMMAND ${PATCHELF_PROGRAM} --force-rpath --set-rpath $ORIGIN/../../jitney
                  \"\${CMAKE_INSTALL_PREFIX}/onnxruntime/capi/${name}\" COMMAND_ERROR_IS_FATAL ANY)"
          COMPONENT ort_wheel)
endif()

set(light ${PROJECT_BINARY_DIR}/light)
jitney_self_contained(light_wheel_libraries LIGHT FOLDER ${light} TARGETS _core CARRY "${JITNEY_CARRY}")
install(DIRECTORY ${light}/ DESTINATION jitney USE_SOURCE_PERMISSIONS COMPONENT light_wheel EXCLUDE_FROM_ALL
        PATTERN contents.txt EXCLUDE)
install(FILES ${CMAKE_CURRENT_SOURCE_DIR}/../../LICENSE DESTINATION jitney/licenses COMPONENT light_wheel EXCLUDE_FROM_ALL)
