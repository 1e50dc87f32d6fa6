// Turns exceptions into statuses on the way out to C, and back again behind a callback.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "jitney/error.h"
#include "jitney/jitney_c.h"

namespace jitney::c {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::invalid_input, fmt::format(format, std::forward<Args>(args)...));
}

/// Records the exception that is being handled. Only the end of a thread passes through.
jitney_status status_of_exception();

template <class Work>
jitney_status guarded(const Work& work) {
  try {
    work();
    return JITNEY_OK;
  } catch (...) {
    return status_of_exception();
  }
}

/// One call of a user's callback. It holds the exception that ends a trace while the callback returns.
class CallbackScope {
 public:
  CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

  /// Throws whatever the callback's status stands for.
  void finish(jitney_status status) const;
  /// Keeps a callback that has ignored JITNEY_UNWIND from adding to a trace that has ended.
  static void check_not_unwinding();

 private:
  friend jitney_status status_of_exception();
  CallbackScope* outer_;
  std::exception_ptr unwinding_;
  uint64_t failures_before_;
};

/// `guarded`, for work on the current trace.
template <class Work>
jitney_status traced(const Work& work) {
  return guarded([&] {
    CallbackScope::check_not_unwinding();
    work();
  });
}

/// Takes over a user's data. Call it before anything else can fail.
std::shared_ptr<void> adopt(void* data, jitney_release_fn release);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse("the argument \"{}\" is null", name);
  return *pointer;
}

inline const char* text_of(const char* text, const char* name) { return &required(text, name); }

template <class T>
std::span<const T> array_of(const T* first, size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

std::vector<std::string> texts_of(const char* const* texts, size_t count, const char* name);

/// `index`, if a `what` has that many.
size_t checked_index(size_t index, size_t count, const char* what);

/// The position of `word`; the error lists the words.
size_t choose(std::string_view word, std::span<const char* const> words, std::string_view what);

}  // namespace jitney::c
