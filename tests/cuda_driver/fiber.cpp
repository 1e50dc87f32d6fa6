#include "fiber.h"

#if defined(__x86_64__)
asm(R"(
  .text
  .globl stand_in_switch_fiber
  .hidden stand_in_switch_fiber
stand_in_switch_fiber:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  pop %rax
  jmp *%rax
)");
// Six registers, the address to go on from, and a word that aligns the stack as a call would.
constexpr int frame_words = 8;
constexpr int resume_word = 6;
#else
asm(R"(
  .text
  .globl stand_in_switch_fiber
  .hidden stand_in_switch_fiber
stand_in_switch_fiber:
  .irp pair, "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28", "d8, d9", "d10, d11", "d12, d13", "d14, d15", "x29, x30"
  stp \pair, [sp, -16]!
  .endr
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  .irp pair, "x29, x30", "d14, d15", "d12, d13", "d10, d11", "d8, d9", "x27, x28", "x25, x26", "x23, x24", "x21, x22", "x19, x20"
  ldp \pair, [sp], 16
  .endr
  ret
)");
constexpr int frame_words = 20;
constexpr int resume_word = 1;
#endif

namespace stand_in {

void* make_fiber(std::byte* stack_top, void (*entry)()) {
  void** frame = reinterpret_cast<void**>(stack_top) - frame_words;
  frame[resume_word] = reinterpret_cast<void*>(entry);
  return static_cast<void*>(frame);
}

}  // namespace stand_in
