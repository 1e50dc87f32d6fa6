# A stand-in for libcuda.so.1 that runs kernels' source text on the host. It is never installed.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_stand_in SHARED ${sources})
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(cuda_stand_in SYSTEM PRIVATE ${CUDA_HEADER_DIR})
target_link_libraries(cuda_stand_in PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# GCC starts in a third of Clang's time, which is most of what a small kernel costs.
find_program(STAND_IN_COMPILER NAMES g++ ${CMAKE_CXX_COMPILER} REQUIRED)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_DEFINITIONS
  "STAND_IN_COMPILER=\"${STAND_IN_COMPILER}\";STAND_IN_SOURCE_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}\"")
set_target_properties(cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_stand_in)

if(TARGET jitney_backend_cublaslt)
  file(STRINGS ${CUBLASLT_HEADER_DIR}/cublas_api.h cublas_major REGEX "define CUBLAS_VER_MAJOR")
  string(REGEX MATCH "[0-9]+" cublas_major "${cublas_major}")
  add_library(cublaslt_stand_in SHARED cublaslt/library.cpp)
  target_include_directories(cublaslt_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(cublaslt_stand_in SYSTEM PRIVATE ${CUBLASLT_HEADER_DIR})
  target_link_libraries(cublaslt_stand_in PRIVATE cuda_stand_in)
  set_target_properties(cublaslt_stand_in PROPERTIES
    OUTPUT_NAME cublasLt SOVERSION ${cublas_major} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_stand_in)
endif()
