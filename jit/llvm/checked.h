#pragma once

#include <llvm/Support/Error.h>

#include <utility>

#include "runtime/arithmetic.h"
#include "runtime/fail.h"
#include "runtime/memory.h"

// LLVM's errors, as exceptions.
namespace jitney::jit {

/// LLVM ends the process if an allocation fails. A kernel takes it a few megabytes, so this leaves room for
/// other threads too.
inline void expect_memory_for_llvm() { runtime::expect_spare_memory(64 * mib); }

inline void check(llvm::Error error) {
  if (error) fail(ErrorCode::internal, "could not link a kernel: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

}  // namespace jitney::jit
