#pragma once

#include <cstddef>

namespace stand_in {

/// Saves the running fiber's stack pointer in `from`, and goes on with the one whose pointer is `to`.
/// `swapcontext` would pay a system call each time.
void switch_fiber(void** from, void* to) asm("stand_in_switch_fiber");

/// The stack pointer of a fiber that will start in `entry`, which must not return.
void* make_fiber(std::byte* stack_top, void (*entry)());

}  // namespace stand_in
