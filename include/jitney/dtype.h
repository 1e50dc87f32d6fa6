#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "jitney/api.h"

namespace jitney {

/// The type of a tensor's elements. A `boolean` takes one byte.
enum class DType : uint8_t {
  f32,
  f64,
  f16,
  bf16,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  boolean,
  // Narrow types, as ONNX defines them. Each element has a byte to itself, and lies in its low bits. They can
  // be moved and cast, but not computed with.
  f8e4m3fn,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  f8e8m0,
  f4e2m1,
  i4,
  u4,
  i2,
  u2,
  /// An element is a `const std::string*`, and null is the empty string.
  string,
  // Containers, whose contents are `Tensor::items`. `none` is an optional that holds nothing.
  sequence,
  map,
  none,
};
using DType::f32, DType::f64, DType::f16, DType::bf16, DType::i8, DType::i16, DType::i32, DType::i64,
    DType::u8, DType::u16, DType::u32, DType::u64, DType::boolean;
using DType::f8e4m3fn, DType::f8e4m3fnuz, DType::f8e5m2, DType::f8e5m2fnuz, DType::f8e8m0, DType::f4e2m1,
    DType::i4, DType::u4, DType::i2, DType::u2;

/// An IEEE 754 half. Conversion rounds to nearest, ties to even.
struct JITNEY_API Float16 {
  uint16_t bits = 0;
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

/// The upper half of a float. Conversion rounds to nearest, ties to even.
struct JITNEY_API BFloat16 {
  uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

constexpr bool is_float(DType type) { return type <= bf16; }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= u8 && type <= u64; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }

constexpr bool is_narrow(DType type) { return type >= f8e4m3fn && type <= u2; }
constexpr bool is_container(DType type) { return type >= DType::sequence; }

/// Bytes in one element; 0 for a container.
constexpr int64_t size_of(DType type) {
  constexpr int64_t sizes[] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  if (type <= boolean) return sizes[static_cast<size_t>(type)];
  return is_narrow(type) ? 1 : type == DType::string ? 8 : 0;
}

/// "f32", "i64", "bool" and so on.
JITNEY_API std::string_view to_string(DType type);

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::is_integral_v<T> || std::is_same_v<T, float> || std::is_same_v<T, double> ||
                  std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::is_same_v<T, float>) return f32;
  if (std::is_same_v<T, double>) return f64;
  if (std::is_same_v<T, Float16>) return f16;
  if (std::is_same_v<T, BFloat16>) return bf16;
  if (std::is_same_v<T, bool>) return boolean;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}();

}  // namespace jitney
