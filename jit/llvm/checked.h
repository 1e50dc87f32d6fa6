#pragma once

#include <llvm/Support/Error.h>

#include <utility>

#include "runtime/fail.h"

// LLVM's errors, as exceptions.
namespace jitney::jit {

inline void check(llvm::Error error) {
  if (error) fail(ErrorCode::internal, "could not link a kernel: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

}  // namespace jitney::jit
