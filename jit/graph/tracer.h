#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "jit/graph/captures.h"
#include "jit/graph/evaluator.h"
#include "jit/graph/function.h"

namespace jitney::jit {

/// While it lives, the ops that its thread calls add their nodes to one Ir. Traces nest: a traced function
/// may run another graph.
class Trace {
 public:
  /// `signature` names the inputs in messages.
  explicit Trace(Ir& ir, const runtime::Signature* signature = nullptr);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Throws `invalid_input` if this thread is not tracing.
  static Trace& current();

  Ir& ir() { return ir_; }
  Value value(NodeId id) const {
    Value value;
    value.trace_ = serial_;
    value.node_ = id;
    return value;
  }
  /// Throws `invalid_input` for a value that this trace did not make.
  NodeId id(Value value) const {
    if (value.trace_ != serial_) refuse(value);
    return value.node_;
  }

  /// A constant with the contents that the function being traced keeps for this tensor.
  Value capture(const Tensor& tensor);
  /// The contents of a value. Throws `unsupported` if they depend on an input.
  Tensor read(Value value);

  /// The user's functions that are being traced, outermost first.
  std::vector<Captures::Visit*> visits;

 private:
  [[noreturn]] static void refuse(Value value);
  [[noreturn]] void refuse_reading(NodeId id) const;

  Ir& ir_;
  const runtime::Signature* signature_;
  Evaluator evaluator_;
  uint64_t serial_;
  Trace* outer_;
};

}  // namespace jitney::jit
