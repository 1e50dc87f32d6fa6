"""`jitney.translate`. tests/python/translation checks what the translations compute."""

import jitney as jt
import numpy as np
import onnxruntime
import pytest


def test_a_traced_function_runs_in_onnx_runtime(tmp_path):
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    graph = jt.graph(lambda x, ids: (jt.take(table, ids) * x, jt.argsort(ids)))
    x, ids = np.float32([1, 2, 3]), np.int32([3, -4])
    jt.translate(graph, {"x": x.shape, "ids": ids}, "onnx", tmp_path / "模型")
    products, order = onnxruntime.InferenceSession(tmp_path / "模型/model.onnx").run(
        None, {"x": x, "ids": ids}
    )
    np.testing.assert_array_equal(products, table[ids] * x, strict=True)
    assert order.tolist() == [1, 0]


def test_failures_keep_their_types(tmp_path):
    with pytest.raises(jt.InvalidInputError, match="expected one of torch"):
        jt.translate(jt.graph(lambda x: x), [(2,)], "jax", tmp_path)
    with pytest.raises(jt.UnsupportedError, match="depends on data"):
        jt.translate(jt.graph(lambda x: jt.nonzero(x)), [(2,)], "torch", tmp_path)
    with pytest.raises(ZeroDivisionError):
        jt.translate(jt.graph(lambda x: 1 / 0), [(2,)], "torch", tmp_path)
    assert not (tmp_path / "model.py").exists()
