#include "grid.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <utility>

#include "fiber.h"
#include "mbarrier.h"
#include "memory.h"
#include "race_detector.h"
#include "runtime/os/float_mode.h"

namespace stand_in {
namespace {

// Unoptimized code has a slot for every value. The odd part spreads the stacks over the cache's sets.
constexpr size_t stack_bytes = (size_t{1} << 20) + 4096 + 320;
constexpr int exited = -1;
constexpr int copy_bytes = 16;
constexpr int warpgroup_warps = 4;
/// What shared memory holds until a copy lands.
constexpr std::array<int64_t, 2> on_its_way = {-1, -1};

struct AsyncCopy {
  size_t offset;
  std::array<std::byte, copy_bytes> contents;
  int group;
};

/// What one warp reads for a warpgroup's multiply.
struct TileReads {
  const char* left;
  const char* right;
  int right_bytes;
};

struct Thread {
  void* stack = nullptr;
  /// Where it waits.
  int line = 0;
  StandInMeeting meeting = stand_in_barrier;
  StandInLane* lane = nullptr;
  std::vector<AsyncCopy> copies = {};
  int groups = 0;
  /// In a warp's first thread: the multiplies that it has not waited for.
  std::vector<TileReads> multiplies = {};
  /// Whether earlier kernels may still be running.
  bool is_early = false;
};

struct Block {
  int number = 0;
  std::array<Thread, most_threads> threads;
  std::vector<std::byte> shared;
  RaceDetector races;
  /// By their addresses.
  std::map<const char*, Mbarrier> barriers;
};

/// What another block of the cluster has stored. It arrives with the next barrier of the cluster.
struct RemoteWrite {
  Block* target;
  size_t offset;
  int size;
};

class Machine {
 public:
  std::string run(KernelEntry entry, const Launch& launch) {
    entry_ = entry;
    launch_ = &launch;
    fault_.clear();
    // Neither order is promised, so launches take turns with them.
    const bool backwards = ++launches_ % 2 == 0;
    const int clusters = launch.blocks / launch.cluster;
    for (int turn = 0; turn < clusters && fault_.empty(); ++turn)
      run_cluster(backwards ? clusters - 1 - turn : turn, (launches_ / 2 + turn) % 2 == 1);
    return fault_;
  }

  void load(void* value, const char* address, int size) {
    const std::byte* bytes = locate("load", address, size);
    if (bytes == nullptr || !may_read(address, size)) suspend();
    if (block_->threads[thread].is_early && !in_shared(address) &&
        is_written_by_kernels(reinterpret_cast<uint64_t>(address)))
      stop("a read of what kernels write, before the wait for earlier ones");
    std::memcpy(value, bytes, size);
  }

  void store(const char* address, const void* value, int size, bool is_arriving = false) {
    std::byte* bytes = locate("store", address, size);
    if (bytes == nullptr) suspend();
    if (in_shared(address)) {
      const bool changes = is_arriving || std::memcmp(bytes, value, size) != 0;
      const char* hazard =
          block_->races.write(thread, bytes - block_->shared.data(), size, changes, is_arriving);
      if (hazard != nullptr)
        stop("a write to shared memory at offset {} {}", bytes - block_->shared.data(), hazard);
    } else {
      if (block_->threads[thread].is_early) stop("a write before the wait for earlier kernels");
      note_kernel_write(reinterpret_cast<uint64_t>(address));
    }
    std::memcpy(bytes, value, size);
  }

  void meet(StandInMeeting meeting, int line, StandInLane* lane) {
    Thread& self = block_->threads[thread];
    self.meeting = meeting;
    self.line = line;
    self.lane = lane;
    suspend();
  }

  void copy_async(const char* to, const char* from, bool valid) {
    if (!in_shared(to) || (valid && in_shared(from)))
      stop("an asynchronous copy must go from global to shared memory");
    AsyncCopy copy{offset_of(to), {}, block_->threads[thread].groups};
    if (valid) load(copy.contents.data(), from, copy_bytes);
    store(to, on_its_way.data(), copy_bytes, true);
    block_->threads[thread].copies.push_back(copy);
  }

  void await_kernels() { block_->threads[thread].is_early = false; }

  void prefetch(const char* start, int64_t bytes) {
    const auto address = reinterpret_cast<uint64_t>(start);
    if (bytes > 0 && (address % copy_bytes != 0 || find_bytes(address, bytes, launch_->device) == nullptr))
      stop("a prefetch of {} bytes that are misaligned, or not all allocated", bytes);
  }

  void commit_copies() { ++block_->threads[thread].groups; }

  void await_copies(int pending) {
    Thread& self = block_->threads[thread];
    std::erase_if(self.copies, [&](const AsyncCopy& copy) {
      if (copy.group >= self.groups - pending) return false;
      block_->races.write(thread, copy.offset, copy_bytes, false);
      std::memcpy(&block_->shared[copy.offset], copy.contents.data(), copy_bytes);
      return true;
    });
  }

  void init_barrier(const char* address) {
    constexpr int64_t opaque = -1;
    store(address, &opaque, sizeof opaque);
    block_->barriers[address] = {};
  }

  void expect_bytes(const char* address, int bytes) {
    if (std::exchange(barrier_at(*block_, address).expected_bytes, bytes))
      stop("a second arrival at a barrier before its phase is awaited");
  }

  void copy_bulk(const char* to, const char* from, int bytes, const char* address) {
    if (bytes <= 0 || bytes % copy_bytes != 0 || !in_shared(to) || in_shared(from))
      stop("a bulk copy must take a multiple of 16 bytes from global to shared memory");
    std::vector<std::byte> contents(bytes);
    for (int done = 0; done < bytes; done += copy_bytes) {
      load(&contents[done], from + done, copy_bytes);
      store(to + done, on_its_way.data(), copy_bytes, true);
    }
    Mbarrier& barrier = barrier_at(*block_, address);
    barrier.arrived_bytes += bytes;
    barrier.copy = {offset_of(to), std::move(contents)};
  }

  /// What it waits for must have started before the last barrier of the block or of the cluster.
  void await_barrier(const char* address, int parity) {
    if (!may_read(address, sizeof(int64_t))) suspend();
    Mbarrier& barrier = barrier_at(*block_, address);
    if (barrier.has_ended(parity)) return;
    if (!barrier.can_end()) {
      stop("an endless wait at a barrier that expects {} bytes and gets {}",
           barrier.expected_bytes.value_or(-1), barrier.arrived_bytes);
    }
    if (const auto& copy = barrier.copy) {
      std::ranges::copy(copy->contents, &block_->shared[copy->offset]);
      block_->races.land(copy->offset, copy->contents.size());
    }
    barrier.end_phase();
  }

  void store_to_block(int rank, const char* to, const void* value, int size, const char* barrier) {
    const size_t offset = offset_of(to);
    if (rank < 0 || rank >= launch_->cluster || offset % size != 0 || offset + size > block_->shared.size())
      stop("a store of {} bytes at offset {} of the cluster's block {}, which is misaligned or not there",
           size, offset, rank);
    if (!has_cluster_met_) stop("a store to another block, which may not have started");
    Block& target = blocks_[rank];
    if (const char* hazard = target.races.write_remotely(offset, size))
      stop("a write to another block's shared memory at offset {} {}", offset, hazard);
    std::memcpy(&target.shared[offset], value, size);
    remote_writes_.push_back({&target, offset, size});
    barrier_at(target, barrier).arrived_bytes += size;
  }

  /// A multiply may read its tiles at any time until it is awaited.
  void await_multiplies(int pending) {
    std::vector<TileReads>& started = block_->threads[thread].multiplies;
    for (; std::ssize(started) > pending; started.erase(started.begin())) {
      if (!may_read(started.front())) suspend();
    }
  }

  int block() const { return block_->number; }
  int thread = 0;

 private:
  static void run_thread();
  static bool in_shared(const char* address) { return is_shared(reinterpret_cast<uint64_t>(address)); }
  static size_t offset_of(const char* address) { return reinterpret_cast<uint64_t>(address) - shared_base; }

  /// Back to the scheduler, which does not resume a thread after a fault.
  void suspend() { switch_fiber(&block_->threads[thread].stack, scheduler_); }

  template <class... Arguments>
  void report(fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
    if (!fault_.empty()) return;
    fault_ = fmt::format("block {}, thread {}: ", block(), thread) +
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
    if (is_shared(address) && address - shared_base + size > block_->shared.size()) {
      report("a {} at offset {}, out of bounds of {} bytes of shared memory", access, address - shared_base,
             block_->shared.size());
      return nullptr;
    }
    std::byte* bytes = is_shared(address) ? &block_->shared[address - shared_base]
                                          : find_bytes(address, size, launch_->device);
    if (bytes == nullptr && is_pinned(pointer, size)) bytes = reinterpret_cast<std::byte*>(address);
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
    const size_t offset = offset_of(address);
    const char* hazard = block_->races.read(thread, offset, size);
    if (hazard != nullptr) report("a read of shared memory at offset {} {}", offset, hazard);
    return hazard == nullptr;
  }

  bool may_read(const TileReads& tiles) {
    return may_read(tiles.left, 16 * swizzled_row_bytes) && may_read(tiles.right, tiles.right_bytes);
  }

  Mbarrier& barrier_at(Block& block, const char* address) {
    if (!block.barriers.contains(address)) stop("a barrier that is not initialized");
    return block.barriers[address];
  }

  /// Whether threads [first, end) all wait at one line, or have all exited.
  bool agree(int first, int end) {
    const auto place = [&](int index) {
      return block_->threads[index].line == exited
                 ? "has exited"
                 : fmt::format("waits at line {}", block_->threads[index].line);
    };
    for (thread = first + 1; thread < end; ++thread) {
      if (block_->threads[thread].line == block_->threads[first].line &&
          block_->threads[thread].meeting == block_->threads[first].meeting)
        continue;
      report("divergent: it {}, while thread {} {}", place(thread), first, place(first));
      return false;
    }
    return true;
  }

  void run_cluster(int number, bool backwards) {
    const std::span blocks = std::span(blocks_).first(launch_->cluster);
    std::byte* stack = stacks_;
    for (int rank = 0; Block& block : blocks) {
      block.number = number * launch_->cluster + rank++;
      block.shared.assign(launch_->shared_bytes, std::byte{poison});
      block.races.begin_block(block.shared.size());
      block.barriers.clear();
      for (Thread& each : std::span(block.threads).first(launch_->threads))
        each = {.stack = make_fiber(stack += stack_bytes, run_thread), .is_early = launch_->starts_early};
    }
    for (has_cluster_met_ = false;; has_cluster_met_ = true) {
      remote_writes_.clear();
      for (size_t turn = 0; turn < blocks.size() && fault_.empty(); ++turn) {
        block_ = &blocks[backwards ? blocks.size() - 1 - turn : turn];
        run_block(backwards);
      }
      const auto is_elsewhere = [&](const Block& other) {
        return other.threads[0].line != block_->threads[0].line;
      };
      if (std::ranges::any_of(blocks, is_elsewhere))
        report("divergent: a block misses its cluster's barrier");
      if (block_->threads[0].line == exited && !remote_writes_.empty())
        report("a store to a block that may have ended");
      if (!fault_.empty() || block_->threads[0].line == exited) return;
      for (const auto& [target, offset, size] : remote_writes_) target->races.write(0, offset, size, false);
      for (Block& block : blocks) block.races.pass_cluster_barrier();
    }
  }

  /// Up to its cluster's next barrier.
  void run_block(bool backwards) {
    const int count = launch_->threads;
    const int warps = (count + warp_size - 1) / warp_size;
    do {
      for (int turn = 0; turn < warps && fault_.empty(); ++turn)
        run_warp(backwards ? warps - 1 - turn : turn, backwards);
      block_->races.pass_barrier();
    } while (fault_.empty() && agree(0, count) && block_->threads[0].line != exited &&
             block_->threads[0].meeting == stand_in_barrier);
  }

  /// Up to the block's next barrier.
  void run_warp(int warp, bool backwards) {
    const int first = warp * warp_size;
    const int end = std::min(first + warp_size, launch_->threads);
    while (fault_.empty()) {
      for (int turn = 0; turn < end - first && fault_.empty(); ++turn) {
        thread = backwards ? end - 1 - turn : first + turn;
        switch_fiber(&scheduler_, block_->threads[thread].stack);
      }
      if (!fault_.empty() || !agree(first, end) || block_->threads[first].meeting <= stand_in_cluster_barrier)
        return;
      if (end - first < warp_size)
        return report("an operation of a whole warp, which has {} lanes", end - first);
      perform(block_->threads[first].meeting, warp);
    }
  }

  void perform(StandInMeeting meeting, int warp) {
    Lanes lanes;
    for (int lane = 0; lane < warp_size; ++lane) lanes[lane] = block_->threads[warp * warp_size + lane].lane;
    if (meeting == stand_in_warp_barrier) {
      block_->races.pass_warp_barrier(warp);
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
    } else if (meeting >= stand_in_multiply_tiles_f16) {
      start_multiply(meeting, warp, lanes);
    } else {
      multiply_fragments(meeting, lanes);
    }
  }

  void start_multiply(StandInMeeting meeting, int warp, const Lanes& lanes) {
    constexpr size_t swizzle_period = 8 * swizzled_row_bytes;
    thread = warp * warp_size;
    const StandInLane& first = *lanes[0];
    const TileReads tiles{first.row + warp % warpgroup_warps * 16 * swizzled_row_bytes, first.right,
                          2 * first.sum_count * swizzled_row_bytes};
    if (launch_->threads % (warpgroup_warps * warp_size) != 0) return report("a warpgroup is not whole");
    for (const auto& [tile, bytes] :
         {std::pair(tiles.left, 16 * swizzled_row_bytes), {tiles.right, tiles.right_bytes}}) {
      if (offset_of(tile) % swizzle_period != 0 || offset_of(tile) + bytes > block_->shared.size())
        return report("a swizzled tile at offset {} is misaligned or out of bounds", offset_of(tile));
    }
    if (!may_read(tiles)) return;
    block_->threads[thread].multiplies.push_back(tiles);
    multiply_tiles(meeting, &block_->shared[offset_of(tiles.left)], &block_->shared[offset_of(tiles.right)],
                   lanes);
  }

  std::byte* stacks_ = static_cast<std::byte*>(
      mmap(nullptr, size_t{largest_cluster} * most_threads * stack_bytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));
  void* scheduler_ = nullptr;
  std::array<Block, largest_cluster> blocks_;
  /// The one whose turn it is.
  Block* block_ = blocks_.data();
  std::vector<RemoteWrite> remote_writes_;
  bool has_cluster_met_ = false;
  KernelEntry entry_ = nullptr;
  const Launch* launch_ = nullptr;
  int64_t launches_ = 0;
  std::string fault_;
};

Machine& machine = *new Machine;

void Machine::run_thread() {
  machine.entry_(machine.launch_->parameters.data());
  // The next kernel waits for this one alone.
  if (machine.block_->threads[machine.thread].is_early)
    machine.stop("an exit without the wait for earlier kernels");
  if (!machine.block_->threads[machine.thread].multiplies.empty())
    machine.stop("an exit without the wait for a multiply");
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
int stand_in_block() { return machine.block(); }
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
void stand_in_init_barrier(const char* barrier) { machine.init_barrier(barrier); }
void stand_in_expect_bytes(const char* barrier, int bytes) { machine.expect_bytes(barrier, bytes); }
void stand_in_copy_bulk(const char* to, const char* from, int bytes, const char* barrier) {
  machine.copy_bulk(to, from, bytes, barrier);
}
void stand_in_await_barrier(const char* barrier, int parity) { machine.await_barrier(barrier, parity); }
void stand_in_store_to_block(int rank, const char* to, const void* value, int size, const char* barrier) {
  machine.store_to_block(rank, to, value, size, barrier);
}
void stand_in_await_multiplies(int pending) { machine.await_multiplies(pending); }
