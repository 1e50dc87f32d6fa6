#pragma once

#include <deque>
#include <initializer_list>

#include "jit/onnx/model.h"
#include "jit/onnx/operators.h"
#include "jit/ops/support.h"

namespace jitney::onnx {

/// The values of one trace of a model.
class Frame {
 public:
  explicit Frame(const Model& model);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { trace.ir().source = outer_source_; }

  bool is_set(Slot slot) const { return entries_[slot].node >= 0 || entries_[slot].integers; }
  Value value(Slot slot);
  /// Null unless the value is known as plain numbers.
  const Integers* integers(Slot slot) const { return entries_[slot].integers; }
  void set(Slot slot, Value value) { entries_[slot] = {trace.id(value), nullptr}; }
  void set(Slot slot, const Integers& integers) { entries_[slot] = {-1, &computed_.emplace_back(integers)}; }

  const Model& model;
  jit::Trace& trace = jit::Trace::current();

 private:
  struct Entry {
    /// Constants and integers get a node when one is first needed.
    jit::NodeId node = -1;
    const Integers* integers = nullptr;
  };
  std::vector<Entry> entries_;
  std::deque<Integers> computed_;
  std::string_view outer_source_ = trace.ir().source;
};

/// One node of a model, as its operator's function sees it.
class Call {
 public:
  Call(Frame& frame, const Node& node) : frame_(frame), node_(node) {}

  /// Runs the operator's function. Its errors come back with the node's name.
  void lower();

  std::string_view op() const { return node_.op->name; }
  int64_t opset() const { return frame_.model.opset; }

  size_t input_count() const { return node_.inputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && node_.inputs[index] != absent; }
  Value input(size_t index);
  std::optional<Value> optional_input(size_t index);
  std::vector<Value> inputs();
  /// Null unless the input is known as plain numbers.
  const Integers* known(size_t index) const {
    return has_input(index) ? frame_.integers(node_.inputs[index]) : nullptr;
  }

  // The contents of an input, which must not depend on the graph's inputs.
  std::vector<int64_t> read_integers(size_t index);
  std::vector<double> read_numbers(size_t index);
  Shape read_shape(size_t index);
  int64_t read_integer(size_t index);
  double read_number(size_t index);
  /// A list that older opsets give as an attribute and newer ones as an input.
  std::optional<std::vector<int64_t>> read_list(size_t index, std::string_view name);
  std::optional<Shape> read_shape(size_t index, std::string_view name);

  /// Null if the node does not have it.
  const Attribute* attribute(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback = 0) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double number(std::string_view name, double fallback) const;
  /// Empty if the node does not have it.
  std::span<const int64_t> list(std::string_view name) const;
  /// The position of a string attribute among `options`. The first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> options) const;
  /// An attribute that holds one of ONNX's element types.
  DType dtype(std::string_view name, DType fallback) const;

  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t index) const { return index < output_count() && node_.outputs[index] != absent; }
  template <class Result>
  void set(size_t index, const Result& result) {
    if (wants(index)) frame_.set(node_.outputs[index], result);
  }
  void set(Value result) { set(0, result); }

  /// Reports a node that breaks ONNX's rules whatever the shapes are.
  template <class... Args>
  [[noreturn]] void malformed(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorCode::invalid_model, "{}: {}", op(), fmt::format(format, std::forward<Args>(args)...));
  }
  [[noreturn]] void unsupported(std::string_view what) const;

 private:
  Tensor read(size_t index, DType dtype);

  Frame& frame_;
  const Node& node_;
};

}  // namespace jitney::onnx
