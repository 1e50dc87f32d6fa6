#include "runtime/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "runtime/arithmetic.h"

namespace jitney::runtime {
namespace {

/// Version 2 has "QUOTA PERIOD" in one file, version 1 has two files. No limit reads "max" or -1.
std::optional<int> quota_of(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(ceil_div(quota, period));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  std::optional<int> tightest;
  const auto consider = [&](const std::filesystem::path& group) {
    if (const auto quota = quota_of(group)) tightest = std::min(*quota, tightest.value_or(*quota));
  };
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // A container often sees its own group as the root, whatever the path says.
    std::filesystem::path group = controllers.empty() ? mount : mount / "cpu";
    consider(group);
    for (const auto& part : std::filesystem::path(path).relative_path()) consider(group /= part);
  }
  return tightest;
}

}  // namespace jitney::runtime
