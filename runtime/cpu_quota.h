#pragma once

#include <filesystem>
#include <optional>

namespace jitney::runtime {

/// The tightest CPU quota, rounded up, of the control groups that `membership` lists and of their ancestors.
std::optional<int> cpu_quota(const std::filesystem::path& membership = "/proc/self/cgroup",
                             const std::filesystem::path& mount = "/sys/fs/cgroup");

}  // namespace jitney::runtime
