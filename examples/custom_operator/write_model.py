"""Writes the model that custom_operator.cpp runs: python write_model.py model.onnx"""

import sys

import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 21, "example": 1]>
normalize (float[rows, 4] x) => (float[rows, 4] y, float[rows] medians) <float[4] scale = {1, 1, 2, 2}> {
  normal = example.RmsNorm <epsilon = 0.0> (x, scale)
  y = Relu(normal)
  medians = example.Median(y)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), sys.argv[1])
