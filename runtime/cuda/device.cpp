#include "runtime/cuda/device.h"

#include "runtime/fail.h"

namespace jitney::runtime::cuda {

int architecture_of(int) { fail(ErrorCode::unsupported, "this build cannot run on a GPU"); }

}  // namespace jitney::runtime::cuda
