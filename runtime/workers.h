#pragma once

#include <cstdint>
#include <functional>

namespace jitney::runtime {

/// The CPUs that this process may use, by its affinity and its container's quota.
int available_cpus();

/// Offers `work` to up to `count` of TBB's workers. They may come late or never (after `fork`, none come),
/// so `work` must own what it touches, and the caller must be able to finish alone.
void invite_workers(int count, const std::function<void()>& work);

/// Calls `body(0..count-1)` on the caller and up to `threads - 1` workers, and rethrows the first exception.
/// The caller never runs other TBB tasks while it waits, so it may hold locks.
void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& body);

}  // namespace jitney::runtime
