#pragma once

#include <cstdint>
#include <mutex>

namespace jitney::runtime {

/// A mutex that is never destroyed, and never locked in the child of a `fork`. It comes from a small pool,
/// so unrelated owners may share it: hold it briefly, and take no other lock and run no unknown destructor
/// under it.
std::mutex& fork_safe_mutex();

/// Grows in the child of each `fork`. Threads that were at work in an earlier generation are gone.
uint64_t fork_generation();

}  // namespace jitney::runtime
