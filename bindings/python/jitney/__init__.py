"""Jitney traces an ONNX model or a function at its first call, and compiles fused kernels for this CPU."""

from . import _core, ops
from ._control import cond, read, while_loop
from ._declarations import Metadata, TensorInfo
from ._dtypes import bf16, boolean, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from ._errors import (
    CancelledError,
    ClosedError,
    DeadlineError,
    Error,
    InternalError,
    InvalidInputError,
    InvalidModelError,
    NotPreparedError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._graph import Graph, bind, cut_out, process_stats, with_outputs
from ._load import load
from ._options import Options, pass_names
from ._outputs import Outputs
from ._run import Cancellation, prepare, prepare_ranges, prepare_shapes, profile, run
from ._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from ._tensors import DeviceArray, to_device, to_dlpack
from ._trace import graph
from ._value import Operand, Value, constant
from .ops import *  # noqa: F403

__version__ = _core.version()

__all__ = [
    "Cancellation",
    "CancelledError",
    "ClosedError",
    "DeadlineError",
    "DeviceArray",
    "Error",
    "ExecutionMode",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "InvalidInputError",
    "InvalidModelError",
    "Metadata",
    "ModelMetadata",
    "NodeArg",
    "NotPreparedError",
    "Operand",
    "Options",
    "OutOfMemoryError",
    "Outputs",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "UnsupportedError",
    "Value",
    "bf16",
    "bind",
    "boolean",
    "cond",
    "constant",
    "cut_out",
    "f16",
    "f32",
    "f64",
    "get_available_providers",
    "get_device",
    "graph",
    "i8",
    "i16",
    "i32",
    "i64",
    "load",
    "pass_names",
    "prepare",
    "prepare_ranges",
    "prepare_shapes",
    "process_stats",
    "profile",
    "read",
    "run",
    "to_device",
    "to_dlpack",
    "u8",
    "u16",
    "u32",
    "u64",
    "while_loop",
    "with_outputs",
]
__all__ += ops.__all__
