find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/packaging/")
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
