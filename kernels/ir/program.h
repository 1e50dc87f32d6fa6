#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "jitney/dtype.h"

// The kernel IR, which the generators in kernels/cpu and kernels/cuda emit, and which is then translated to
// LLVM IR or CUDA source.

namespace jitney::kernels {

/// A scalar, a vector or an address. A bool is one bit in a register and one byte in memory.
struct Type {
  DType element = i64;
  int lanes = 1;
  bool is_pointer = false;

  Type with(DType other) const { return {other, lanes}; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type pointer_type{u8, 1, true};

// Signedness comes from the operands' type. Nothing is checked: generators guard divisors, shifts, and
// conversions to integers.
//
//   constant       `immediate` holds the bits of every lane
//   variable       a parameter or result of a block, bound by its loop, branch or kernel
//   lane_numbers   0, 1, 2, ...
//   shuffle        lane i is lane `numbers[i]` of its two operands laid end to end; one lane makes a scalar
//   offset         pointer + bytes
//   load, store    (pointer[, value][, mask]); lanes that are masked off load 0 and touch no memory.
//                  If `immediate` is 1, the address is a multiple of the vector's size, or of 16.
//   gather, scatter  (pointer, byte offsets[, value][, mask])
//   prefetch       into the cache of level `immediate`
//   call           the routine `symbol`, for each lane
//   intrinsic      the GPU's function `symbol`, or LLVM's on the bits of its operands. It may have
//                  effects, and defines `numbers`.
//   loop           (begin, end, step, initial values...): runs blocks[0] at least once; defines `numbers`
//   branch         (condition): runs blocks[0] or blocks[1]; defines `numbers`
// clang-format off
#define JITNEY_OPCODES(X) \
  X(constant) X(variable) X(lane_numbers) \
  X(add) X(sub) X(mul) X(div) X(rem) X(fma) X(neg) X(abs) X(sqrt) X(floor) X(ceil) X(round) \
  X(bit_and) X(bit_or) X(bit_xor) X(shift_left) X(shift_right) \
  X(equal) X(not_equal) X(less) X(less_equal) X(select) X(convert) X(bitcast) X(splat) X(shuffle) \
  X(offset) X(load) X(store) X(gather) X(scatter) X(prefetch) X(call) X(intrinsic) X(loop) X(branch)
// clang-format on

enum class Opcode : uint8_t {
#define JITNEY_ENUMERATOR(name) name,
  JITNEY_OPCODES(JITNEY_ENUMERATOR)
#undef JITNEY_ENUMERATOR
};

struct Instruction {
  Opcode opcode = Opcode::constant;
  Type type;
  std::vector<int> operands;
  int64_t immediate = 0;
  std::vector<int> numbers;
  std::vector<int> blocks;
  std::string symbol;

  bool operator==(const Instruction&) const = default;
};

/// A loop's block takes the counter and the carried values, and yields the next carried values.
struct Block {
  std::vector<int> parameters;
  std::vector<int> body;
  std::vector<int> yields;
};

/// The kernel IR: structured, typed, in SSA form. Values are positions in `instructions`.
/// blocks[0] is the kernel, whose parameters are those of runtime::KernelFunction, or on a GPU those
/// that runtime::Kernel lists.
struct Program {
  std::string name;
  std::vector<Instruction> instructions;
  std::vector<Block> blocks;
  /// On a GPU: the threads in a block, the blocks in a cluster, and the blocks that have to fit the registers
  /// of a multiprocessor.
  int threads = 0;
  int cluster = 1;
  int resident_blocks = 1;
  /// What its intrinsics need beyond the CPU's level, as LLVM lists features; or the suffix of the GPU's
  /// architecture, as in sm_90a.
  std::string features;
};

std::string to_text(const Program& program);

}  // namespace jitney::kernels
