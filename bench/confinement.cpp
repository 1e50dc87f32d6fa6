#include "confinement.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <exception>
#include <system_error>
#include <thread>

namespace {

thread_local int64_t allocations = 0;

}  // namespace

// These take the place of the C library's in the whole process, and pass the work on to it.
// NOLINTBEGIN(bugprone-reserved-identifier)
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}

void* realloc(void* memory, size_t size) noexcept {
  ++allocations;
  return __libc_realloc(memory, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory == nullptr ? ENOMEM : 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier)

namespace jitney::bench {
namespace {

std::atomic<bool> finished = false;
Conduct conduct;
std::exception_ptr failure;

[[noreturn]] void finish() {
  for (;;) finished.store(true, std::memory_order_release);
}

void forbid_system_calls() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    conduct.system_call = info->si_syscall;
    finish();
  };
  sock_filter trap_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP);
  const sock_fprog filter{1, &trap_all};
  if (sigaction(SIGSYS, &action, nullptr) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot install a seccomp filter");
  }
}

}  // namespace

Conduct run_confined(const std::function<void()>& warm_up, const std::function<void()>& work) {
  std::thread([&] {
    try {
      warm_up();
      forbid_system_calls();
      const int64_t before = allocations;
      work();
      conduct.allocations = allocations - before;
    } catch (...) {
      failure = std::current_exception();
    }
    finish();
  }).detach();
  while (!finished.load(std::memory_order_acquire))
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  if (failure) std::rethrow_exception(failure);
  return conduct;
}

}  // namespace jitney::bench
