#pragma once

#include "runtime/plan.h"

namespace jitney::runtime::cuda {

/// Call it once on a finished plan that has steps on a GPU. Needs no driver: what the plan keeps on a device
/// goes there when it first runs.
void attach_device_plan(Plan& plan, int architecture);

}  // namespace jitney::runtime::cuda
