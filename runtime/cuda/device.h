#pragma once

namespace jitney::runtime::cuda {

/// The compute capability of a GPU, as 90 for sm_90. Opens the driver, and throws `unsupported` saying what
/// is missing if there is no driver or no such device.
int architecture_of(int device);

}  // namespace jitney::runtime::cuda
