// Lists the ops, and applies one by name.
#include "ops.h"

#include <charconv>
#include <deque>
#include <map>

using namespace jitney;
using namespace jitney::c;

namespace {

/// Removes and returns what comes before `separator`, or all of `text`.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + separator.size()));
  return first;
}

jitney_argument parse_default(int32_t kind, std::string_view text) {
  if (text == "none") return {};
  jitney_argument argument{.kind = kind == JITNEY_ARG_OPERAND ? JITNEY_ARG_INTEGER : kind};
  if (kind == JITNEY_ARG_REAL || text.find('.') != std::string_view::npos) {
    argument.kind = JITNEY_ARG_REAL;
    std::from_chars(text.begin(), text.end(), argument.real);
  } else if (kind == JITNEY_ARG_BOOL) {
    argument.integer = text == "true";
  } else if (kind == JITNEY_ARG_DTYPE) {
    while (to_string(checked_dtype(argument.integer)) != text) ++argument.integer;
  } else if (argument.kind == JITNEY_ARG_INTEGER) {
    std::from_chars(text.begin(), text.end(), argument.integer);
  }
  return argument;
}

/// An op with its description for C, which points into it.
class Entry {
 public:
  explicit Entry(Op source) : op(std::move(source)) {
    for (const int32_t kind : op.kinds) {
      std::string_view fallback = take_until(op.parameters, ", ");
      jitney_parameter parameter{.name = keep(take_until(fallback, "=")), .kind = kind};
      parameter.required = fallback.empty();
      if (!fallback.empty()) parameter.fallback = parse_default(kind, fallback);
      if (!fallback.empty() && kind == JITNEY_ARG_TEXT) {
        std::vector<const char*>& choices = choices_.emplace_back();
        while (!fallback.empty()) choices.push_back(keep(take_until(fallback, "|")));
        choices.push_back(nullptr);
        parameter.choices = choices.data();
        parameter.fallback.text = choices[0];
      }
      parameters_.push_back(parameter);
    }
    description = {op.name, op.summary, parameters_.data(), parameters_.size(), op.result_count};
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  Op op;
  jitney_op description;

 private:
  const char* keep(std::string_view word) { return words_.emplace_back(word).c_str(); }

  std::deque<std::string> words_;
  std::vector<std::vector<const char*>> choices_;
  std::vector<jitney_parameter> parameters_;
};

struct Catalogue {
  Catalogue() {
    for (Op& op : list_ops()) {
      const Entry& entry = entries.emplace_back(std::move(op));
      by_name.emplace(entry.op.name, &entry);
    }
  }
  std::deque<Entry> entries;
  std::map<std::string_view, const Entry*> by_name;
};

const Catalogue& catalogue() {
  static const Catalogue all;
  return all;
}

const Entry& find_op(const char* name) {
  const auto found = catalogue().by_name.find(text_of(name, "op"));
  if (found == catalogue().by_name.end()) refuse("there is no op \"{}\"", name);
  return *found->second;
}

const char* describe_kind(int32_t kind) {
  static constexpr const char* names[] = {
      "nothing",  "a value", "a list of values", "an integer", "a list of integers",
      "a number", "a bool",  "an element type",  "a text",     "a value or a number"};
  return kind >= 0 && kind <= JITNEY_ARG_OPERAND ? names[kind] : "an unknown kind of argument";
}

bool accepts(int32_t parameter, int32_t argument) {
  if (parameter == JITNEY_ARG_OPERAND) {
    return argument == JITNEY_ARG_VALUE || argument == JITNEY_ARG_INTEGER || argument == JITNEY_ARG_REAL ||
           argument == JITNEY_ARG_BOOL;
  }
  return argument == parameter || (argument == JITNEY_ARG_INTEGER &&
                                   (parameter == JITNEY_ARG_REAL || parameter == JITNEY_ARG_INTEGERS));
}

jitney_argument resolve(const char* op, const jitney_parameter& parameter, jitney_argument argument) {
  if (argument.kind == JITNEY_ARG_DEFAULT && !parameter.required) return parameter.fallback;
  if (!accepts(parameter.kind, argument.kind)) {
    refuse("{}: expected {} for \"{}\", but got {}", op, describe_kind(parameter.kind), parameter.name,
           describe_kind(argument.kind));
  }
  if (parameter.choices) {
    size_t count = 0;
    while (parameter.choices[count]) ++count;
    argument.integer = choose(text_of(argument.text, parameter.name), {parameter.choices, count},
                              fmt::format("{} of {}", parameter.name, op));
  }
  return argument;
}

Values apply_op(const Entry& entry, const jitney_argument* arguments, size_t count) {
  CallbackScope::check_not_unwinding();
  const jitney_op& op = entry.description;
  if (count > op.parameter_count) {
    refuse("{}: expected at most {} arguments, but got {}", op.name, op.parameter_count, count);
  }
  const auto given = array_of(arguments, count, "arguments");
  std::vector<jitney_argument> resolved;
  for (size_t i = 0; i < op.parameter_count; ++i) {
    resolved.push_back(resolve(op.name, op.parameters[i], i < count ? given[i] : jitney_argument{}));
  }
  return entry.op.apply(resolved.data());
}

}  // namespace

const jitney_op* jitney_op_at(size_t index) {
  const jitney_op* op = nullptr;
  guarded([&] {
    if (index < catalogue().entries.size()) op = &catalogue().entries[index].description;
  });
  return op;
}

jitney_status jitney_apply(const char* op, const jitney_argument* arguments, size_t count,
                           jitney_value* result) {
  return guarded([&] {
    const Entry& entry = find_op(op);
    if (entry.op.result_count != 1) refuse("{} has several results; use jitney_apply_list", op);
    required(result, "result") = to_c(apply_op(entry, arguments, count)[0]);
  });
}

jitney_status jitney_apply_list(const char* op, const jitney_argument* arguments, size_t count,
                                jitney_value_list** results) {
  return give(results, [&] { return Arguments<Value>(apply_op(find_op(op), arguments, count)); });
}
