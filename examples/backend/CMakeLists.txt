cmake_minimum_required(VERSION 3.25)
project(panels LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(jitney 0.1 REQUIRED)
endif()
add_library(panels MODULE panels.cpp)
target_link_libraries(panels PRIVATE jitney::plugin)

add_executable(use_panels use_panels.cpp)
target_link_libraries(use_panels PRIVATE jitney::jitney)
