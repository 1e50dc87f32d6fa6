// The host's version of jit/targets/cuda/nvrtc/jitney_prelude.cuh. A kernel's pointers are device addresses, which the host
// cannot follow, so `reinterpret_cast` is made to give a proxy whose every access is checked.
#pragma once

#include "hooks.h"

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

#define JITNEY_KERNEL(...) static void

#define UNARY(name) f32 name##f(f32) noexcept; f64 name(f64) noexcept;
#define BINARY(name) f32 name##f(f32, f32) noexcept; f64 name(f64, f64) noexcept;
extern "C" {
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(exp) UNARY(exp2) UNARY(log)
UNARY(tanh) UNARY(erf) UNARY(expm1) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos)
UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(fmod) BINARY(pow) BINARY(fmax) BINARY(fmin)
f32 fmaf(f32, f32, f32) noexcept;
f64 fma(f64, f64, f64) noexcept;
}

template <class T, int count>
struct alignas(sizeof(T) * count) Vector {
  T lanes[count];
};

template <class T, int count>
struct Registers {
  T lanes[count];
};

template <class To, class From>
To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Pointer>
class Checked;

template <class T>
class Checked<T*> {
 public:
  explicit Checked(const char* address) : address_(address) {}
  Checked operator*() const { return *this; }
  Checked operator[](i64 index) const { return Checked(address_ + index * sizeof(T)); }
  operator T() const {
    T value;
    stand_in_load(&value, address_, sizeof value);
    return value;
  }
  void operator=(const T& value) const { stand_in_store(address_, &value, sizeof value); }
  void operator=(const Checked& other) const { *this = T(other); }

 private:
  const char* address_;
};

template <class T>
class Checked<const T*> : public Checked<T*> {
  using Checked<T*>::Checked;
};

#define reinterpret_cast Checked
// The caller's line, by which threads that meet can tell that they are at the same place.
#define AT_LINE int line = __builtin_LINE()

inline i32 thread_index() { return stand_in_thread(); }
inline i32 block_index() { return stand_in_block(); }
inline void barrier(AT_LINE) { stand_in_meet(stand_in_barrier, line, nullptr); }
inline void warp_barrier(AT_LINE) { stand_in_meet(stand_in_warp_barrier, line, nullptr); }
inline char* shared_memory() { return stand_in_shared_memory(); }
inline void cluster_barrier(AT_LINE) { stand_in_meet(stand_in_cluster_barrier, line, nullptr); }

inline void await_earlier_kernels() { stand_in_await_kernels(); }
inline void prefetch_share(const char* start, i64 bytes) { stand_in_prefetch(start, bytes); }

inline u32 shuffle_from(u32 value, i32 source, AT_LINE) {
  StandInLane lane{{value}, {u32(source) % 32}};
  stand_in_meet(stand_in_shuffle, line, &lane);
  return lane.results[0];
}
inline u32 shuffle_xor(u32 value, i32 mask, AT_LINE) { return shuffle_from(value, thread_index() ^ mask, line); }
inline u32 shuffle_up(u32 value, i32 distance, AT_LINE) {
  const i32 own = thread_index() % 32;
  return shuffle_from(value, own < distance ? own : own - distance, line);
}

inline void report_fault(char* fault, i64 step, i64 check, i64 index, i64 extent) {
  const Checked<i64*> words(fault);
  if (words[0] != 0) return;
  words[0] = check;
  words[1] = index;
  words[2] = extent;
  words[3] = step;
}

inline f32 f16_to_f32(u16 half) { return stand_in_from_f16(half); }
inline u16 f32_to_f16(f32 value) { return stand_in_to_f16(value); }
inline u16 f32_to_bf16(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline u32 f32_to_tf32(f32 value) {
  return value != value ? 0x7fffe000 : (bit_cast<u32>(value) + 0x1000) & 0xffffe000;
}
inline f32 fast_reciprocal(f32 x) { return 1 / x; }
inline f32 fast_exp2(f32 x) { return x < -126 ? 0 : exp2f(x); }

inline void copy_async(char* to, const char* from, bool valid) { stand_in_copy_async(to, from, valid); }
inline void commit_copies() { stand_in_commit_copies(); }
template <int pending>
void await_copies() {
  stand_in_await_copies(pending);
}

#define LOAD_MATRICES(name, meeting)                                              \
  inline void name(u32& m0, u32& m1, u32& m2, u32& m3, const char* row, AT_LINE) { \
    StandInLane lane;                                                             \
    lane.row = row;                                                               \
    stand_in_meet(meeting, line, &lane);                                          \
    m0 = lane.results[0], m1 = lane.results[1], m2 = lane.results[2], m3 = lane.results[3]; \
  }
LOAD_MATRICES(load_matrices, stand_in_load_matrices)
LOAD_MATRICES(load_matrices_transposed, stand_in_load_transposed)

#define MMA(name, T)                                                                                        \
  inline void name(T& d0, T& d1, T& d2, T& d3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, T c0, T c1,  \
                   T c2, T c3, AT_LINE) {                                                                   \
    const T c[4] = {c0, c1, c2, c3};                                                                        \
    StandInLane lane{{a0, a1, a2, a3}, {b0, b1}};                                                           \
    __builtin_memcpy(lane.c, c, sizeof c);                                                                  \
    stand_in_meet(stand_in_##name, line, &lane);                                                            \
    d0 = __builtin_bit_cast(T, lane.c[0]), d1 = __builtin_bit_cast(T, lane.c[1]);                           \
    d2 = __builtin_bit_cast(T, lane.c[2]), d3 = __builtin_bit_cast(T, lane.c[3]);                           \
  }
MMA(mma_f16, f32)
MMA(mma_bf16, f32)
MMA(mma_tf32, f32)
MMA(mma_u8, i32)
MMA(mma_i8, i32)

inline void init_barriers(char* first, i32 count) {
  for (i32 i = 0; i < count; ++i) stand_in_init_barrier(first + 8 * i);
}
inline void expect_bytes(char* barrier, i32 bytes) { stand_in_expect_bytes(barrier, bytes); }
inline void copy_bulk(char* to, const char* from, i32 bytes, char* barrier) {
  expect_bytes(barrier, bytes);
  stand_in_copy_bulk(to, from, bytes, barrier);
}
inline void await_barrier(char* barrier, i32 parity) { stand_in_await_barrier(barrier, parity); }
// The cluster's other blocks have to run before their stores can be counted.
inline void await_cluster_stores(char* barrier, AT_LINE) {
  cluster_barrier(line);
  await_barrier(barrier, 0);
}
template <class T, int count>
void store_to_block(i32 rank, char* to, Registers<T, count> x, char* barrier) {
  stand_in_store_to_block(rank, to, &x, sizeof x, barrier);
}

inline void publish_tiles() {}
#define MULTIPLY_TILES(name)                                                                  \
  template <int count>                                                                        \
  Registers<f32, count> name(Registers<f32, count> d, const char* left, const char* right, AT_LINE) { \
    StandInLane lane;                                                                         \
    lane.row = left, lane.right = right, lane.sums = d.lanes, lane.sum_count = count;         \
    stand_in_meet(stand_in_##name, line, &lane);                                              \
    return d;                                                                                 \
  }
MULTIPLY_TILES(multiply_tiles_f16)
MULTIPLY_TILES(multiply_tiles_bf16)
template <int pending, int count>
Registers<f32, count> await_multiplies(Registers<f32, count> d) {
  stand_in_await_multiplies(pending);
  return d;
}
