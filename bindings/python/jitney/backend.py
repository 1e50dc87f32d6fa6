"""ONNX's backend interface, as `onnx.backend.test` expects it. This module alone needs the onnx package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._errors import InvalidModelError, UnsupportedError
from ._graph import Graph
from ._load import load
from ._options import Options
from ._run import run


class BackendRep(base.BackendRep):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._result = base.namedtupledict("Outputs", [info.name for info in graph.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The result is also indexed by name."""
        return self._result(*run(self.graph, inputs))


class Backend(base.Backend):
    """Keyword arguments that are options of `load` go there. The others, such as a test's, are ignored."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except (InvalidModelError, UnsupportedError):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto | str | bytes, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f'the device "{device}" is not supported; there is "CPU"')
        options = {name: value for name, value in kwargs.items() if name in Options.__annotations__}
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(load(source, **options))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each input that the node names. `opset_version` picks its version."""
        names = [name for name in node.input if name]
        arrays = inputs if isinstance(inputs, dict) else dict(zip(names, inputs, strict=True))
        declared = [_declaration(name, np.asarray(array)) for name, array in arrays.items()]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.get("opset_version") or onnx.defs.get_schema(node.op_type, node.domain).since_version
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[onnx.helper.make_opsetid(node.domain, version)],
        )
        return cls.run_model(model, arrays, device, **kwargs)


def _declaration(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
