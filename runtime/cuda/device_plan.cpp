#include "runtime/cuda/device_plan.h"

namespace jitney::runtime::cuda {

void attach_device_plan(Plan&, int) {}

}  // namespace jitney::runtime::cuda
