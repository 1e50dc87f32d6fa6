#pragma once

#include <map>
#include <mutex>
#include <string>

#include "runtime/cuda/device.h"

namespace jitney::runtime::cuda {

/// A cubin with one kernel, which has the name of its Kernel. Making one needs no driver.
class DeviceCode {
 public:
  explicit DeviceCode(std::string cubin) : cubin_(std::move(cubin)) {}

  const std::string& cubin() const { return cubin_; }

  /// The kernel, loaded once on each device, and allowed that much dynamic shared memory.
  Function function_on(int device, const std::string& name, int shared_bytes);

 private:
  struct Loaded {
    OwnedModule module;
    Function function = nullptr;
    /// What a kernel may use without asking.
    int shared_bytes = 48 * 1024;
  };

  std::string cubin_;
  std::mutex mutex_;
  std::map<int, Loaded> loaded_;
};

}  // namespace jitney::runtime::cuda
