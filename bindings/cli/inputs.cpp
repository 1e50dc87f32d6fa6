#include "inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "jitney/testing.h"
#include "literals.h"
#include "refuse.h"
#include "tensor_file.h"

namespace jitney::cli {
namespace {

void learn_axes(const TensorInfo& input, const Shape& shape, AxisSizes& sizes) {
  if (!input.axes || input.axes->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const std::string& name = (*input.axes)[axis].name; !name.empty()) sizes.emplace(name, shape[axis]);
  }
}

Shape shape_from_axes(const TensorInfo& input, const AxisSizes& sizes) {
  if (!input.axes) refuse("input \"{}\" declares no axes; give --shape {}=SIZES", input.name, input.name);
  Shape shape;
  for (const Axis& axis : *input.axes) {
    shape.push_back(axis.size >= 0 ? axis.size : sizes.contains(axis.name) ? sizes.at(axis.name) : 1);
  }
  return shape;
}

std::string input_names(Declarations declared) {
  std::string names;
  for (const TensorInfo& input : declared) names += (names.empty() ? "" : ", ") + input.name;
  return names;
}

/// Such as " (batch, seq)", or nothing if no axis has a name.
std::string axis_names(Declarations declared) {
  std::set<std::string> names;
  for (const TensorInfo& input : declared) {
    for (const Axis& axis : input.axes.value_or(std::vector<Axis>())) names.insert(axis.name);
  }
  names.erase("");
  return names.empty() ? "" : fmt::format(" ({})", fmt::join(names, ", "));
}

}  // namespace

Shape parse_sizes(std::string_view text) {
  Shape shape;
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    int64_t size = -1;
    if (shape.empty() || *at++ == 'x') at = std::from_chars(at, end, size).ptr;
    if (size < 0) refuse("\"{}\" is not a shape; expected sizes such as 1x128", text);
    shape.push_back(size);
  }
  return shape;
}

const TensorInfo* find_input(Declarations declared, std::string_view name) {
  const auto found = std::ranges::find(declared, name, &TensorInfo::name);
  return found == declared.end() ? nullptr : &*found;
}

bool has_axis(Declarations declared, std::string_view name) {
  return !name.empty() && std::ranges::any_of(declared, [&](const TensorInfo& input) {
    return input.axes && std::ranges::count(*input.axes, name, &Axis::name) > 0;
  });
}

Inputs read_inputs(Declarations declared, const std::vector<std::string>& files) {
  Inputs inputs;
  for (const std::string& file : files) {
    const size_t equals = file.find('=');
    std::error_code ignored;
    if (equals != std::string::npos && !std::filesystem::exists(file, ignored)) {
      const std::string name = file.substr(0, equals);
      const TensorInfo* input = find_input(declared, name);
      const std::string source = file.substr(equals + 1);
      if (!is_literal(source) || std::filesystem::exists(source, ignored)) {
        inputs.add(name, read_tensor(source, input ? *input : TensorInfo{name}).value);
        continue;
      }
      if (input == nullptr) refuse("unknown input \"{}\"; the model takes {}", name, input_names(declared));
      inputs.add(name, parse_literal(source, *input));
      continue;
    }
    size_t position = inputs.list().size();
    auto tensors = read_tensors(file, position < declared.size() ? declared[position] : TensorInfo());
    // NumPy calls unnamed arrays arr_0, arr_1, ..., and stores them behind the named.
    const auto is_unnamed = [](std::string_view name) { return name.starts_with("arr_"); };
    std::ranges::rotate(tensors, std::ranges::find_if(tensors, is_unnamed, &NamedTensor::name));
    for (auto [name, tensor] : tensors) {
      if (find_input(declared, name) == nullptr) {
        if (tensors.size() > 1 && !is_unnamed(name))
          refuse("{} holds {:?}, but the model takes {}", file, name, input_names(declared));
        if (position >= declared.size())
          refuse("{} is one input too many; the model takes {}", file, input_names(declared));
        name = declared[position].name;
      }
      inputs.add(name, tensor);
      ++position;
    }
  }
  return inputs;
}

KnownSizes known_sizes(Declarations declared, const Inputs& given, const std::vector<std::string>& shapes) {
  AxisSizes axes;
  std::map<std::string, Shape> asked;
  for (const std::string& entry : shapes) {
    const size_t equals = entry.rfind('=');
    if (equals == std::string::npos) refuse("--shape {}: expected INPUT=1x128 or AXIS=128", entry);
    const std::string name = entry.substr(0, equals);
    const Shape shape = parse_sizes(std::string_view(entry).substr(equals + 1));
    if (const TensorInfo* input = find_input(declared, name)) {
      asked[name] = shape;
      learn_axes(*input, shape, axes);
    } else if (has_axis(declared, name) && shape.size() == 1) {
      axes[name] = shape[0];
    } else {
      refuse("--shape {}: expected one size for a named axis{}, or a shape for one of {}", entry,
             axis_names(declared), input_names(declared));
    }
  }
  for (const auto& [name, tensor] : given.list()) {
    if (const TensorInfo* input = find_input(declared, name); input && !is_container(tensor.dtype()))
      learn_axes(*input, tensor.shape(), axes);
  }
  return {axes, asked};
}

Inputs complete_inputs(Declarations declared, Inputs given, const std::vector<std::string>& shapes) {
  auto [axes, asked] = known_sizes(declared, given, shapes);
  std::set<std::string> given_names;
  for (const auto& [name, tensor] : given.list()) given_names.insert(name);
  for (const TensorInfo& input : declared) {
    const bool has_shape = asked.contains(input.name);
    if (given_names.contains(input.name)) continue;
    if ((input.has_default || input.is_optional) && !has_shape) continue;
    if (!input.dtype) refuse("input \"{}\" declares no element type; give it as a file", input.name);
    if (is_container(*input.dtype)) {
      refuse("input \"{}\" is a {}, which is not made up; give it as a file", input.name,
             to_string(*input.dtype));
    }
    given.add(input.name,
              made_up_tensor({*input.dtype, has_shape ? asked[input.name] : shape_from_axes(input, axes)}));
  }
  return given;
}

Tensor made_up_tensor(const TensorType& type) {
  if (is_float(type.dtype)) return testing::random_uniform(type, -1, 1, type.shape.elements());
  Tensor tensor = Tensor::zeros(type.dtype, type.shape);
  // The first byte of each element is its lowest.
  for (int64_t at = 0; at < tensor.bytes() && type.dtype != DType::string; at += size_of(type.dtype))
    static_cast<char*>(tensor.raw())[at] = 1;
  return tensor;
}

}  // namespace jitney::cli
