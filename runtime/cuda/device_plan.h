#pragma once

#include <map>
#include <mutex>

#include "runtime/cuda/driver.h"
#include "runtime/plan.h"

namespace jitney::runtime::cuda {

/// A cubin runs on its own generation alone, from its own revision on.
inline bool runs_on(int compiled_for, int architecture) {
  return compiled_for / 10 == architecture / 10 && compiled_for <= architecture;
}

/// Call it once on a finished plan that has steps on a GPU. Needs no driver: what the plan keeps on a device
/// goes there when it first runs.
void attach_device_plan(Plan& plan, int architecture);

/// What a plan keeps on one GPU.
struct LoadedPlan {
  /// By step; null for all but kernels.
  std::vector<Function> functions;
  /// By step: whether it starts before the kernel in front of it has ended, and waits for that itself.
  std::vector<bool> starts_early;
  /// By constant; null for those that only the host reads.
  std::vector<std::shared_ptr<void>> constants;
};

class DevicePlan {
 public:
  /// Steps [begin, end): one copy, or as many neighbours as run on one side.
  struct Run {
    size_t begin;
    size_t end;
  };

  DevicePlan(const Plan& plan, int architecture);

  const std::vector<Run>& runs() const { return runs_; }
  /// Whether a kernel may report a DeviceFault.
  bool has_checks() const { return has_checks_; }

  /// Whether there is such a device, and it runs the plan's code.
  bool can_run_on(int device) const;
  /// Loads the kernels and uploads the constants, once for each device.
  std::shared_ptr<const LoadedPlan> load(const Plan& plan, int device);

 private:
  int architecture_;
  std::vector<Run> runs_;
  bool has_checks_ = false;
  std::mutex mutex_;
  std::map<int, std::shared_ptr<const LoadedPlan>> loaded_;
};

}  // namespace jitney::runtime::cuda
