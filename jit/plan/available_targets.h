#pragma once

#include "runtime/settings.h"

namespace jitney::jit {

/// Drops the targets that this machine cannot use, and fills in `cuda_architecture`. Throws `unsupported`
/// for an unknown kind, and if nothing but an implied CPU is left.
void keep_available_targets(runtime::Settings& settings);

}  // namespace jitney::jit
