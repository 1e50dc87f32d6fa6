// Writes dev.jitney.Ops, a typed method for each way to call each op in the C API's table.
#include <fmt/format.h>
#include <jitney/jitney_c.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace {

using Types = std::vector<std::string>;

std::string camel_case(std::string_view name, bool capital = false) {
  std::string result;
  for (const char letter : name) {
    if (letter != '_') result += capital ? static_cast<char>(std::toupper(letter)) : letter;
    capital = letter == '_';
  }
  return result;
}

/// The Java types that a parameter can take.
Types types_of(const jitney_parameter& parameter, bool is_last) {
  // Leaving a parameter off does without it, so only one in the middle needs a type that can say "none".
  const bool may_be_none = !is_last && !parameter.required && parameter.fallback.kind == JITNEY_ARG_DEFAULT;
  switch (parameter.kind) {
    case JITNEY_ARG_VALUE: return {"Operand"};
    case JITNEY_ARG_OPERAND: return {"Operand", "long", "double"};
    case JITNEY_ARG_VALUES: return {"List<? extends Operand>"};
    case JITNEY_ARG_INTEGER: return may_be_none ? Types{"long", "OptionalLong"} : Types{"long"};
    case JITNEY_ARG_REAL: return may_be_none ? Types{"double", "OptionalDouble"} : Types{"double"};
    case JITNEY_ARG_BOOL: return {"boolean"};
    case JITNEY_ARG_DTYPE: return {"DType"};
    case JITNEY_ARG_INTEGERS:
      if (is_last) return {"long..."};
      return may_be_none ? Types{"long[]", "long"} : Types{"long[]"};
    default: return {parameter.choices ? camel_case(parameter.name, true) : "String"};
  }
}

std::vector<Types> overloads_of(std::span<const jitney_parameter> parameters) {
  std::vector<Types> overloads(1);
  for (const jitney_parameter& parameter : parameters) {
    std::vector<Types> longer;
    for (const Types& start : overloads) {
      for (const std::string& type : types_of(parameter, &parameter == &parameters.back())) {
        longer.emplace_back(start).push_back(type);
      }
    }
    overloads = std::move(longer);
  }
  if (parameters[0].kind == JITNEY_ARG_OPERAND) {
    std::erase_if(overloads, [](const Types& types) { return std::ranges::count(types, "Operand") == 0; });
  }
  return overloads;
}

std::string default_of(const jitney_argument& fallback) {
  switch (fallback.kind) {
    case JITNEY_ARG_INTEGER: return std::to_string(fallback.integer);
    case JITNEY_ARG_REAL: return fmt::format("{}", fallback.real);
    case JITNEY_ARG_BOOL: return fallback.integer ? "true" : "false";
    case JITNEY_ARG_DTYPE: return jitney_dtype_name(fallback.integer);
    case JITNEY_ARG_TEXT: return fallback.text;
    default: return "none";
  }
}

std::string method(const jitney_op& op, const Types& types) {
  Types declared;
  Types passed;
  Types defaults;
  for (size_t i = 0; i < op.parameter_count; ++i) {
    const std::string name = camel_case(op.parameters[i].name);
    if (i < types.size()) {
      declared.push_back(types[i] + " " + name);
      passed.push_back(name);
    } else {
      defaults.push_back(fmt::format("{} = {}", name, default_of(op.parameters[i].fallback)));
    }
  }
  const bool is_single = op.result_count == 1;
  return fmt::format(R"(
  /** {}{} */
  public static {} {}({}) {{
    return Trace.apply("{}", new Object[] {{{}}}){};
  }}
)",
                     op.summary, defaults.empty() ? "" : fmt::format(" Here {}.", fmt::join(defaults, ", ")),
                     is_single ? "Value" : "List<Value>", camel_case(op.name), fmt::join(declared, ", "),
                     op.name, fmt::join(passed, ", "), is_single ? ".get(0)" : "");
}

std::string enumeration(const jitney_parameter& parameter) {
  std::string constants;
  for (const char* const* choice = parameter.choices; *choice; ++choice) {
    constants += (constants.empty() ? "" : ", ") + std::string(*choice);
  }
  for (char& letter : constants) letter = static_cast<char>(std::toupper(letter));
  return fmt::format("\n  /** The choices for a parameter named {}. */\n  public enum {} {{ {} }}\n",
                     camel_case(parameter.name), camel_case(parameter.name, true), constants);
}

std::string members() {
  std::map<std::string, std::string> enumerations;
  std::string text;
  for (size_t index = 0; const jitney_op* op = jitney_op_at(index); ++index) {
    const std::span parameters(op->parameters, op->parameter_count);
    for (size_t count = 1; count <= parameters.size(); ++count) {
      const jitney_parameter& last = parameters[count - 1];
      if (last.choices) enumerations[last.name] = enumeration(last);
      if (count < parameters.size() && parameters[count].required) continue;
      for (const Types& types : overloads_of(parameters.first(count))) text += method(*op, types);
    }
  }
  for (const auto& [name, declaration] : enumerations) text += declaration;
  return text;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  std::ofstream file(arguments[1]);
  file << R"(// Generated from the table of ops in Jitney's C API.
package dev.jitney;

import java.util.List;
import java.util.OptionalDouble;
import java.util.OptionalLong;

/**
 * The ops of traced functions. They follow NumPy: operands broadcast, and negative axes count from the end.
 * Element types are never promoted, and a plain number takes the type of the values beside it. Null stands for
 * the default of a parameter that has one.
 */
public final class Ops {
  private Ops() {}
)" << members()
       << "}\n";
  return file.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
