find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(packaging|programs)/")
add_executable(jitney_tests ${sources})
target_include_directories(jitney_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(jitney_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(jitney_tests PRIVATE jitney_jit_layer GTest::gmock TBB::tbb)

# Shards, so that `ctest -j` keeps every core busy without paying for a process for each test.
set(shard_count 4)
foreach(shard RANGE 1 ${shard_count})
  math(EXPR index "${shard} - 1")
  add_test(NAME shard_${shard}_of_${shard_count} COMMAND jitney_tests --gtest_brief=1)
  set_tests_properties(shard_${shard}_of_${shard_count} PROPERTIES
    TIMEOUT 1200 ENVIRONMENT "GTEST_TOTAL_SHARDS=${shard_count};GTEST_SHARD_INDEX=${index}")
endforeach()

# What happens at exit depends on how the shared library is linked, so this test is a program of its own.
add_executable(exit_in_flight programs/exit_in_flight.cpp)
target_link_libraries(exit_in_flight PRIVATE jitney::jitney Threads::Threads)
add_test(NAME exit_in_flight COMMAND exit_in_flight)
set_tests_properties(exit_in_flight PROPERTIES TIMEOUT 120)

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(bindings)
endif()
