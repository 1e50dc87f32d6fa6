// What the opaque handles are, and conversions that several files need.
#pragma once

#include <atomic>
#include <cstring>

#include "boundary.h"
#include "jitney/graph.h"

namespace jitney::c {

/// The start of every handle. The address of its kind's name tells one kind from another.
struct Object {
  explicit Object(const char* kind) : kind(kind) {}
  virtual ~Object() = default;

  const char* kind;
  mutable std::atomic<int64_t> references = 1;
};

template <class Content>
struct Handle : Object {
  Handle(const char* kind, Content content) : Object(kind), content(std::move(content)) {}
  Content content;
};

/// Tensors in both forms that `run_into` takes, so that a call converts nothing.
struct TensorList {
  std::vector<Argument<Tensor>> named;
  std::vector<Tensor> plain;

  void add(std::string name, const Tensor& tensor);
  Inputs inputs() const;
};

}  // namespace jitney::c

struct jitney_cancellation : jitney::c::Handle<jitney::Cancellation> {
  static constexpr char name[] = "cancellation";
  explicit jitney_cancellation(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};
struct jitney_graph : jitney::c::Handle<jitney::Graph> {
  static constexpr char name[] = "graph";
  explicit jitney_graph(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};
struct jitney_options : jitney::c::Handle<jitney::Options> {
  static constexpr char name[] = "set of options";
  explicit jitney_options(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};
struct jitney_tensor : jitney::c::Handle<jitney::Tensor> {
  static constexpr char name[] = "tensor";
  explicit jitney_tensor(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};
struct jitney_tensor_list : jitney::c::Handle<jitney::c::TensorList> {
  static constexpr char name[] = "list of tensors";
  explicit jitney_tensor_list(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};
struct jitney_value_list : jitney::c::Handle<jitney::Arguments<jitney::Value>> {
  static constexpr char name[] = "list of values";
  explicit jitney_value_list(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};

namespace jitney::c {

[[noreturn]] void refuse_handle(const Object* handle, const char* expected);

/// The content of a handle that is of the right kind.
template <class Kind>
auto& open(Kind* handle) {
  const Object* object = handle;
  if (object == nullptr || object->kind != Kind::name) refuse_handle(object, Kind::name);
  return handle->content;
}

/// Stores a new handle to what `make` gives.
template <class Kind, class Make>
jitney_status give(Kind** result, const Make& make) {
  return guarded([&] {
    if (result == nullptr) refuse("the place for the resulting {} is null", +Kind::name);
    *result = new Kind(make());
  });
}

inline Options options_of(const jitney_options* options) { return options ? open(options) : Options(); }

DType checked_dtype(int64_t dtype);

inline Shape shape_of(const int64_t* sizes, size_t rank) { return array_of(sizes, rank, "shape"); }

static_assert(std::is_trivially_copyable_v<Value> && sizeof(Value) == sizeof(jitney_value));

inline Value from_c(jitney_value value) {
  Value result;
  std::memcpy(static_cast<void*>(&result), &value, sizeof value);
  return result;
}

inline jitney_value to_c(Value value) {
  jitney_value result;
  std::memcpy(&result, &value, sizeof value);
  return result;
}

std::vector<Value> values_of(const jitney_value* values, size_t count);

struct Release {
  void operator()(const void* handle) const { jitney_release(handle); }
};
template <class Kind>
using Owned = std::unique_ptr<Kind, Release>;

/// What a traced callback adds to the list that it is given.
template <class Callback>
std::vector<Value> values_from(const Callback& callback) {
  const Owned<jitney_value_list> outputs(new jitney_value_list);
  const CallbackScope scope;
  scope.finish(callback(outputs.get()));
  std::vector<Value> results;
  for (const Argument<Value>& output : outputs->content.list()) results.push_back(output.value);
  return results;
}

}  // namespace jitney::c
