#include "jitney/tensor.h"

#include <cstring>
#include <utility>

#include "runtime/fail.h"
#include "runtime/memory.h"
#include "runtime/tracing_scope.h"

namespace jitney {
namespace {

void expect_known(DType dtype) {
  if (dtype > boolean) fail(ErrorCode::invalid_input, "{} is not an element type", static_cast<int>(dtype));
}

}  // namespace

std::string to_string(const TensorType& type) {
  return std::string(to_string(type.dtype)) + to_string(type.shape);
}

Tensor Tensor::uninitialized(DType dtype, const Shape& shape) {
  expect_known(dtype);
  // An empty tensor gets an address too, so that it may be passed to memcpy.
  std::shared_ptr<void> memory = runtime::allocate(std::max<int64_t>(shape.elements() * size_of(dtype), 1));
  void* data = memory.get();
  return view(dtype, data, shape, std::move(memory));
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor = uninitialized(dtype, shape);
  std::memset(tensor.raw(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::view(DType dtype, void* data, const Shape& shape, std::shared_ptr<const void> owner) {
  expect_known(dtype);
  Tensor tensor;
  tensor.type_ = {dtype, shape};
  tensor.elements_ = shape.elements();
  if (tensor.elements_ > 0 && data == nullptr) {
    fail(ErrorCode::invalid_input, "a view of {} needs memory, but got a null pointer",
         to_string(tensor.type_));
  }
  if (tensor.elements_ > 0 && (reinterpret_cast<uintptr_t>(data) & (size_of(dtype) - 1)) != 0) {
    fail(ErrorCode::invalid_input, "a view of {} needs memory that is aligned to {} bytes",
         to_string(tensor.type_), size_of(dtype));
  }
  tensor.data_ = data;
  tensor.owner_ = owner || !runtime::TracingScope::is_open() ? std::move(owner) : std::make_shared<char>();
  return tensor;
}

Tensor Tensor::view(DType dtype, const void* data, const Shape& shape, std::shared_ptr<const void> owner) {
  Tensor tensor = view(dtype, const_cast<void*>(data), shape, std::move(owner));
  tensor.writable_ = false;
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy = uninitialized(dtype(), shape());
  if (elements_ > 0) std::memcpy(copy.raw(), raw(), bytes());
  return copy;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  expect_count(shape, elements_);
  Tensor tensor = *this;
  tensor.type_.shape = shape;
  return tensor;
}

void Tensor::expect_count(const Shape& shape, size_t count) {
  if (std::cmp_not_equal(shape.elements(), count)) {
    fail(ErrorCode::invalid_input, "the shape {} holds {} elements, but there are {}", to_string(shape),
         shape.elements(), count);
  }
}

void Tensor::expect_dtype(DType wanted) const {
  if (dtype() != wanted) {
    fail(ErrorCode::invalid_input, "the tensor is {}, and cannot be read as {}", to_string(type_),
         to_string(wanted));
  }
}

}  // namespace jitney
