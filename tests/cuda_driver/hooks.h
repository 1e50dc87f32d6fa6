// What kernels that are compiled for the host call in the stand-in. No standard header: this is parsed for
// every batch of kernels.
#pragma once

extern "C" {
#pragma GCC visibility push(default)

enum StandInMeeting {
  stand_in_barrier,
  stand_in_cluster_barrier,
  stand_in_warp_barrier,
  stand_in_shuffle,
  stand_in_load_matrices,
  stand_in_load_transposed,
  stand_in_mma_f16,
  stand_in_mma_bf16,
  stand_in_mma_tf32,
  stand_in_mma_u8,
  stand_in_mma_i8,
  stand_in_multiply_tiles_f16,
  stand_in_multiply_tiles_bf16
};

/// One lane's part in an operation of its whole warp.
struct StandInLane {
  /// For a shuffle, `a[0]` is the value and `b[0]` the lane to read.
  unsigned a[4];
  unsigned b[2];
  /// The bits of floats or of integers.
  unsigned c[4];
  const char* row;
  unsigned results[4];
  /// For a warpgroup's multiply, whose left tile is `row`.
  const char* right;
  float* sums;
  int sum_count;
};

int stand_in_thread();
int stand_in_block();
char* stand_in_shared_memory();
/// `size` is also the alignment that the address needs.
void stand_in_load(void* value, const char* address, int size);
void stand_in_store(const char* address, const void* value, int size);
/// Returns once all the threads concerned are at that line.
void stand_in_meet(StandInMeeting meeting, int line, StandInLane* lane);
void stand_in_copy_async(const char* to, const char* from, bool valid);
void stand_in_await_kernels();
void stand_in_prefetch(const char* start, long long bytes);
void stand_in_commit_copies();
void stand_in_await_copies(int pending);
void stand_in_init_barrier(const char* barrier);
void stand_in_expect_bytes(const char* barrier, int bytes);
void stand_in_copy_bulk(const char* to, const char* from, int bytes, const char* barrier);
void stand_in_await_barrier(const char* barrier, int parity);
void stand_in_store_to_block(int rank, const char* to, const void* value, int size, const char* barrier);
void stand_in_await_multiplies(int pending);
float stand_in_from_f16(unsigned short half);
unsigned short stand_in_to_f16(float value);

#pragma GCC visibility pop
}
