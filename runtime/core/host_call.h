#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// Host calls: steps of a plan that run a C++ function, such as a sort or a back end's routine, instead of a
// generated kernel.

namespace jitney::runtime {

/// Which processor runs a step, and so in which memory its buffers are.
enum class Side : uint8_t { host, device };

/// An element of a tensor of strings.
using StringHandle = const std::string*;

inline std::string_view text_of(StringHandle handle) { return handle ? std::string_view(*handle) : ""; }

/// Keeps the strings that a call makes until it ends. Any of the call's threads may add to it.
class StringStore {
 public:
  /// Throws if the strings outgrow `max_memory`.
  StringHandle add(std::string text);
  void clear() {
    if (!strings_.empty()) strings_.clear();
    bytes_ = 0;
  }

  int64_t max_memory = INT64_MAX;

 private:
  std::mutex mutex_;
  std::deque<std::string> strings_;
  int64_t bytes_ = 0;
};

/// Tasks [begin, end) of a host call. All buffers are dense and row-major; an empty one may be null.
struct HostLaunch {
  /// The inputs, then scratch memory if the call asks for any, then the result, which is not initialized.
  std::span<void* const> buffers;
  int64_t begin;
  int64_t end;
  StringStore& strings;
  /// The step's integers, such as the sizes of its operands.
  std::span<const int64_t> integers = {};
  /// For a call on the device's side: the CUstream to put its work on. Its context is current.
  void* stream = nullptr;

  template <class T>
  const T* input(size_t index) const {
    return static_cast<const T*>(buffers[index]);
  }
  template <class T>
  T* result() const {
    return static_cast<T*>(buffers.back());
  }
};

/// C++ code that only the host can run: Jitney's own, or a user's.
struct HostFunction {};

/// A sort of rows of unsigned keys, which a target may replace with kernels.
struct KeySort {};

/// The search for a padded batch's live tokens, which a target may replace with kernels too.
struct TokenSearch {};

/// A back end's routine.
struct LibraryCall {
  /// The back end's kind.
  std::string target;
  /// On the device's side, the buffers are device addresses, and the call only enqueues work. A CUDA graph
  /// may capture that work, and replay it without another call.
  Side side = Side::host;
  /// The arithmetic and the model's nodes that it stands for.
  double flops = 0;
  std::vector<std::string_view> sources = {};
  int64_t scratch_bytes = 0;
};

/// The function that such a step runs, and what the planner needs to know about it.
struct HostCall {
  /// For profiles.
  std::string name;
  /// Runs on any number of threads and calls at once, and may throw `Error`. It owns what it uses.
  std::function<void(const HostLaunch&)> run;

  std::variant<HostFunction, KeySort, TokenSearch, LibraryCall> kind = {};

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
};

}  // namespace jitney::runtime
