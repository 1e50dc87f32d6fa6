"""Runs one system for `jitney compare`, which carries this file and puts it in a folder of its own.

Requests come as lines on descriptor 3, and each gets a line that starts with "done", "missing" or "failed":

    import SYSTEM THREADS   gives the system's version
    build JOB               gives the seconds that it took
    run JOB                 the same, for one call; writes output_N.npy for each output that fits that format
    time SECONDS            gives the median seconds of a call

A job is a folder beside this file. It holds input_N.npy, and lists of texts that each end in a NUL: `inputs`
and `outputs` with the names, and `model` with a path. `added_outputs` has bytes to put behind an ONNX file's.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1


class MissingError(Exception):
    pass


class Job:
    def __init__(self, name: str) -> None:
        import numpy as np

        self.folder = Path(__file__).with_name(name)
        self.model = self.texts("model")[0]
        self.outputs = self.texts("outputs")
        arrays = {
            name: np.load(self.folder / f"input_{n}.npy") for n, name in enumerate(self.texts("inputs"))
        }
        self.inputs = {name: x.astype(object) if x.dtype.kind == "U" else x for name, x in arrays.items()}

    def texts(self, name: str) -> list[str]:
        return [os.fsdecode(text) for text in (self.folder / name).read_bytes().split(b"\0")[:-1]]

    def translation(self) -> tuple[Any, list[Any]]:
        """What model.py builds, and the inputs in its order."""
        spec = importlib.util.spec_from_file_location("model", self.model)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules["model"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module.build(), [self.inputs[name] for name, _, _ in module.INPUTS]


# A call gives the job's outputs, with None for one that the system does not show.
Call = Callable[[], Sequence[Any]]
# A system's version, and its way to build.
System = tuple[str, Callable[[Job], Call]]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def import_onnxruntime(threads: int) -> System:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    def build(job: Job) -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        model: str | bytes = job.model
        if added := (job.folder / "added_outputs").read_bytes():
            model = Path(job.model).read_bytes() + added
            folder = os.path.dirname(job.model)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda: session.run(job.outputs, job.inputs)

    return onnxruntime.__version__, build


def import_openvino(threads: int) -> System:
    # The converter is not needed, and reports its use over the network as soon as it is imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    def build(job: Job) -> Call:
        core = openvino.Core()
        model = core.read_model(job.model)
        known = {name for op in model.get_ops() for port in op.outputs() for name in port.get_names()}
        model.add_outputs([name for name in job.outputs if name in known])
        config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        compiled = core.compile_model(model, "CPU", config)
        request = compiled.create_infer_request()
        places = {name: place for place, port in enumerate(compiled.outputs) for name in port.get_names()}
        taken = {name for port in compiled.inputs for name in port.get_names()}
        inputs = {name: array for name, array in job.inputs.items() if name in taken}

        def call() -> list[Any]:
            results = request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
            return [results[places[name]] if name in places else None for name in job.outputs]

        return call

    return openvino.__version__.split("-")[0], build


def import_torch(threads: int) -> System:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)

    def build(job: Job) -> Call:
        model, arrays = job.translation()
        tensors = [torch.from_numpy(array) for array in arrays]
        return lambda: as_tuple(model(*tensors))

    return torch.__version__, build


def import_tensorflow(threads: int) -> System:
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)

    def build(job: Job) -> Call:
        model, arrays = job.translation()
        tensors = [tf.constant(array) for array in arrays]
        return lambda: as_tuple(model(*tensors))

    return tf.__version__, build


def import_tensorrt(_: int) -> System:
    import tensorrt

    try:
        has_gpu = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        has_gpu = False
    if not has_gpu:
        raise MissingError("there is no GPU")

    def build(job: Job) -> Call:
        model, arrays = job.translation()
        return lambda: as_tuple(model(*arrays))

    return tensorrt.__version__, build


SYSTEMS = {
    "onnx": import_onnxruntime,
    "onnxruntime": import_onnxruntime,
    "openvino": import_openvino,
    "tensorflow": import_tensorflow,
    "tensorrt": import_tensorrt,
    "torch": import_torch,
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


class Worker:
    def do_import(self, system: str, threads: str) -> str:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's own pool would spin beside the system's
        try:
            version, self.build = SYSTEMS[system](int(threads))
        except ModuleNotFoundError as error:
            raise MissingError(f"{sys.executable} has no module {error.name}") from error
        return version

    def do_build(self, name: str) -> float:
        job = Job(name)
        seconds, self.call = timed(lambda: self.build(job))
        return seconds

    def do_run(self, name: str) -> float:
        import numpy as np

        seconds, results = timed(self.call)
        for number, result in enumerate(results):
            if not hasattr(result, "shape") or "bfloat16" in str(result.dtype):
                continue
            array = np.asarray(result, order="C")
            array = array.astype(str) if array.dtype.kind == "O" else array
            if array.dtype.isbuiltin != 2:  # which marks a type that NumPy itself lacks
                np.save(Path(__file__).with_name(name) / f"output_{number}.npy", array)
        return seconds

    def do_time(self, seconds: str) -> float:
        self.call()  # wakes its threads and fills the caches
        end = time.perf_counter() + float(seconds)
        latencies: list[float] = []
        while not latencies or time.perf_counter() < end:
            latencies.append(timed(self.call)[0])
        return statistics.median(latencies)


def main() -> None:
    # A stopped process would not notice that the command has gone.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    worker = Worker()
    with open(3, "r+b", buffering=0) as channel:
        for line in channel:
            request, *arguments = line.decode().split()
            try:
                reply = f"done {getattr(worker, 'do_' + request)(*arguments)}"
            except MissingError as error:
                reply = f"missing {error}"
            except Exception as error:
                reply = f"failed {type(error).__name__}: {error}"
            channel.write(" ".join(reply.split()).encode(errors="replace") + b"\n")


if __name__ == "__main__":
    main()
