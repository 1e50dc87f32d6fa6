// All that generated kernels use beyond plain C++ and the math library. No other file holds PTX.
#pragma once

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

#define JITNEY_KERNEL(threads, resident_blocks, ...) \
  extern "C" __global__ void __launch_bounds__(threads, resident_blocks) __VA_ARGS__
#define JITNEY_DEVICE __device__ __forceinline__

/// Neighbouring elements that one instruction loads or stores.
template <class T, int count>
struct alignas(sizeof(T) * count) Vector {
  T lanes[count];
};

/// A vector that is handed to one of the functions below.
template <class T, int count>
struct Registers {
  T lanes[count];
};

template <class To, class From>
JITNEY_DEVICE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

JITNEY_DEVICE i32 thread_index() { return threadIdx.x; }
JITNEY_DEVICE i32 block_index() { return blockIdx.x; }
JITNEY_DEVICE void barrier() { __syncthreads(); }
JITNEY_DEVICE void warp_barrier() { __syncwarp(); }

JITNEY_DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

/// Returns once the kernels before this one have ended, and lets the next one start.
JITNEY_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Asks the L2 cache for this block's share of some bytes, which start at a multiple of 16.
JITNEY_DEVICE void prefetch_share(const char* start, i64 bytes) {
#if __CUDA_ARCH__ >= 900
  const u32 share = (u32(bytes) / gridDim.x + 256) & ~255u;
  const u32 first = blockIdx.x * share;
  if (threadIdx.x != 0 || first + 16 > bytes) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(start + first)),
               "r"(min(share, u32(bytes) - first) & ~15u));
#endif
}

// The whole warp takes part in a shuffle.
JITNEY_DEVICE u32 shuffle_xor(u32 value, i32 mask) { return __shfl_xor_sync(~0u, value, mask); }
/// The value of the lane `distance` below, or a lane's own if there is none.
JITNEY_DEVICE u32 shuffle_up(u32 value, i32 distance) { return __shfl_up_sync(~0u, value, distance); }
JITNEY_DEVICE u32 shuffle_from(u32 value, i32 lane) { return __shfl_sync(~0u, value, lane); }

/// The first thread of a call to get here fills in its DeviceFault.
JITNEY_DEVICE void report_fault(char* fault, i64 step, i64 check, i64 index, i64 extent) {
  u64* words = reinterpret_cast<u64*>(fault);
  if (atomicCAS(words, 0, check) != 0) return;
  words[1] = index;
  words[2] = extent;
  words[3] = step;
}

JITNEY_DEVICE f32 f16_to_f32(u16 half) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

JITNEY_DEVICE u16 f32_to_f16(f32 value) {
  u16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

JITNEY_DEVICE u16 f32_to_bf16(f32 value) {
  u16 half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

JITNEY_DEVICE u32 f32_to_tf32(f32 value) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

/// Within 2 ulp. Subnormal results become 0.
JITNEY_DEVICE f32 fast_exp2(f32 x) {
  f32 power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

/// Within 1 ulp, if neither it nor its result is subnormal.
JITNEY_DEVICE f32 fast_reciprocal(f32 x) {
  f32 reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
  return reciprocal;
}

JITNEY_DEVICE u32 shared_address(const char* pointer) { return __cvta_generic_to_shared(pointer); }

/// Starts to fill 16 bytes of shared memory: from global memory if `valid`, and with zeros otherwise. Both
/// addresses are multiples of 16, and `from` is not read unless `valid`.
JITNEY_DEVICE void copy_async(char* to, const char* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
               : "memory");
}

/// Makes a group of the copies that this thread has started since its last group.
JITNEY_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but the newest `pending` of this thread's groups.
template <int pending>
JITNEY_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Four matrices of 8 rows of 16 bytes from shared memory. Lane i gives row i % 8 of matrix i / 8.
JITNEY_DEVICE void load_matrices(u32& m0, u32& m1, u32& m2, u32& m3, const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m0), "=r"(m1), "=r"(m2), "=r"(m3)
               : "r"(shared_address(row))
               : "memory");
}

JITNEY_DEVICE void load_matrices_transposed(u32& m0, u32& m1, u32& m2, u32& m3, const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m0), "=r"(m1), "=r"(m2), "=r"(m3)
               : "r"(shared_address(row))
               : "memory");
}

// d = a x b + c on a warp's fragments, with 16 rows and 8 columns. The name has the type of a.
#define JITNEY_MMA(name, T, r, instruction)                                                            \
  JITNEY_DEVICE void name(T& d0, T& d1, T& d2, T& d3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1,  \
                          T c0, T c1, T c2, T c3) {                                                    \
    asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"    \
                 : "=" r(d0), "=" r(d1), "=" r(d2), "=" r(d3)                                          \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1), r(c0), r(c1), r(c2), r(c3));  \
  }
JITNEY_MMA(mma_f16, f32, "f", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
JITNEY_MMA(mma_bf16, f32, "f", "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
JITNEY_MMA(mma_tf32, f32, "f", "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
JITNEY_MMA(mma_u8, i32, "r", "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32")
JITNEY_MMA(mma_i8, i32, "r", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32")

#if __CUDA_ARCH__ >= 900
// A barrier here is an mbarrier of 8 bytes in shared memory. A phase of it ends once one thread has said how
// many bytes to expect, and those have arrived.

/// Other threads may use them after the next barrier of the block or of the cluster.
JITNEY_DEVICE void init_barriers(char* first, i32 count) {
  for (i32 i = 0; i < count; ++i)
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(first) + 8 * i) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

JITNEY_DEVICE void expect_bytes(char* barrier, i32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(bytes)
               : "memory");
}

/// Has the copy engine move a multiple of 16 bytes from global to shared memory, as one phase of the barrier.
JITNEY_DEVICE void copy_bulk(char* to, const char* from, i32 bytes, char* barrier) {
  expect_bytes(barrier, bytes);
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(to)),
      "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}

#define JITNEY_AWAIT_PHASE(scope, barrier, parity)                                                      \
  asm volatile("{ .reg .pred ended; AGAIN: mbarrier.try_wait.parity.acquire." scope                     \
               ".shared::cta.b64 ended, [%0], %1; @!ended bra AGAIN; }" ::"r"(shared_address(barrier)), \
               "r"(parity)                                                                              \
               : "memory")

/// Waits for the end of a phase, given as its number modulo 2.
JITNEY_DEVICE void await_barrier(char* barrier, i32 parity) { JITNEY_AWAIT_PHASE("cta", barrier, parity); }
/// The same for the first phase of a barrier at which `store_to_block` counts.
JITNEY_DEVICE void await_cluster_stores(char* barrier) { JITNEY_AWAIT_PHASE("cluster", barrier, 0); }

/// For all threads of a cluster. It orders no memory.
JITNEY_DEVICE void cluster_barrier() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

/// The same place in the shared memory of the cluster's block number `rank`.
JITNEY_DEVICE u32 address_in_block(i32 rank, const char* own) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}

// Stores to a block of the cluster, and counts the bytes at that block's barrier.
#define JITNEY_STORE_TO_BLOCK(T, count, type, list, ...)                                           \
  JITNEY_DEVICE void store_to_block(i32 rank, char* to, Registers<T, count> x, char* barrier) {    \
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes." type " [%0], " list \
                 ", [%1];" ::"r"(address_in_block(rank, to)),                                      \
                 "r"(address_in_block(rank, barrier)), __VA_ARGS__                                 \
                 : "memory");                                                                      \
  }
JITNEY_STORE_TO_BLOCK(u32, 2, "v2.b32", "{%2, %3}", "r"(x.lanes[0]), "r"(x.lanes[1]))
JITNEY_STORE_TO_BLOCK(u64, 2, "v2.b64", "{%2, %3}", "l"(x.lanes[0]), "l"(x.lanes[1]))
JITNEY_STORE_TO_BLOCK(u32, 4, "v4.b32", "{%2, %3, %4, %5}", "r"(x.lanes[0]), "r"(x.lanes[1]), "r"(x.lanes[2]),
                      "r"(x.lanes[3]))

/// Lets warpgroup multiplies see what this thread has put into shared memory, after the next barrier.
JITNEY_DEVICE void publish_tiles() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// `multiply_tiles` makes a warpgroup start d + left x right, on swizzled tiles with a K of 64. The left one
// has 64 rows, and the right one has a row for each column of d. `await_multiplies` waits for all but the
// newest `pending` of those. Only after the last wait may d be read, or the tiles be overwritten.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// The address, the distance between groups of 8 rows, and the swizzle of 128 bytes.
JITNEY_DEVICE u64 descriptor_of(const char* tile) {
  return (shared_address(tile) & 0x3ffff) >> 4 | u64(1) << 16 | u64(1024 >> 4) << 32 | u64(1) << 62;
}

#define JITNEY_4_SUMS(i) "+f"(d.lanes[i]), "+f"(d.lanes[i + 1]), "+f"(d.lanes[i + 2]), "+f"(d.lanes[i + 3])
#define JITNEY_16_SUMS(i) JITNEY_4_SUMS(i), JITNEY_4_SUMS(i + 4), JITNEY_4_SUMS(i + 8), JITNEY_4_SUMS(i + 12)
#define JITNEY_32_SUMS(i) JITNEY_16_SUMS(i), JITNEY_16_SUMS(i + 16)
#define JITNEY_TO_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define JITNEY_TO_32 \
  JITNEY_TO_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define JITNEY_TO_48 \
  JITNEY_TO_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define JITNEY_TO_64 \
  JITNEY_TO_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define JITNEY_TO_80 \
  JITNEY_TO_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define JITNEY_TO_96 \
  JITNEY_TO_80 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define JITNEY_WGMMA(type, columns, count, descriptors, ...)                                           \
  JITNEY_DEVICE Registers<f32, count> multiply_tiles_##type(Registers<f32, count> d, const char* left, \
                                                            const char* right) {                       \
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");                                            \
    _Pragma("unroll") for (int k = 0; k < 128; k += 32) {                                              \
      asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." #type "." #type             \
                   " {" JITNEY_TO_##count "}, " descriptors ", 1, 1, 1, 0, 0;"                         \
                   : __VA_ARGS__                                                                       \
                   : "l"(descriptor_of(left) + k / 16), "l"(descriptor_of(right) + k / 16));           \
    }                                                                                                  \
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");                                     \
    return d;                                                                                          \
  }
#define JITNEY_MULTIPLY_TILES(type)                                              \
  JITNEY_WGMMA(type, 32, 16, "%16, %17", JITNEY_16_SUMS(0))                      \
  JITNEY_WGMMA(type, 64, 32, "%32, %33", JITNEY_32_SUMS(0))                      \
  JITNEY_WGMMA(type, 96, 48, "%48, %49", JITNEY_32_SUMS(0), JITNEY_16_SUMS(32))  \
  JITNEY_WGMMA(type, 128, 64, "%64, %65", JITNEY_32_SUMS(0), JITNEY_32_SUMS(32)) \
  JITNEY_WGMMA(type, 192, 96, "%96, %97", JITNEY_32_SUMS(0), JITNEY_32_SUMS(32), JITNEY_32_SUMS(64))

template <int pending, int count>
JITNEY_DEVICE Registers<f32, count> await_multiplies(Registers<f32, count> d) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
  // So that the compiler moves no use of an accumulator ahead of the wait.
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+f"(d.lanes[i])::"memory");
  return d;
}

#else

// For the PTX that a bundle keeps for later GPUs, which have no `wgmma`. Each warp multiplies its 16 rows.
#define JITNEY_MULTIPLY_TILES(type)                                                                      \
  template <int count>                                                                                   \
  JITNEY_DEVICE Registers<f32, count> multiply_tiles_##type(Registers<f32, count> d, const char* left,   \
                                                            const char* right) {                         \
    const int lane = threadIdx.x % 32;                                                                   \
    const auto piece = [](const char* tile, int row, int k) {                                            \
      return tile + row * 128 + (k ^ row % 8) * 16;                                                      \
    };                                                                                                   \
    for (int k = 0; k < 8; k += 2) {                                                                     \
      u32 a[4], b[4];                                                                                    \
      load_matrices(a[0], a[1], a[2], a[3],                                                              \
                    piece(left, threadIdx.x / 32 % 4 * 16 + lane % 16, k + lane / 16));                  \
      _Pragma("unroll") for (int i = 0; i < count; i += 4) {                                             \
        if (i % 8 == 0)                                                                                  \
          load_matrices(b[0], b[1], b[2], b[3],                                                          \
                        piece(right, 2 * i + lane / 16 * 8 + lane % 8, k + lane / 8 % 2));               \
        f32* c = d.lanes + i;                                                                            \
        mma_##type(c[0], c[1], c[2], c[3], a[0], a[1], a[2], a[3], b[i / 2 % 4], b[i / 2 % 4 + 1], c[0], \
                   c[1], c[2], c[3]);                                                                    \
      }                                                                                                  \
    }                                                                                                    \
    return d;                                                                                            \
  }

template <int pending, int count>
JITNEY_DEVICE Registers<f32, count> await_multiplies(Registers<f32, count> d) {
  return d;
}

#endif
JITNEY_MULTIPLY_TILES(f16)
JITNEY_MULTIPLY_TILES(bf16)
#endif
