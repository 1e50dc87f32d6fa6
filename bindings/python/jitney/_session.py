"""ONNX Runtime's common calls, so that `import jitney as ort` runs most programs unchanged."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from ._declarations import TensorInfo
from ._dtypes import DType
from ._errors import InvalidInputError
from ._load import load
from ._options import Options, Path
from ._run import Cancellation, run

_CPU = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """`intra_op_num_threads` is Jitney's `threads`. The others are accepted, and do nothing."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


class RunOptions:
    """Setting `terminate` stops the calls that were given these options, until it is cleared."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self._terminate = False
        self._cancellation = Cancellation()

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._cancellation.cancel()
        elif self._terminate:
            self._cancellation = Cancellation()
        self._terminate = bool(value)


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


class InferenceSession:
    """Also takes the options of `load`. `graph` is the loaded model, for the rest of Jitney."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._options = sess_options or SessionOptions()
        self.set_providers(providers, provider_options)
        for name in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._options, name):
                warnings.warn(f"Jitney ignores {name}, and writes no file", stacklevel=2)
        options.setdefault("threads", self._options.intra_op_num_threads)
        self.graph = load(path_or_bytes, **options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        known = self.graph._output_names
        for name in output_names or ():
            if name not in known:
                raise InvalidInputError(f'there is no output "{name}"; there are {known}')
        outputs = run(self.graph, input_feed, cancellation=run_options._cancellation if run_options else None)
        return [outputs[name] for name in output_names] if output_names else list(outputs)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.graph.inputs if not info.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.graph.inputs if info.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.graph.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        meta = self.graph.metadata
        return ModelMetadata(
            meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version, meta.properties
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Warns of those that are missing, and falls back on the CPU, as ONNX Runtime does."""
        for provider in [providers] if isinstance(providers, str) else providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"Jitney has no {name}, and runs on the CPU", stacklevel=3)


_ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string", "float4_e2m1fn": "float4e2m1"}
_ONNX_NAMES |= {"float8_e8m0fnu": "float8e8m0"}


def _onnx_name(dtype: DType | None) -> str:
    return "undefined" if dtype is None else _ONNX_NAMES.get(dtype.name, dtype.name.replace("_", ""))


def _node_arg(info: TensorInfo) -> NodeArg:
    text = f"tensor({_onnx_name(info.dtype)})"
    if info.key_dtype is not None:
        text = f"map({_onnx_name(info.key_dtype)},{text})"
    if info.kind == "sequence":
        text = f"seq({text})"
    if info.is_optional:
        text = f"optional({text})"
    return NodeArg(info.name, text, list(info.shape or ()) if info.kind == "tensor" else [])
