#include "grid.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "fiber.h"
#include "memory.h"
#include "race_detector.h"
#include "runtime/float_mode.h"

namespace stand_in {
namespace {

// Unoptimized code has a slot for every value. The odd part spreads the stacks over the cache's sets.
constexpr size_t stack_bytes = (size_t{1} << 20) + 4096 + 320;
constexpr int exited = -1;
constexpr int copy_bytes = 16;

struct AsyncCopy {
  size_t offset;
  std::array<std::byte, copy_bytes> contents;
  int group;
};

struct Thread {
  void* stack = nullptr;
  /// Where it waits.
  int line = 0;
  StandInMeeting meeting = stand_in_barrier;
  StandInLane* lane = nullptr;
  std::vector<AsyncCopy> copies;
  int groups = 0;
  /// Whether earlier kernels may still be running.
  bool is_early = false;
};

class Machine {
 public:
  std::string run(KernelEntry entry, const Launch& launch) {
    entry_ = entry;
    launch_ = &launch;
    fault_.clear();
    shared_.resize(launch.shared_bytes);
    // Neither order is promised, so launches take turns with them.
    const bool backwards = ++launches_ % 2 == 0;
    for (int turn = 0; turn < launch.blocks && fault_.empty(); ++turn) {
      block = backwards ? launch.blocks - 1 - turn : turn;
      run_block((launches_ / 2 + turn) % 2 == 1);
    }
    return fault_;
  }

  void load(void* value, const char* address, int size) {
    const std::byte* bytes = locate("load", address, size);
    if (bytes == nullptr || !may_read(address, size)) suspend();
    if (threads_[thread].is_early && !in_shared(address) &&
        is_written_by_kernels(reinterpret_cast<uint64_t>(address)))
      stop("a read of what kernels write, before the wait for earlier ones");
    std::memcpy(value, bytes, size);
  }

  void store(const char* address, const void* value, int size, bool is_arriving = false) {
    std::byte* bytes = locate("store", address, size);
    if (bytes == nullptr) suspend();
    if (in_shared(address)) {
      const bool changes = is_arriving || std::memcmp(bytes, value, size) != 0;
      const char* hazard = races_.write(thread, bytes - shared_.data(), size, changes, is_arriving);
      if (hazard != nullptr) stop("a write to shared memory at offset {} {}", bytes - shared_.data(), hazard);
    } else {
      if (threads_[thread].is_early) stop("a write before the wait for earlier kernels");
      note_kernel_write(reinterpret_cast<uint64_t>(address));
    }
    std::memcpy(bytes, value, size);
  }

  void meet(StandInMeeting meeting, int line, StandInLane* lane) {
    Thread& self = threads_[thread];
    self.meeting = meeting;
    self.line = line;
    self.lane = lane;
    suspend();
  }

  void copy_async(const char* to, const char* from, bool valid) {
    if (!in_shared(to) || (valid && in_shared(from)))
      stop("an asynchronous copy must go from global to shared memory");
    AsyncCopy copy{reinterpret_cast<uint64_t>(to) - shared_base, {}, threads_[thread].groups};
    if (valid) load(copy.contents.data(), from, copy_bytes);
    constexpr std::array<int64_t, 2> on_its_way = {-1, -1};
    store(to, on_its_way.data(), copy_bytes, true);
    threads_[thread].copies.push_back(copy);
  }

  void await_kernels() { threads_[thread].is_early = false; }

  void prefetch(const char* start, int64_t bytes) {
    const auto address = reinterpret_cast<uint64_t>(start);
    if (bytes > 0 && (address % copy_bytes != 0 || find_bytes(address, bytes, launch_->device) == nullptr))
      stop("a prefetch of {} bytes that are misaligned, or not all allocated", bytes);
  }

  void commit_copies() { ++threads_[thread].groups; }

  void await_copies(int pending) {
    Thread& self = threads_[thread];
    std::erase_if(self.copies, [&](const AsyncCopy& copy) {
      if (copy.group >= self.groups - pending) return false;
      races_.write(thread, copy.offset, copy_bytes, false);
      std::memcpy(&shared_[copy.offset], copy.contents.data(), copy_bytes);
      return true;
    });
  }

  int block = 0;
  int thread = 0;

 private:
  static void run_thread();
  static bool in_shared(const char* address) { return is_shared(reinterpret_cast<uint64_t>(address)); }

  /// Back to the scheduler, which does not resume a thread after a fault.
  void suspend() { switch_fiber(&threads_[thread].stack, scheduler_); }

  template <class... Arguments>
  void report(fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
    if (!fault_.empty()) return;
    fault_ = fmt::format("block {}, thread {}: ", block, thread) +
             fmt::format(cause, std::forward<Arguments>(arguments)...);
  }

  template <class... Arguments>
  void stop(fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
    report(cause, std::forward<Arguments>(arguments)...);
    suspend();
  }

  /// Null after a fault.
  std::byte* locate(const char* access, const char* pointer, int size) {
    const auto address = reinterpret_cast<uint64_t>(pointer);
    if (is_shared(address) && address - shared_base + size > shared_.size()) {
      report("a {} at offset {}, out of bounds of {} bytes of shared memory", access, address - shared_base,
             shared_.size());
      return nullptr;
    }
    std::byte* bytes =
        is_shared(address) ? &shared_[address - shared_base] : find_bytes(address, size, launch_->device);
    if (bytes == nullptr) {
      report("a {} of {} bytes at {}", access, size, describe_bad_address(address, launch_->device));
    } else if ((address & (size - 1)) != 0) {
      report("a misaligned {} of {} bytes, at {} modulo that", access, size, address % size);
      return nullptr;
    }
    return bytes;
  }

  bool may_read(const char* address, int size) {
    if (!in_shared(address)) return true;
    const uint64_t offset = reinterpret_cast<uint64_t>(address) - shared_base;
    const char* hazard = races_.read(thread, offset, size);
    if (hazard != nullptr) report("a read of shared memory at offset {} {}", offset, hazard);
    return hazard == nullptr;
  }

  /// Whether threads [first, end) all wait at one line, or have all exited.
  bool agree(int first, int end) {
    const auto place = [&](int index) {
      return threads_[index].line == exited ? "has exited"
                                            : fmt::format("waits at line {}", threads_[index].line);
    };
    for (thread = first + 1; thread < end; ++thread) {
      if (threads_[thread].line == threads_[first].line &&
          threads_[thread].meeting == threads_[first].meeting)
        continue;
      report("divergent: it {}, while thread {} {}", place(thread), first, place(first));
      return false;
    }
    return true;
  }

  void run_block(bool backwards) {
    const int count = launch_->threads;
    std::ranges::fill(shared_, std::byte{poison});
    races_.begin_block(shared_.size());
    for (int index = 0; index < count; ++index) {
      threads_[index].stack = make_fiber(stacks_ + (index + 1) * stack_bytes, run_thread);
      threads_[index].copies.clear();
      threads_[index].is_early = launch_->starts_early;
    }
    const int warps = (count + warp_size - 1) / warp_size;
    do {
      for (int turn = 0; turn < warps && fault_.empty(); ++turn)
        run_warp(backwards ? warps - 1 - turn : turn, backwards);
      races_.pass_barrier();
    } while (fault_.empty() && agree(0, count) && threads_[0].line != exited);
  }

  /// Up to the block's next barrier.
  void run_warp(int warp, bool backwards) {
    const int first = warp * warp_size;
    const int end = std::min(first + warp_size, launch_->threads);
    while (fault_.empty()) {
      for (int turn = 0; turn < end - first && fault_.empty(); ++turn) {
        thread = backwards ? end - 1 - turn : first + turn;
        switch_fiber(&scheduler_, threads_[thread].stack);
      }
      if (!fault_.empty() || !agree(first, end) || threads_[first].meeting == stand_in_barrier) return;
      if (end - first < warp_size)
        return report("an operation of a whole warp, which has {} lanes", end - first);
      perform(threads_[first].meeting, warp);
    }
  }

  void perform(StandInMeeting meeting, int warp) {
    Lanes lanes;
    for (int lane = 0; lane < warp_size; ++lane) lanes[lane] = threads_[warp * warp_size + lane].lane;
    if (meeting == stand_in_warp_barrier) {
      races_.pass_warp_barrier(warp);
    } else if (meeting == stand_in_shuffle) {
      for (StandInLane* lane : lanes) lane->results[0] = lanes[lane->b[0]]->a[0];
    } else if (meeting == stand_in_load_matrices || meeting == stand_in_load_transposed) {
      std::array<MatrixRow, warp_size> rows;
      for (int lane = 0; lane < warp_size; ++lane) {
        thread = warp * warp_size + lane;
        if (!in_shared(lanes[lane]->row)) return report("a matrix must be loaded from shared memory");
        const std::byte* bytes = locate("load", lanes[lane]->row, sizeof(MatrixRow));
        if (bytes == nullptr || !may_read(lanes[lane]->row, sizeof(MatrixRow))) return;
        std::memcpy(&rows[lane], bytes, sizeof(MatrixRow));
      }
      deal_matrices(rows, meeting == stand_in_load_transposed, lanes);
    } else {
      multiply_fragments(meeting, lanes);
    }
  }

  std::byte* stacks_ =
      static_cast<std::byte*>(mmap(nullptr, most_threads* stack_bytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));
  void* scheduler_ = nullptr;
  std::array<Thread, most_threads> threads_;
  std::vector<std::byte> shared_;
  RaceDetector races_;
  KernelEntry entry_ = nullptr;
  const Launch* launch_ = nullptr;
  int64_t launches_ = 0;
  std::string fault_;
};

Machine& machine = *new Machine;

void Machine::run_thread() {
  machine.entry_(machine.launch_->parameters.data());
  // The next kernel waits for this one alone.
  if (machine.threads_[machine.thread].is_early) machine.stop("an exit without the wait for earlier kernels");
  machine.meet(stand_in_barrier, exited, nullptr);
}

}  // namespace

std::string run_grid(KernelEntry entry, const Launch& launch) {
  const jitney::runtime::DefaultFloatMode float_mode;
  return machine.run(entry, launch);
}

}  // namespace stand_in

using stand_in::machine;

int stand_in_thread() { return machine.thread; }
int stand_in_block() { return machine.block; }
char* stand_in_shared_memory() { return reinterpret_cast<char*>(stand_in::shared_base); }
void stand_in_load(void* value, const char* address, int size) { machine.load(value, address, size); }
void stand_in_store(const char* address, const void* value, int size) { machine.store(address, value, size); }
void stand_in_meet(StandInMeeting meeting, int line, StandInLane* lane) { machine.meet(meeting, line, lane); }
void stand_in_copy_async(const char* to, const char* from, bool valid) {
  machine.copy_async(to, from, valid);
}
void stand_in_await_kernels() { machine.await_kernels(); }
void stand_in_prefetch(const char* start, long long bytes) { machine.prefetch(start, bytes); }
void stand_in_commit_copies() { machine.commit_copies(); }
void stand_in_await_copies(int pending) { machine.await_copies(pending); }
