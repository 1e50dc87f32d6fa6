import dataclasses

import jitney as jt
import numpy as np
import pytest
from command import ROOT
from graphs import AFFINE, double, endless, model
from numpy.testing import assert_array_equal

X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = X * 2 + np.float32([1, 2, 3])


def test_a_model_comes_from_a_path_or_bytes(tmp_path):
    path = tmp_path / "modèle.onnx"
    path.write_bytes(AFFINE)
    for source in (path, str(path), AFFINE, bytearray(AFFINE), memoryview(AFFINE)):
        assert_array_equal(jt.run(jt.load(source), [X, 2])[0], Y, strict=True)


def test_outputs_go_by_position_and_name_and_outlive_their_graph():
    outputs = jt.run(jt.load(AFFINE), {"scale": 2.0, "x": X})
    y, scaled = outputs
    assert outputs["y"] is y
    assert outputs[-1] is scaled
    assert outputs[1:].keys() == ("scaled",)
    assert list(dict(outputs)) == ["y", "scaled"]
    assert "y" in outputs
    with pytest.raises(KeyError, match=r"'z'.*scaled"):
        outputs["z"]
    del outputs
    y += 1
    assert_array_equal(y, Y + 1)


def test_declarations():
    graph = jt.load(AFFINE)
    assert graph.inputs[0] == jt.TensorInfo("x", dtype=jt.f32, shape=("n", 3))
    assert [info.has_default for info in graph.inputs] == [False, False, True]
    assert graph.outputs[1].shape == (None, 3)
    assert dataclasses.astuple(graph.metadata)[:4] == ("tests", "", "", "affine")
    assert graph.metadata.opsets[""] == 23
    assert double.inputs == (jt.TensorInfo("x"),)


def test_out_receives_the_results_and_may_be_an_input():
    y, scaled = np.empty_like(X), np.empty_like(X)
    assert jt.run(jt.load(AFFINE), [X, 2], out={"scaled": scaled, "y": y})["y"] is y
    assert_array_equal([y, scaled], [Y, X * 2])
    jt.run(double, y, out=y)
    assert_array_equal(y, Y * 2)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (np.empty((3, 2), np.float32).T, "contiguous"),
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "const memory"),
        (np.empty((2, 3)), "f64"),
        ({"y": X.copy()}, "must have the outputs"),
    ],
)
def test_an_unfit_out_is_refused(out, cause):
    with pytest.raises(jt.InvalidInputError, match=cause):
        jt.run(double, X, out=out)


def test_bind_and_with_outputs():
    scale = np.array(2, np.float32)
    graph = jt.with_outputs(jt.bind(jt.load(AFFINE), {"scale": scale}), ["scaled"])
    scale[...] = 5
    assert_array_equal(jt.run(graph, X)["scaled"], X * 2)


def test_every_way_to_prepare_lifts_strictness():
    graph = jt.load(AFFINE, strict="no_trace", max_plans=7)
    with pytest.raises(jt.NotPreparedError):
        jt.run(graph, [X, 2])
    jt.prepare(graph, [X, 2])
    jt.prepare_shapes(graph, {"x": (3, 3), "scale": ()}, threads=1)
    with pytest.raises(jt.InvalidInputError, match="more than 1 "):
        jt.prepare_ranges(graph, "n=4..5", range_limit=1)
    jt.prepare_ranges(graph, "n=4..5")
    for rows in range(2, 6):
        assert jt.run(graph, [np.ones((rows, 3), np.float32), 2])[0].shape == (rows, 3)
    assert graph.stats()["plans_built"] == 4
    assert jt.process_stats()["plans_built"] >= 4
    assert all(step["seconds"] > 0 for step in jt.profile(graph, [X, 2], runs=1))


def test_a_profile_takes_as_many_runs_as_in_cpp():
    header = (ROOT / "include" / "jitney" / "profile.h").read_text()
    assert f"int runs = {jt.profile.__kwdefaults__['runs']})" in header


def test_options_are_the_c_apis(tmp_path):
    fields = {row["name"] for row in jt._core.option_fields()}
    assert set(jt.Options.__annotations__) == fields | {"log", "observer", "instruments", "passes"}
    heard = []
    graph = jt.graph(
        lambda x: jt.erf(x) * 0.8125,
        threads=np.int64(1),
        targets=["cpu"],
        precision=None,
        disk_cache=True,
        cache_dir=tmp_path / "own",
        disabled_passes=jt.pass_names()[:1],
        log=lambda topic, _: heard.append(topic),
        observer=lambda stage, _: heard.append(stage),
    )
    jt.run(graph, X)
    assert {"cache", "trace", "kernel", "plan"} <= set(heard)
    assert any((tmp_path / "own").iterdir())


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        (lambda: jt.load(AFFINE, thread=2), "invalid_input", 'unknown option "thread"'),
        (lambda: jt.load(AFFINE, threads=1.5), "invalid_input", "threads takes an integer"),
        (lambda: jt.load(AFFINE, log=3), "invalid_input", "log takes a function"),
        (lambda: jt.load(3), "invalid_input", "path or bytes"),
        (lambda: jt.load("a\0b"), "invalid_input", "zero byte"),
        (lambda: jt.load("missing.onnx"), "invalid_model", "missing.onnx"),
        (lambda: jt.load(b"<!DOCTYPE html><html>"), "invalid_model", "HTML"),
        (lambda: jt.load(model("g (float x) => (float y) { y = Nope(x) }")), "unsupported", "Nope"),
        (lambda: jt.run(jt.load(AFFINE), {"x": X}), "invalid_input", "scale"),
        (lambda: jt.run(jt.load(AFFINE), [X.astype(float), 2]), "invalid_input", "f64"),
        (lambda: jt.run(double, {"x": object()}), "invalid_input", 'input "x".*object'),
        (lambda: jt.run(double, {0: X}), "invalid_input", "name of an input"),
        (lambda: jt.run(double, X.astype(complex)), "invalid_input", "complex128"),
        (lambda: jt.run(double, [[[1], [2, 3]]]), "invalid_input", "inhomogeneous"),
        (lambda: jt.run(endless, 0.0, timeout=0.05), "deadline", "deadline"),
        (lambda: jt.run(jt.graph(lambda: jt.ones([2**25, 2**25]))), "out_of_memory", "."),
    ],
)
def test_failures_have_a_code_and_name_their_cause(call, code, cause):
    with pytest.raises(jt.Error, match=cause) as failure:
        call()
    assert failure.value.code == code
