"""Writing graphs for other frameworks."""

import os
from typing import Literal

from . import _core
from ._calls import Call, types_of
from ._graph import Graph
from ._options import Path


def translate(
    graph: Graph, shapes: Call, to: Literal["torch", "tensorflow", "tensorrt", "onnx"], folder: Path
) -> None:
    """Writes model.py and weights.safetensors, or model.onnx, into a folder. A failure changes no file.

    `shapes` has the inputs by name or by position. A shape has the type that the model declares, or else f32,
    and an array stands for its own type and shape.
    """
    _core.translate(graph._handle, *types_of(graph, shapes), to, os.fsencode(folder))
