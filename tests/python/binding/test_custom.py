import gc
import io
import weakref

import jitney as jt
import numpy as np
import pytest
from graphs import AFFINE
from numpy.testing import assert_allclose, assert_array_equal
from onnx import parser

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_a_tensor_expression_is_one_kernel():
    scale = np.float32([1, 2, 3, 4])

    @jt.graph
    def norm(x):
        def element(i, j):
            return x[i, j] / jt.sqrt(jt.sum_over(4, lambda k: x[i, k] * x[i, k]) / 4) * jt.constant(scale)[j]

        return jt.compute(x.shape, element)

    assert_allclose(jt.run(norm, [X])[0], X / np.sqrt((X * X).mean(1, keepdims=True)) * scale, rtol=1e-6)
    assert (norm.stats()["row_steps"], norm.stats()["map_steps"]) == (1, 0)


def test_reductions_nest_and_indices_mix_with_numbers():
    def function(x):
        return jt.compute(
            [2], lambda i: jt.max_over(3, lambda r: jt.sum_over(2, lambda k: x[r, 2 * i + k])) - x[1, i]
        )

    assert_array_equal(jt.run(jt.graph(function), [X])[0], [17 - 4, 21 - 5])


def test_a_host_function_gets_arrays_and_its_errors_reach_the_caller():
    def extremes(x):
        if x.max() > 100:
            raise OverflowError("too large")
        return x.min(1), x.argmax()

    graph = jt.graph(lambda x: jt.call_host(extremes, [x + 1], [(np.float32, [len(x)]), (np.int64, [])]))
    assert [each.tolist() for each in jt.run(graph, [X])] == [[1, 5, 9], 11]
    with pytest.raises(OverflowError, match="too large"):
        jt.run(graph, [X * 100])
    wrong = jt.graph(lambda x: jt.call_host(np.sort, [x], [(np.float32, [2])]))
    with pytest.raises(jt.InvalidInputError, match=r"sort.*\(3, 4\).*\(2,\)"):
        jt.run(wrong, [X])


def test_either_kind_stands_behind_an_onnx_operator():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "mine": 1]>
        both (float[3, 4] x) => (float[3, 4] y) {
          shifted = mine.Shift <by = [1.0, 2.0, 3.0, 4.0], mode = "up"> (x)
          y = mine.Roll <shift = 1> (shifted)
        }""").SerializeToString()

    def shift(x, by, mode):
        assert mode == "up"
        return jt.compute(x.shape, lambda i, j: x[i, j] + jt.constant(by)[j])

    jt.register_operator("mine", "Shift", shift)
    jt.register_operator(
        "mine", "Roll", lambda x, shift: jt.call_host(lambda a: np.roll(a, shift), [x], [(x.dtype, x.shape)])
    )
    graph = jt.load(model)
    jt.register_operator("mine", "Shift", None)
    jt.register_operator("mine", "Roll", None)
    assert_array_equal(jt.run(graph, [X])[0], np.roll(X + np.arange(1, 5), 1))
    with pytest.raises(jt.UnsupportedError, match=r"mine\.Roll"):
        jt.load(model)


def test_instruments_time_print_and_skip():
    class KeepPowers(jt.Instrument):
        def before(self, event):
            return event.name != "simplify"

    timer, printed = jt.PassTimer(), io.StringIO()
    graph = jt.graph(
        lambda x: x**2, instruments=[timer, jt.IrPrinter("fold_constants", printed), KeepPowers()]
    )
    assert "pow" in jt.optimized_ir(graph, [(2, 5)])
    assert printed.getvalue().startswith("== fold_constants ==\n%0: f32[2,5] = input 0")
    assert "simplify" not in timer.seconds
    assert timer.seconds["fuse"] > 0
    assert graph.stats()["kernels_compiled"] == 0


def test_a_pass_rewrites_a_model_that_others_have_planned_already():
    def subtract_instead(value):
        node = jt.node_of(value)
        return node.inputs[0] - node.inputs[1] if node.op == "add" else None

    inputs = {"x": X[:, :3], "scale": np.float32(2)}
    plain, rewritten = jt.load(AFFINE), jt.load(AFFINE, passes=[subtract_instead])
    assert_array_equal(jt.run(plain, inputs)[0], X[:, :3] * 2 + [1, 2, 3])
    assert_array_equal(jt.run(rewritten, inputs)[0], X[:, :3] * 2 - [1, 2, 3])
    assert "= sub" in jt.optimized_ir(rewritten, {"x": (7, 3), "scale": ()})


def test_an_instrument_that_holds_its_graph_is_collected():
    instrument = jt.Instrument()
    instrument.graph = jt.load(AFFINE, instruments=[instrument])
    reference = weakref.ref(instrument)
    del instrument
    gc.collect()
    assert reference() is None
