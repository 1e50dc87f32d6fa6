#include "runtime/workers.h"

#include <pthread.h>
#include <sched.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/control_groups.h"

namespace jitney::runtime {
namespace {

// TBB's workers do not survive a fork, and its state still counts on them.
std::atomic<bool> forked_from_pool = false;

tbb::task_arena& pool() {
  static tbb::task_arena* const arena = [] {
    pthread_atfork(nullptr, nullptr, [] { forked_from_pool = true; });
    return new tbb::task_arena(available_cpus(), 1);  // never destroyed: calls may be in flight at exit
  }();
  return *arena;
}

class ParallelLoop {
 public:
  ParallelLoop(int64_t count, const std::function<void(int64_t)>& body) : count_(count), body_(&body) {}

  /// `body_` is only touched under a claim, which the caller waits for.
  void work() {
    for (int64_t index = next_++; index < count_; index = next_++) {
      std::exception_ptr error;
      try {
        if (!failed_) (*body_)(index);
      } catch (...) {
        error = std::current_exception();
        failed_ = true;
      }
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = std::move(error);
      if (++done_ == count_) finished_.notify_one();
    }
  }

  void wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return done_ == count_; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  int64_t count_;
  const std::function<void(int64_t)>* body_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable finished_;
  int64_t done_ = 0;
  std::exception_ptr error_;
};

/// Carries work to a worker. TBB orders the two sides, but where ThreadSanitizer cannot see it.
struct Invitation {
  std::function<void()> work;
  std::atomic<int> pending;
};

}  // namespace

int available_cpus() {
  static const int count = [] {
    cpu_set_t allowed;
    const int affinity = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : static_cast<int>(std::thread::hardware_concurrency());
    return static_cast<int>(
        std::max<int64_t>(1, std::min<int64_t>(affinity, ControlGroups().cpu_quota().value_or(affinity))));
  }();
  return count;
}

void invite_workers(int count, const std::function<void()>& work) {
  count = std::min(count, available_cpus() - 1);
  if (count <= 0 || forked_from_pool) return;
  const auto invitation = std::make_shared<Invitation>(work);
  invitation->pending.store(count, std::memory_order_release);
  for (int i = 0; i < count; ++i) {
    pool().enqueue([invitation] {
      invitation->pending.fetch_sub(1, std::memory_order_acquire);
      invitation->work();
    });
  }
}

void parallel_for(int64_t count, int threads, const std::function<void(int64_t)>& body) {
  if (count <= 1 || threads <= 1) {
    for (int64_t index = 0; index < count; ++index) body(index);
    return;
  }
  const auto loop = std::make_shared<ParallelLoop>(count, body);
  invite_workers(static_cast<int>(std::min<int64_t>(count, threads)) - 1, [loop] { loop->work(); });
  loop->work();
  loop->wait();
}

}  // namespace jitney::runtime
