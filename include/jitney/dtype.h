#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "jitney/api.h"

namespace jitney {

/// The type of a tensor's elements. A `boolean` takes one byte.
enum class DType : uint8_t { f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean };
using enum DType;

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

/// Bytes in one element.
constexpr int64_t size_of(DType type) {
  constexpr int64_t sizes[] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return sizes[static_cast<size_t>(type)];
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
