#include <utility>

#include "handles.h"

using namespace jitney;
using namespace jitney::c;

namespace {

static_assert(JITNEY_MAX_RANK == max_rank && JITNEY_BOOL == static_cast<int>(boolean) &&
              JITNEY_STRING == static_cast<int>(DType::string) &&
              JITNEY_NONE == static_cast<int>(DType::none));

/// The type of a caller's raw memory, which must be numbers and fill it.
TensorType type_of_bytes(jitney_dtype dtype, const int64_t* shape, size_t rank, size_t bytes) {
  const TensorType type{checked_dtype(dtype), shape_of(shape, rank)};
  if (type.dtype >= DType::string) refuse("a {} cannot be made of raw bytes", to_string(type.dtype));
  if (std::cmp_not_equal(type.bytes(), bytes)) {
    refuse("{} takes {} bytes, but there are {}", to_string(type), type.bytes(), bytes);
  }
  return type;
}

}  // namespace

DType jitney::c::checked_dtype(int64_t dtype) {
  if (dtype < 0 || dtype > JITNEY_NONE) refuse("{} is not an element type", dtype);
  return static_cast<DType>(dtype);
}

const char* jitney_dtype_name(jitney_dtype dtype) {
  return dtype < 0 || dtype > JITNEY_NONE ? nullptr : to_string(static_cast<DType>(dtype)).data();
}

size_t jitney_dtype_size(jitney_dtype dtype) {
  return dtype < 0 || dtype >= JITNEY_STRING ? 0 : size_of(static_cast<DType>(dtype));
}

jitney_status jitney_tensor_zeros(jitney_dtype dtype, const int64_t* shape, size_t rank,
                                  jitney_tensor** tensor) {
  return give(tensor, [&] { return Tensor::zeros(checked_dtype(dtype), shape_of(shape, rank)); });
}

jitney_status jitney_tensor_uninitialized(jitney_dtype dtype, const int64_t* shape, size_t rank,
                                          jitney_tensor** tensor) {
  return give(tensor, [&] { return Tensor::uninitialized(checked_dtype(dtype), shape_of(shape, rank)); });
}

jitney_status jitney_tensor_copy(jitney_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                                 size_t bytes, jitney_tensor** tensor) {
  return give(tensor, [&] {
    const TensorType type = type_of_bytes(dtype, shape, rank, bytes);
    const auto source = array_of(static_cast<const char*>(data), bytes, "data");
    Tensor copy = Tensor::uninitialized(type.dtype, type.shape);
    std::ranges::copy(source, static_cast<char*>(copy.raw()));
    return copy;
  });
}

jitney_status jitney_tensor_view(jitney_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                                 size_t bytes, int writable, void* owner, jitney_release_fn release,
                                 jitney_tensor** tensor) {
  return guarded([&] {
    // Never a null owner: by it, a trace tells this view from a later one of the same address.
    const auto keeper = std::make_shared<std::shared_ptr<void>>(adopt(owner, release));
    jitney_tensor*& result = required(tensor, "tensor");
    const TensorType type = type_of_bytes(dtype, shape, rank, bytes);
    result =
        new jitney_tensor(writable ? Tensor::view(type.dtype, const_cast<void*>(data), type.shape, keeper)
                                   : Tensor::view(type.dtype, data, type.shape, keeper));
  });
}

jitney_status jitney_tensor_device_view(jitney_dtype dtype, const int64_t* shape, size_t rank, void* address,
                                        size_t bytes, int32_t device, void* owner, jitney_release_fn release,
                                        jitney_tensor** tensor) {
  return guarded([&] {
    const auto keeper = std::make_shared<std::shared_ptr<void>>(adopt(owner, release));
    jitney_tensor*& result = required(tensor, "tensor");
    const TensorType type = type_of_bytes(dtype, shape, rank, bytes);
    result = new jitney_tensor(Tensor::device_view(type.dtype, address, type.shape, device, keeper));
  });
}

jitney_status jitney_tensor_to(const jitney_tensor* source, int32_t device, jitney_tensor** tensor) {
  return give(tensor, [&] {
    return device == JITNEY_HOST ? open(source).to_host() : open(source).to_device(device);
  });
}

jitney_status jitney_tensor_device(const jitney_tensor* tensor, int32_t* device, void** address) {
  return guarded([&] {
    const Tensor& source = open(tensor);
    required(device, "device") = source.device().value_or(JITNEY_HOST);
    if (address) *address = source.dtype() < DType::string ? const_cast<void*>(source.raw()) : nullptr;
  });
}

jitney_status jitney_tensor_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                    const size_t* lengths, size_t count, jitney_tensor** tensor) {
  return give(tensor, [&] {
    if (lengths == nullptr)
      return Tensor::of_strings(texts_of(strings, count, "strings"), shape_of(shape, rank));
    std::vector<std::string> texts;
    for (const char* text : array_of(strings, count, "strings")) {
      const auto bytes = array_of(text, lengths[texts.size()], "strings");
      texts.emplace_back(bytes.begin(), bytes.end());
    }
    return Tensor::of_strings(std::move(texts), shape_of(shape, rank));
  });
}

jitney_status jitney_tensor_sequence(const jitney_tensor_list* items, jitney_tensor** tensor) {
  return give(tensor, [&] { return Tensor::sequence(open(items).plain); });
}

jitney_status jitney_tensor_map(const jitney_tensor* keys, const jitney_tensor* values,
                                jitney_tensor** tensor) {
  return give(tensor, [&] { return Tensor::map(open(keys), open(values)); });
}

jitney_status jitney_tensor_none(jitney_tensor** tensor) { return give(tensor, Tensor::none); }

jitney_status jitney_tensor_clone(const jitney_tensor* source, jitney_tensor** tensor) {
  return give(tensor, [&] { return open(source).clone(); });
}

jitney_status jitney_tensor_reshaped(const jitney_tensor* source, const int64_t* shape, size_t rank,
                                     jitney_tensor** tensor) {
  return give(tensor, [&] { return open(source).reshaped(shape_of(shape, rank)); });
}

jitney_status jitney_tensor_describe(const jitney_tensor* tensor, jitney_tensor_info* info) {
  return guarded([&] {
    const Tensor& source = open(tensor);
    const bool has_numbers = source.dtype() < DType::string;
    required(info, "info") = {
        .dtype = static_cast<jitney_dtype>(source.dtype()),
        .writable = has_numbers && source.writable(),
        .rank = source.shape().size(),
        .shape = source.shape().begin(),
        .elements = source.elements(),
        .data = has_numbers && !source.device() ? const_cast<void*>(source.raw()) : nullptr,
        .bytes = has_numbers ? static_cast<size_t>(source.bytes()) : 0};
  });
}

jitney_status jitney_tensor_string_at(const jitney_tensor* tensor, int64_t index, const char** string,
                                      size_t* length) {
  return guarded([&] {
    const std::string_view text = open(tensor).string_at(index);
    required(string, "string") = text.empty() ? "" : text.data();
    if (length) *length = text.size();
  });
}

jitney_status jitney_tensor_items(const jitney_tensor* tensor, jitney_tensor_list** items) {
  return give(items, [&] {
    TensorList list;
    for (const Tensor& item : open(tensor).items()) list.add({}, item);
    return list;
  });
}
