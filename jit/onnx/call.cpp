#include "jit/onnx/call.h"

#include <algorithm>

namespace jitney::onnx {

Frame::Frame(const Model& model) : model(model), entries_(model.slot_count) {
  for (size_t slot = 0; slot < model.constants.size(); ++slot) {
    if (model.constants[slot].integers) entries_[slot].integers = &*model.constants[slot].integers;
  }
}

Value Frame::value(Slot slot) {
  Entry& entry = entries_[slot];
  if (entry.node < 0 && slot < model.constants.size()) {
    entry.node = trace.ir().constant(model.constants[slot].weight);
  } else if (entry.node < 0) {
    const Shape& values = entry.integers->values;
    entry.node = trace.ir().constant(
        Tensor::of(values, entry.integers->is_scalar ? Shape{} : Shape{std::ssize(values)}));
  }
  return trace.value(entry.node);
}

void Call::lower() {
  frame_.trace.ir().source = node_.name;
  try {
    node_.op->lower(*this);
    for (size_t index = 0; index < output_count(); ++index) {
      if (wants(index) && !frame_.is_set(node_.outputs[index])) unsupported(fmt::format("output {}", index));
    }
  } catch (const Error& error) {
    fail(error.code(), "{} (node \"{}\")", error.what(), node_.name);
  }
}

void Call::unsupported(std::string_view what) const {
  fail(ErrorCode::unsupported, "{}: {} is not supported", op(), what);
}

Value Call::input(size_t index) {
  if (!has_input(index)) malformed("input {} is missing", index);
  return frame_.value(node_.inputs[index]);
}

std::optional<Value> Call::optional_input(size_t index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

std::vector<Value> Call::inputs() {
  std::vector<Value> values;
  for (size_t index = 0; index < input_count(); ++index) values.push_back(input(index));
  return values;
}

Tensor Call::read(size_t index, DType dtype) {
  const Value value = input(index);
  try {
    return frame_.trace.read(cast(value, dtype));
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", op(), error.what());
  }
}

std::vector<int64_t> Call::read_integers(size_t index) {
  if (const Integers* integers = known(index)) return {integers->values.begin(), integers->values.end()};
  return read(index, i64).to_vector<int64_t>();
}

std::vector<double> Call::read_numbers(size_t index) { return read(index, f64).to_vector<double>(); }

Shape Call::read_shape(size_t index) {
  return known(index) ? known(index)->values : Shape(read_integers(index));
}

int64_t Call::read_integer(size_t index) {
  const std::vector<int64_t> values = read_integers(index);
  if (values.size() != 1) malformed("expected one number as input {}, got {}", index, values.size());
  return values[0];
}

double Call::read_number(size_t index) {
  const std::vector<double> values = read_numbers(index);
  if (values.size() != 1) malformed("expected one number as input {}, got {}", index, values.size());
  return values[0];
}

std::optional<std::vector<int64_t>> Call::read_list(size_t index, std::string_view name) {
  const Attribute* given = attribute(name);
  if (given && has_input(index)) malformed("\"{}\" is both an attribute and an input", name);
  if (given) return given->integers;
  return has_input(index) ? std::optional(read_integers(index)) : std::nullopt;
}

std::optional<Shape> Call::read_shape(size_t index, std::string_view name) {
  const Attribute* given = attribute(name);
  if (given && has_input(index)) malformed("\"{}\" is both an attribute and an input", name);
  if (given) return given->integers;
  return has_input(index) ? std::optional(read_shape(index)) : std::nullopt;
}

const Attribute* Call::attribute(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  return found == node_.attributes.end() ? nullptr : &*found;
}

int64_t Call::integer(std::string_view name, int64_t fallback) const {
  const Attribute* given = attribute(name);
  return given ? given->integers[0] : fallback;
}

double Call::number(std::string_view name, double fallback) const {
  const Attribute* given = attribute(name);
  return given ? given->numbers[0] : fallback;
}

std::span<const int64_t> Call::list(std::string_view name) const {
  const Attribute* given = attribute(name);
  return given ? std::span(given->integers) : std::span<const int64_t>();
}

size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
  const Attribute* given = attribute(name);
  if (!given) return 0;
  const auto* found = std::ranges::find(options, given->text);
  if (found != options.end()) return found - options.begin();
  std::string expected;
  for (const std::string_view option : options)
    expected += fmt::format("{}\"{}\"", expected.empty() ? "" : ", ", option);
  malformed("the attribute \"{}\" is \"{}\"; expected one of {}", name, given->text, expected);
}

DType Call::dtype(std::string_view name, DType fallback) const {
  if (!attribute(name)) return fallback;
  const std::optional<DType> dtype = proto::to_dtype(integer(name));
  if (!dtype) unsupported("the element type " + proto::element_type_name(integer(name)));
  return *dtype;
}

}  // namespace jitney::onnx
