"""Jitney through its C API, so that the package does not depend on the machine's version of Python."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..suite import ROOT, Arrays

HOST = -1
DTYPES = {"float32": 0, "float16": 2, "int64": 7}


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("cancellation", c_void_p),
        ("deadline", c_int64),
        ("stream", c_void_p),
        ("device_outputs", c_int32),
    )


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int32),
        ("writable", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("elements", c_int64),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


class JitneyEngine:
    """Its handles last as long as its process."""

    def __init__(self, model: Path, inputs: Arrays) -> None:
        (library,) = (ROOT / "bin").glob("libjitney-*.so")
        self._api = ctypes.CDLL(str(library))
        self._api.jitney_last_error.restype = c_char_p
        self._model = model
        self._inputs = self._make("tensor_list_create")
        self._tensors = {}
        for name, array in inputs.items():
            shape = (c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim)
            data = array.tobytes(), c_size_t(array.nbytes)
            tensor = self._make("tensor_copy", DTYPES[array.dtype.name], *shape, *data)
            self._tensors[name] = self._make("tensor_to", tensor, 0)
            self._do("tensor_list_add", self._inputs, name.encode(), self._tensors[name])

    def start(self, target: str = "cuda", precision: str = "f16") -> None:
        options = self._make("options_create")
        for name, value in {"targets": target, "precision": precision, "disk_cache": "false"}.items():
            self._do("options_set", options, name.encode(), value.encode())
        self._graph: c_void_p = self._make("load", bytes(self._model), options)
        self._make_outputs()

    def share_graph(self, other: "JitneyEngine") -> None:
        """Starts on the graph of an engine that has started."""
        self._graph = other._graph
        self._make_outputs()

    def update_in_place(self, names: Sequence[str]) -> None:
        """From now on, those inputs are also the outputs after the first."""
        first = self._first_output()
        self._outputs = self._make("tensor_list_create")
        for tensor in (first, *(self._tensors[name] for name in names)):
            self._do("tensor_list_add", self._outputs, None, tensor)

    def call(self) -> None:
        self._do("run_into", self._graph, self._inputs, self._outputs, None)

    def output(self) -> NDArray[Any]:
        info = TensorInfo()
        self._do("tensor_describe", self._make("tensor_to", self._first_output(), HOST), byref(info))
        shape = info.shape[: info.rank]
        (dtype,) = (name for name, number in DTYPES.items() if number == info.dtype)
        return np.frombuffer(ctypes.string_at(info.data, info.bytes), dtype).reshape(shape)

    def _make_outputs(self) -> None:
        self._outputs = self._make("run_with", self._graph, self._inputs, byref(RunOptions(device_outputs=1)))

    def _first_output(self) -> c_void_p:
        return self._make("tensor_list_get", self._outputs, c_size_t(0), None)

    def _do(self, function: str, *arguments: object) -> None:
        if getattr(self._api, f"jitney_{function}")(*arguments) != 0:
            raise RuntimeError(self._api.jitney_last_error().decode())

    def _make(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self._do(function, *arguments, byref(handle))
        return handle
