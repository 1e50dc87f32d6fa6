#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "fragments.h"

namespace stand_in {

/// Finds two accesses to a byte of shared memory, by different threads and one of them a write, with no
/// barrier between them. The order in which the threads happen to run does not matter. Each check gives the
/// hazard, or null.
class RaceDetector {
 public:
  void begin_block(size_t shared_bytes) {
    if (bytes_.size() < shared_bytes) bytes_.resize(shared_bytes);
    pass_cluster_barrier();
    block_start_ = clock_;
  }
  void pass_cluster_barrier() { last_cluster_barrier_ = last_barrier_ = ++clock_; }
  void pass_barrier() { last_barrier_ = ++clock_; }
  void pass_warp_barrier(int warp) { last_warp_barrier_[warp] = ++clock_; }

  const char* read(int thread, size_t offset, int size) {
    for (Byte *byte = &bytes_[offset], *end = byte + size; byte != end; ++byte) {
      if (byte->is_arriving && byte->write.time >= block_start_)
        return "before its asynchronous copy is awaited";
      if (!precedes(byte->write, thread)) return "after another thread's write, without a barrier";
      Access readers = access_by(thread);
      if (!precedes(byte->read, thread)) {
        readers.lane = several;
        if (byte->read.warp != readers.warp) readers.warp = several;
      }
      byte->read = readers;
    }
    return nullptr;
  }

  /// Threads may all store one value. With `is_arriving`, nobody may read until the next write.
  const char* write(int thread, size_t offset, int size, bool changes, bool is_arriving = false) {
    for (Byte *byte = &bytes_[offset], *end = byte + size; byte != end; ++byte) {
      if (changes && byte->is_arriving && byte->write.time >= block_start_)
        return "before its asynchronous copy is awaited";
      if (changes && !precedes(byte->write, thread)) return "after another thread's write, without a barrier";
      if (changes && !precedes(byte->read, thread)) return "after another thread's read, without a barrier";
      byte->write = access_by(thread);
      byte->is_arriving = is_arriving;
    }
    return nullptr;
  }

  /// The end of a bulk copy, which every thread waits for by itself.
  void land(size_t offset, size_t size) {
    for (Byte *byte = &bytes_[offset], *end = byte + size; byte != end; ++byte) *byte = {};
  }

  /// By another block of the cluster. The bytes are on their way until the cluster's next barrier.
  const char* write_remotely(size_t offset, int size) {
    for (Byte *byte = &bytes_[offset], *end = byte + size; byte != end; ++byte) {
      if (std::max(byte->write.time, byte->read.time) >= last_cluster_barrier_)
        return "after another access, without a barrier of the cluster";
      byte->write = access_by(0);
      byte->is_arriving = true;
    }
    return nullptr;
  }

 private:
  static constexpr int8_t several = -1;
  struct Access {
    uint32_t time = 0;
    int8_t warp = 0;
    int8_t lane = 0;
  };
  struct Byte {
    Access write;
    Access read;
    bool is_arriving = false;
  };

  Access access_by(int thread) const {
    return {clock_, static_cast<int8_t>(thread / warp_size), static_cast<int8_t>(thread % warp_size)};
  }
  bool precedes(const Access& access, int thread) const {
    if (access.time < last_barrier_) return true;
    const Access now = access_by(thread);
    return access.warp == now.warp &&
           (access.lane == now.lane || access.time < last_warp_barrier_[thread / warp_size]);
  }

  std::vector<Byte> bytes_;
  uint32_t clock_ = 0;
  uint32_t block_start_ = 0;
  uint32_t last_barrier_ = 0;
  uint32_t last_cluster_barrier_ = 0;
  std::array<uint32_t, 32> last_warp_barrier_{};
};

}  // namespace stand_in
