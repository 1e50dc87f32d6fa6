// Reference counts, and the lists of tensors and of values.
#include "handles.h"

namespace jitney::c {
namespace {

template <class T>
size_t find_name(std::span<const Argument<T>> list, const char* name) {
  std::vector<std::string> names;
  for (const Argument<T>& item : list) names.push_back(item.name);
  return detail::find_output(names, text_of(name, "name"));
}

}  // namespace

void refuse_handle(const Object* handle, const char* expected) {
  refuse("expected a {}, but got a {}", expected, handle ? handle->kind : "null handle");
}

void TensorList::add(std::string name, const Tensor& tensor) {
  plain.push_back(tensor);
  try {
    named.emplace_back(std::move(name), tensor);
  } catch (...) {
    plain.pop_back();
    throw;
  }
}

Inputs TensorList::inputs() const {
  Inputs inputs;
  for (const auto& [name, tensor] : named) inputs.add(name, tensor);
  return inputs;
}

std::vector<Value> values_of(const jitney_value* values, size_t count) {
  std::vector<Value> result;
  for (const jitney_value value : array_of(values, count, "values")) result.push_back(from_c(value));
  return result;
}

}  // namespace jitney::c

using namespace jitney;
using namespace jitney::c;

void jitney_retain(const void* handle) {
  if (handle) static_cast<const Object*>(handle)->references.fetch_add(1, std::memory_order_relaxed);
}

void jitney_release(const void* handle) {
  const auto* object = static_cast<const Object*>(handle);
  if (object && object->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete object;
}

jitney_status jitney_tensor_list_create(jitney_tensor_list** list) {
  return give(list, [] { return TensorList(); });
}

jitney_status jitney_tensor_list_add(jitney_tensor_list* list, const char* name,
                                     const jitney_tensor* tensor) {
  return guarded([&] { open(list).add(name ? name : "", open(tensor)); });
}

jitney_status jitney_tensor_list_clear(jitney_tensor_list* list) {
  return guarded([&] {
    open(list).named.clear();
    open(list).plain.clear();
  });
}

jitney_status jitney_tensor_list_size(const jitney_tensor_list* list, size_t* size) {
  return guarded([&] { required(size, "size") = open(list).named.size(); });
}

jitney_status jitney_tensor_list_get(const jitney_tensor_list* list, size_t index, const char** name,
                                     jitney_tensor** tensor) {
  return guarded([&] {
    const auto& items = open(list).named;
    const Argument<Tensor>& item = items[checked_index(index, items.size(), "tensor")];
    if (tensor) *tensor = new jitney_tensor(item.value);
    if (name) *name = item.name.c_str();
  });
}

jitney_status jitney_tensor_list_find(const jitney_tensor_list* list, const char* name, size_t* index) {
  return guarded([&] { required(index, "index") = find_name<Tensor>(open(list).named, name); });
}

jitney_status jitney_value_list_create(jitney_value_list** list) {
  return give(list, [] { return Arguments<Value>(); });
}

jitney_status jitney_value_list_add(jitney_value_list* list, const char* name, jitney_value value) {
  return guarded([&] { open(list).add(name ? name : "", from_c(value)); });
}

jitney_status jitney_value_list_size(const jitney_value_list* list, size_t* size) {
  return guarded([&] { required(size, "size") = open(list).list().size(); });
}

jitney_status jitney_value_list_get(const jitney_value_list* list, size_t index, const char** name,
                                    jitney_value* value) {
  return guarded([&] {
    const auto items = open(list).list();
    const Argument<Value>& item = items[checked_index(index, items.size(), "value")];
    if (value) *value = to_c(item.value);
    if (name) *name = item.name.c_str();
  });
}

jitney_status jitney_value_list_find(const jitney_value_list* list, const char* name, size_t* index) {
  return guarded([&] { required(index, "index") = find_name(open(list).list(), name); });
}
