#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "jitney/tensor.h"

namespace jitney::test {

/// A serialized GraphProto.
struct OnnxSubgraph {
  std::string bytes;
};

struct OnnxAttribute {
  std::string name;
  std::variant<int, float, std::string, std::vector<int64_t>, Tensor, OnnxSubgraph> value;
};

/// Writes small ONNX models, valid or not.
class OnnxWriter {
 public:
  explicit OnnxWriter(int64_t opset = 17) : opset_(opset) {}

  /// A size of -1 is a free axis. The first axes may have names.
  OnnxWriter& input(const std::string& name, DType dtype, const Shape& shape,
                    const std::vector<std::string>& axis_names = {});
  OnnxWriter& output(const std::string& name);
  OnnxWriter& initializer(const std::string& name, const Tensor& tensor);
  /// An initializer with these bytes, whatever its type needs.
  OnnxWriter& raw_initializer(const std::string& name, const TensorType& type, const std::string& bytes);
  OnnxWriter& external_initializer(const std::string& name, const TensorType& type,
                                   const std::string& location, int64_t offset = 0);
  /// The node is named after its output: "make_y". `op` may be "domain:Operator".
  OnnxWriter& node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                   const std::vector<OnnxAttribute>& attributes = {});

  std::string bytes() const;
  OnnxSubgraph subgraph() const { return {graph_}; }

 private:
  int64_t opset_;
  std::string graph_;
};

}  // namespace jitney::test
