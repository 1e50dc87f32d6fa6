// What the fuzzers have found lies in findings/TARGET/.
#include <gtest/gtest.h>

#include <filesystem>

#include "files.h"
#include "tests/fuzz/targets.h"

namespace jitney::fuzz {
namespace {

TEST(Fuzzing, FindsNothingTwice) {
  int replayed = 0;
  for (const Target& target : targets) {
    const auto folder = std::filesystem::path(JITNEY_TEST_SOURCES) / "fuzz/findings" / target.name;
    EXPECT_NO_THROW(try_input(target, "")) << target.name;
    if (!std::filesystem::exists(folder)) continue;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      EXPECT_NO_THROW(try_input(target, cli::read_file(file.path()))) << file.path();
      ++replayed;
    }
  }
  EXPECT_GT(replayed, 0);
}

}  // namespace
}  // namespace jitney::fuzz
