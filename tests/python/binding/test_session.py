"""`jitney.InferenceSession`, against ONNX Runtime's own."""

import threading

import jitney as jt
import numpy as np
import onnxruntime
import pytest
from graphs import AFFINE, identity, model
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper

ZIP_MAP = model("""g (float[n, 2] x) => (seq(map(string, float)) y) {
    y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x) }""")
ENDLESS = model("""g (bool going) => (bool y) {
    y = Loop("", going, going) <body = b (int64 i, bool c, bool s) => (bool d, bool t) {
      d = Identity(c)
      t = Not(s) }> }""")


def described(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    return (
        [[(each.name, each.type) for each in arguments] for arguments in lists],
        [each.shape for each in session.get_inputs()],
        (meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.custom_metadata_map),
        session.get_providers(),
    )


def both(source):
    return [ort.InferenceSession(source, providers=["CPUExecutionProvider"]) for ort in (jt, onnxruntime)]


TYPES = [helper.make_tensor_type_proto(code, ["n", None, 2]) for code in (2, 7, 8, 9, 10, 11, 16, 17, 20)]
TYPES += [helper.make_tensor_type_proto(TensorProto.FLOAT, None), helper.make_sequence_type_proto(TYPES[1])]
TYPES += [helper.make_optional_type_proto(TYPES[-1])]


@pytest.mark.parametrize("source", [AFFINE, ZIP_MAP, *map(identity, TYPES)], ids=lambda _: "")
def test_descriptions_agree(source):
    ours, theirs = both(source)
    assert described(ours) == described(theirs)


def test_zip_map_gives_a_list_of_dicts():
    ours, theirs = (session.run(None, {"x": [[1, 2], [3, 4]]}) for session in both(ZIP_MAP))
    assert ours == theirs == [[{"a": 1, "b": 2}, {"a": 3, "b": 4}]]


def test_one_program_runs_minilm_on_either():
    def program(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        session = ort.InferenceSession(path, sess_options=options, providers=[("CPUExecutionProvider", {})])
        feed = {each.name: np.ones((2, 5), np.int64) for each in session.get_inputs()}
        output = session.get_outputs()[0]
        return session.run([output.name], feed, ort.RunOptions())[0], output.shape, described(session)

    (actual, *ours), (expected, *theirs) = program(jt), program(onnxruntime)
    assert ours == theirs
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), strict=True)


def test_output_names_and_providers():
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = jt.InferenceSession(AFFINE, None, ["CUDAExecutionProvider", "CPUExecutionProvider"])
    feed = {"x": [[1, 1, 1]], "scale": 2}
    assert [each.tolist() for each in session.run(["scaled", "y"], feed)] == [[[2, 2, 2]], [[3, 4, 5]]]
    with pytest.raises(jt.InvalidInputError, match='no output "z"'):
        session.run(["z"], feed)


def test_terminate_stops_a_call_until_it_is_cleared():
    session, options = jt.InferenceSession(ENDLESS), jt.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(jt.CancelledError):
        session.run(None, {"going": True}, options)
    options.terminate = False
    assert session.run(None, {"going": False}, options) == [False]
