import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import Classifier, input_flags, jitney, jitney_json, run_model, save_model
from onnx import TensorProto, helper, numpy_helper


@pytest.fixture
def model(tmp_path):
    return Classifier(tmp_path / "model.onnx")


def identity_model(path, dtype, outputs=("y",)):
    def declare(name):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)

    nodes = [helper.make_node("Identity", ["x"], [name]) for name in outputs]
    return save_model(path, nodes, [declare("x")], [declare(name) for name in outputs])


def unsupported_model(path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    nodes = [helper.make_node("Levitate", ["x"], ["z"]), helper.make_node("Vanish", ["z"], ["y"])]
    return save_model(path, nodes, [x], [y])


def write_case(folder, error=0.0):
    model = Classifier(folder / "model.onnx")
    data = folder / "test_data_set_0"
    data.mkdir()
    onnx.save_tensor(numpy_helper.from_array(model.x), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(model.expected() + np.float32(error)), data / "output_0.pb")
    return folder


@pytest.mark.parametrize("command", ["", "run", "check", "bench", "cache", "cache warm", "cache prune"])
def test_every_command_has_help(command):
    assert "Usage:" in jitney(*command.split(), "--help").stdout


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bool"])
def test_every_type_survives_both_formats(tmp_path, dtype):
    x = np.array([[0, 1, -2], [3, -40, 100]]).astype(dtype)
    model = identity_model(tmp_path / "model.onnx", dtype)
    np.testing.assert_array_equal(run_model(model, tmp_path, {"x": x})[0], x, strict=True)

    in_typed_fields = helper.make_tensor("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x.flatten())
    for proto in (numpy_helper.from_array(x), in_typed_fields):
        onnx.save_tensor(proto, tmp_path / "x.pb")
        jitney("run", model, "-i", tmp_path / "x.pb", "-o", tmp_path, "--format", "pb")
        np.testing.assert_array_equal(
            numpy_helper.to_array(onnx.load_tensor(tmp_path / "y.pb")), x, strict=True
        )


CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "x", [np.asfortranarray(CUBE), CUBE.astype(">f4"), CUBE[:, :0], CUBE[1, 1], np.float32(7)]
)
def test_npy_layouts(tmp_path, x):
    y, _ = run_model(identity_model(tmp_path / "model.onnx", "f4"), tmp_path, {"x": x})
    assert y.shape == x.shape
    np.testing.assert_array_equal(y, x)


def test_output_names_stay_inside_the_folder(tmp_path):
    names = ["../up", "/layer/out", "a:b", "a/b", "..", "n" * 400]
    model = identity_model(tmp_path / "model.onnx", "f4", names)
    report = jitney_json("run", model, "--shape", "x=2", "-o", tmp_path / "out")
    assert [output["name"] for output in report["outputs"]] == names
    assert {Path(output["file"]) for output in report["outputs"]} == set((tmp_path / "out").iterdir())
    assert len(list((tmp_path / "out").iterdir())) == len(names)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, ['missing input "x"', "f32[batch,8]"]),
        ({"X": np.zeros((1, 8), "f4")}, ['unknown input "X"', 'did you mean "x"']),
        ({"x": np.zeros((1, 8), "f8")}, ["f32[batch,8]", "f64[1,8]"]),
        ({"x": np.zeros((1, 9), "f4")}, ["f32[batch,8]", "f32[1,9]"]),
    ],
)
def test_bad_inputs_are_named(model, tmp_path, inputs, words):
    error = jitney_json("run", model.path, *input_flags(tmp_path, inputs), status=2)["error"]
    assert error["code"] == "invalid_input"
    assert all(word in error["message"] for word in words), error


@pytest.mark.parametrize("suffix", ["npy", "pb"])
def test_a_cut_tensor_file_is_refused_at_every_length(model, tmp_path, suffix):
    file = tmp_path / f"x.{suffix}"
    if suffix == "npy":
        np.save(file, model.x[:1])
    else:
        onnx.save_tensor(numpy_helper.from_array(model.x[:1]), file)
    whole = file.read_bytes()
    for length in range(0, len(whole), 3):
        file.write_bytes(whole[:length])
        assert file.name in jitney("run", model.path, "-i", f"x={file}", status=2).stderr


def test_exit_codes_tell_failures_apart(model, tmp_path):
    assert "--colour" in jitney("run", model.path, "--colour", status=2).stderr
    assert "nowhere.npy" in jitney("run", model.path, "-i", "x=nowhere.npy", status=2).stderr
    assert "1x128" in jitney("run", model.path, "--shape", "x=2by8", status=2).stderr
    assert "named axis (batch)" in jitney("run", model.path, "--shape", "bach=2", status=2).stderr
    (tmp_path / "page.onnx").write_text("<html>Not found</html>")
    assert jitney_json("run", tmp_path / "page.onnx", status=3)["error"]["code"] == "invalid_model"
    message = jitney("run", unsupported_model(tmp_path / "odd.onnx"), status=4).stderr
    assert "Levitate" in message
    assert "Vanish" in message


def test_stages_can_be_dumped(model):
    printed = jitney("run", model.path, "--shape", "batch=3", "--dump", "trace", "--dump", "plan").stdout
    assert [line for line in printed.splitlines() if line.startswith("== ")] == ["== trace ==", "== plan =="]
    assert "y: f32[3,20]" in printed


def test_check_tells_verdicts_apart(tmp_path):
    cases = tmp_path / "cases"
    assert "1 passed" in jitney("check", write_case(cases / "good")).stdout
    unsupported_model(cases / "deeper" / "odd" / "model.onnx")
    jitney("check", cases, status=4)
    wrong = write_case(cases / "off", error=0.01)
    shutil.rmtree(write_case(cases / "no_data") / "test_data_set_0")

    report = jitney_json("check", cases, status=1)
    verdicts = {Path(case["folder"]).name: case["verdict"] for case in report["cases"]}
    assert verdicts == {"good": "passed", "odd": "refused", "off": "wrong", "no_data": "failed"}
    jitney("check", wrong, "--atol", "0.02")


def test_check_does_not_take_a_number_for_nan(tmp_path):
    assert "expected nan" in jitney("check", write_case(tmp_path / "case", error=np.nan), status=1).stdout


def test_check_fails_without_a_case(tmp_path):
    assert "no case" in jitney("check", tmp_path, status=2).stderr


def test_bench_reports_every_figure(model, tmp_path):
    trace = tmp_path / "trace.json"
    report = jitney_json(
        "bench", model.path, "--shape", "x=4x8", "--seconds", 0, "--profile", "--trace", trace
    )
    assert report["inputs"][0]["shape"] == [4, 8]
    assert report["from_empty_cache"]["stats"]["kernels_compiled"] > 0
    assert report["from_filled_cache"]["stats"]["kernels_compiled"] == 0
    assert 0 < report["alone"]["median_seconds"] <= report["alone"]["p99_seconds"]
    assert report["together"]["calls"] >= report["together"]["callers"] == 8
    assert report["peak_memory_bytes"] > 0
    assert report["peaks"]["flops_per_second"] > 0
    assert any("project" in source for source in report["steps"][0]["sources"])
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["name"] for event in events] == [step["kernel"] for step in report["steps"]]


def test_export_writes_a_bundle_that_run_and_bench_take(tmp_path):
    first, second = Classifier(tmp_path / "first.onnx"), Classifier(tmp_path / "second.onnx", 1)
    bundle = tmp_path / "both.tar"
    report = jitney_json("export", first.path, f"other={second.path}", "--dim", "batch=3..5", "-o", bundle)
    assert [(graph["name"], graph["shape_count"]) for graph in report["graphs"]] == [
        ("first", 3),
        ("other", 3),
    ]
    expected, _ = second.run()
    second.path = bundle
    actual, stats = second.run("--graph", "other")
    assert (actual, stats["kernels_compiled"]) == (expected, 0)
    jitney("bench", bundle, "--graph", "first", "--shape", "batch=4", "--seconds", 0, "--profile")
    assert (
        "no plan for (x: f32[6,8])"
        in jitney("run", bundle, "--graph", "first", "--shape", "x=6x8", status=5).stderr
    )
    assert "is a bundle" in jitney("inspect", bundle, status=4).stderr

    shapes = ["--shape", "x=2x8", "--shape", "x=9x8", "--thread-counts", "1,2", "--l2-sizes", "512K"]
    assert "2 sets of shapes" in jitney("export", first.path, *shapes, "-o", tmp_path / "folder").stdout
    jitney("run", tmp_path / "folder", "--bundle", "--shape", "batch=9")
    assert "unknown axis" in jitney("export", first.path, "--dim", "rows=1..2", "-o", bundle, status=2).stderr
