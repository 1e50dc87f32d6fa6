#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "jitney/api.h"

namespace jitney {

inline constexpr size_t max_rank = 12;

/// One integer for each axis, held inline: sizes, but also axes, strides or paddings.
/// Growing past `max_rank` throws `unsupported`.
class JITNEY_API Shape {
 public:
  using value_type = int64_t;

  Shape() = default;
  Shape(std::span<const int64_t> values) {
    for (int64_t value : values) push_back(value);
  }
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  Shape(const std::vector<int64_t>& values) : Shape(std::span(values)) {}
  static Shape filled(size_t rank, int64_t value) {
    Shape shape;
    while (shape.size() < rank) shape.push_back(value);
    return shape;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }

  void push_back(int64_t value) {
    if (size_ == max_rank) refuse_rank();
    values_[size_++] = value;
  }
  void pop_back() { values_[--size_] = 0; }
  void insert(size_t axis, int64_t value);
  void erase(size_t axis);

  /// The product of the sizes. Throws `invalid_input` if one is negative or the product passes 2^56.
  int64_t elements() const;

  bool operator==(const Shape&) const = default;

 private:
  [[noreturn]] static void refuse_rank();

  size_t size_ = 0;
  std::array<int64_t, max_rank> values_{};  // zero past size_, so that equality can compare them all
};

/// "[2,3]".
JITNEY_API std::string to_string(const Shape& shape);

}  // namespace jitney
