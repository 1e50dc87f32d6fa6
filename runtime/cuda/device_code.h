#pragma once

#include <string>

namespace jitney::runtime::cuda {

/// A cubin with one kernel, which has the name of its Kernel. Making one needs no driver.
class DeviceCode {
 public:
  explicit DeviceCode(std::string cubin) : cubin_(std::move(cubin)) {}

  const std::string& cubin() const { return cubin_; }

 private:
  std::string cubin_;
};

}  // namespace jitney::runtime::cuda
