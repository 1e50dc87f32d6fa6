"""PyTorch's tracing exporter, with each input and output described in one place."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

OPSET = 17


class Port(NamedTuple):
    name: str
    free_axes: dict[int, str]
    example: Any = None


def export_traced(network: Any, inputs: Sequence[Port], outputs: Sequence[Port], path: Path) -> None:
    with torch.no_grad():
        torch.onnx.export(
            network.eval(),
            tuple(port.example for port in inputs),
            str(path),
            input_names=[port.name for port in inputs],
            output_names=[port.name for port in outputs],
            dynamic_axes={port.name: port.free_axes for port in (*inputs, *outputs)},
            opset_version=OPSET,
            dynamo=False,
        )
