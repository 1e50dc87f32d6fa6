#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

// The tests get a disk cache of their own, so that they neither see nor fill the user's.
int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  std::string cache = testing::TempDir() + "jitney-tests-XXXXXX";
  if (mkdtemp(cache.data()) == nullptr) {
    std::perror(cache.c_str());
    return EXIT_FAILURE;
  }
  setenv("JITNEY_CACHE_DIR", cache.c_str(), 1);
  unsetenv("JITNEY_CACHE_LAYERS");
  unsetenv("JITNEY_CACHE_LIMIT");

  const int status = RUN_ALL_TESTS();
  std::error_code ignored;
  std::filesystem::remove_all(cache, ignored);
  return status;
}
