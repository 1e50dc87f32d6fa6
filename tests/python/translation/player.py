"""Runs translations in their framework, and prints as JSON what is wrong with each.

Usage: player.py TARGET, with a JSON list of jobs on standard input. It needs only onnx and the framework,
so that another environment's Python can run it.
The target "tensorrt-definitions" is tensorrt_stand_in.py.
"""

import importlib.util
import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper


def import_model(folder):
    spec = importlib.util.spec_from_file_location("model", Path(folder) / "model.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_onnx(folder, feeds):
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    path = Path(folder) / "model.onnx"
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path)
    feeds = {value.name: feeds[value.name] for value in model.graph.input}
    ports = [*model.graph.input, *model.graph.output]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # ONNX Runtime hands no bf16 to NumPy, and lacks kernels for much of f64 and u64.
    if all(port.type.tensor_type.elem_type != onnx.TensorProto.BFLOAT16 for port in ports):
        try:
            return onnxruntime.InferenceSession(path, options).run(None, feeds)
        except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
            kinds = {port.type.tensor_type.elem_type for port in ports}
            if kinds <= {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL} and not any(
                node.op_type == "Cast" for node in model.graph.node
            ):
                raise
    return ReferenceEvaluator(model).run(None, feeds)


def run_python(folder, feeds, into=lambda array: array, out_of=np.asarray):
    module = import_model(folder)
    results = module.build()(*(into(feeds[name]) for name, _, _ in module.INPUTS))
    arrays = [out_of(result) for result in (results if len(module.OUTPUTS) > 1 else [results])]
    assert [(x.dtype.name, list(x.shape)) for x in arrays] == [port[1:] for port in module.OUTPUTS]
    return arrays


def run_torch(folder, feeds):
    import torch

    def into(x):
        is_half = x.dtype == ml_dtypes.bfloat16
        return torch.tensor(x.astype(np.float32)).bfloat16() if is_half else torch.from_numpy(x.copy())

    def out_of(x):
        return x.float().numpy().astype(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()

    return run_python(folder, feeds, into, out_of)


def run_definitions(folder, feeds):
    import tensorrt_stand_in

    with tensorrt_stand_in.installed():
        return run_python(folder, feeds)


RUNNERS = {"onnx": run_onnx, "torch": run_torch, "tensorrt-definitions": run_definitions}


def read(path, is_optional=False):
    if is_optional:
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(Path(path).read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def play(target, job):
    inputs = {name: read(path, name in job["optional"]) for name, path in job["inputs"].items()}
    results = RUNNERS.get(target, run_python)(job["folder"], inputs)
    for actual, path in zip(map(np.asarray, results), job["outputs"], strict=True):
        expected = read(path)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
            continue
        wide = expected.astype(np.float64)
        largest = np.abs(wide[np.isfinite(wide)]).max(initial=job["least_scale"])
        step = float(ml_dtypes.finfo(expected.dtype).eps) if expected.itemsize == 2 else 0
        np.testing.assert_allclose(actual.astype(np.float64), wide, 2 * step, 1e-4 * largest)


def main():
    faults = {}
    for job in json.load(sys.stdin):
        try:
            with np.errstate(all="ignore"):
                play(sys.argv[1], job)
        except Exception as error:
            faults[job["folder"]] = f"{type(error).__name__}: {error}"
    print(json.dumps(faults))


if __name__ == "__main__":
    main()
