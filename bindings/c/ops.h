// How an op's C++ signature becomes its parameters, and a caller's arguments become a call of it.
#pragma once

#include <functional>

#include "handles.h"
#include "jitney/ops.h"

namespace jitney::c {

/// An entry of the table. `apply` gets an argument of an accepted kind for each parameter.
struct Op {
  const char* name;
  /// Such as "x, axis=-1, bias=none, mode=edge|reflect|wrap". The first choice is the default.
  std::string_view parameters;
  const char* summary;
  std::vector<int32_t> kinds;
  int32_t result_count;
  std::function<Values(const jitney_argument*)> apply;
};

std::vector<Op> list_ops();

/// For each C++ type of parameter, its kind and how to read it.
template <class T>
struct Parameter;

template <>
struct Parameter<Value> {
  static constexpr int32_t kind = JITNEY_ARG_VALUE;
  static Value read(const jitney_argument& given) { return from_c(given.value); }
};
template <>
struct Parameter<Values> {
  static constexpr int32_t kind = JITNEY_ARG_VALUES;
  static Values read(const jitney_argument& given) { return values_of(given.values, given.count); }
};
template <>
struct Parameter<Operand> {
  static constexpr int32_t kind = JITNEY_ARG_OPERAND;
  static Operand read(const jitney_argument& given) {
    if (given.kind == JITNEY_ARG_VALUE) return from_c(given.value);
    return given.kind == JITNEY_ARG_REAL ? Operand(given.real) : Operand(given.integer);
  }
};
template <>
struct Parameter<int64_t> {
  static constexpr int32_t kind = JITNEY_ARG_INTEGER;
  static int64_t read(const jitney_argument& given) { return given.integer; }
};
template <>
struct Parameter<double> {
  static constexpr int32_t kind = JITNEY_ARG_REAL;
  static double read(const jitney_argument& given) {
    return given.kind == JITNEY_ARG_REAL ? given.real : static_cast<double>(given.integer);
  }
};
template <>
struct Parameter<bool> {
  static constexpr int32_t kind = JITNEY_ARG_BOOL;
  static bool read(const jitney_argument& given) { return given.integer != 0; }
};
template <>
struct Parameter<DType> {
  static constexpr int32_t kind = JITNEY_ARG_DTYPE;
  static DType read(const jitney_argument& given) { return checked_dtype(given.integer); }
};
template <>
struct Parameter<std::string_view> {
  static constexpr int32_t kind = JITNEY_ARG_TEXT;
  static std::string_view read(const jitney_argument& given) { return text_of(given.text, "text"); }
};
template <>
struct Parameter<std::vector<int64_t>> {
  static constexpr int32_t kind = JITNEY_ARG_INTEGERS;
  static std::vector<int64_t> read(const jitney_argument& given) {
    if (given.kind == JITNEY_ARG_INTEGER) return {given.integer};
    const auto integers = array_of(given.integers, given.count, "integers");
    return {integers.begin(), integers.end()};
  }
};
template <>
struct Parameter<Shape> : Parameter<std::vector<int64_t>> {};
template <>
struct Parameter<Axes> : Parameter<Shape> {
  static Axes read(const jitney_argument& given) {
    return given.kind == JITNEY_ARG_DEFAULT ? Axes() : Axes(Shape(Parameter<Shape>::read(given)));
  }
};
template <class T>
struct Parameter<std::optional<T>> : Parameter<T> {
  static std::optional<T> read(const jitney_argument& given) {
    return given.kind == JITNEY_ARG_DEFAULT ? std::nullopt : std::optional(Parameter<T>::read(given));
  }
};
/// A choice. By the time that it is read, `integer` holds the position of the word.
template <class T>
  requires std::is_enum_v<T>
struct Parameter<T> {
  static constexpr int32_t kind = JITNEY_ARG_TEXT;
  static T read(const jitney_argument& given) { return static_cast<T>(given.integer); }
};

inline Values results_of(Value value) { return {value}; }
inline Values results_of(Values values) { return values; }
inline Values results_of(const TopK& top) { return {top.values, top.indices}; }

template <class Result, class... Types>
Op op(const char* name, Result (*function)(Types...), const char* parameters, const char* summary) {
  const auto apply = [function](const jitney_argument* arguments) {
    return [&]<size_t... index>(std::index_sequence<index...>) {
      return results_of(function(Parameter<std::decay_t<Types>>::read(arguments[index])...));
    }(std::index_sequence_for<Types...>());
  };
  const int32_t results = std::is_same_v<Result, Value> ? 1 : std::is_same_v<Result, TopK> ? 2 : -1;
  return {name, parameters, summary, {Parameter<std::decay_t<Types>>::kind...}, results, apply};
}

}  // namespace jitney::c
