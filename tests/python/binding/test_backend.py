"""`jitney.backend`, under ONNX's own runner. test_onnx_cases.py runs every case, through the command."""

import re
import warnings

import numpy as np
import onnx.backend.test
from graphs import model
from jitney import backend
from onnx import helper

# One family for each kind of input and output.
CHOSEN = re.compile(
    r"test_(add|cast_FLOAT_to_(BFLOAT16|FLOAT8E5M2|INT4)|identity|if|loop11|loop13|optional_|sequence_insert"
    r"|string_concat|top_k|ai_onnx_ml_label_encoder|Linear|sign_model).*_cpu"
)

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the generators of the cases overflow on purpose
    suites = onnx.backend.test.BackendTest(backend, __name__).test_cases
for title in suites:
    for name in [name for name in vars(suites[title]) if name.startswith("test_") and not CHOSEN.match(name)]:
        delattr(suites[title], name)
globals().update(suites)


def test_run_node():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(node, [np.float32([1, 5]), np.float32(2)])["y"].tolist() == [1, 2]


def test_what_is_supported():
    assert [backend.supports_device(device) for device in ("CPU", "CUDA:0")] == [True, False]
    models = [model(f"g (float x) => (float y) {{ y = {op}(x) }}") for op in ("Abs", "Nope")]
    assert [backend.is_compatible(onnx.load_from_string(each)) for each in models] == [True, False]
