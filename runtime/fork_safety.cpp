#include "runtime/fork_safety.h"

#include <pthread.h>

#include <array>
#include <atomic>

#include "runtime/arithmetic.h"

namespace jitney::runtime {
namespace {

struct alignas(cache_line) PaddedMutex {
  std::mutex mutex;
};

// Enough that busy owners rarely meet, and fewer than the locks that ThreadSanitizer lets one thread hold.
constinit std::array<PaddedMutex, 32> pool;
constinit std::atomic<size_t> handed_out = 0;
constinit std::atomic<uint64_t> generation = 0;

void lock_all() {
  for (PaddedMutex& entry : pool) entry.mutex.lock();
}

void unlock_all() {
  for (PaddedMutex& entry : pool) entry.mutex.unlock();
}

void enter_child() {
  ++generation;
  unlock_all();
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(lock_all, unlock_all, enter_child); }

}  // namespace

std::mutex& fork_safe_mutex() { return pool[handed_out++ % pool.size()].mutex; }

uint64_t fork_generation() { return generation.load(); }

}  // namespace jitney::runtime
