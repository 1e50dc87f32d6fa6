cmake_minimum_required(VERSION 3.25)
project(custom_operator LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(jitney 0.1 REQUIRED)
endif()
add_executable(custom_operator custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE jitney::jitney)
