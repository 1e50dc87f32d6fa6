"""Compiling graphs ahead of time, into a bundle that `load` opens."""

import dataclasses
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _core
from ._dtypes import code_of, f32
from ._errors import InvalidInputError
from ._graph import Graph, split_names
from ._options import Path, texts_of
from ._run import Cancellation, _limits

# For each input, by name or by position, a shape or an example.
Call: TypeAlias = Mapping[str, Any] | Sequence[Any]


@dataclasses.dataclass(frozen=True)
class ExportedGraph:
    """One of a bundle's graphs. `export` explains the other fields."""

    name: str
    graph: Graph
    shapes: Mapping[str, Any] | Sequence[Call] | None = None
    ranges: str | None = None
    most_plans: int = 0


def export(
    graph: Graph | Sequence[ExportedGraph],
    destination: Path,
    *,
    shapes: Mapping[str, Any] | Sequence[Call] | None = None,
    ranges: str | None = None,
    most_plans: int = 0,
    targets: Sequence[str] | None = None,
    name: str | None = None,
    thread_counts: Sequence[int] | None = None,
    l2_sizes: Sequence[int] | None = None,
    linker: Path | None = None,
    timeout: float | None = None,
    cancellation: Cancellation | None = None,
) -> None:
    """Writes a bundle to a folder, or to a file whose name ends in ".tar". A lone graph is named "model".

    `shapes` is a dict for one call, or a list of calls. A shape has the type that the model declares, or else
    f32, and an array stands for its own type and shape. `ranges` and `most_plans` are those of
    `prepare_ranges`. The other arguments are the fields of C++'s `ExportOptions`.
    """
    if isinstance(graph, Graph):
        graph = [ExportedGraph("model", graph, shapes, ranges, most_plans)]
    elif not isinstance(graph, Sequence) or not all(isinstance(each, ExportedGraph) for each in graph):
        raise InvalidInputError(f"expected a Graph or a list of ExportedGraph, but got {graph!r}")
    elif shapes is not None or ranges is not None:
        raise InvalidInputError("with a list of graphs, each has its own shapes and ranges")

    bundle = _core.export()
    for each in graph:
        _add(bundle, each)
    options = {
        "targets": targets,
        "name": name,
        "thread_counts": thread_counts,
        "l2_sizes": l2_sizes,
        "linker": linker,
    }
    for option, value in options.items():
        if value is not None:
            bundle.set(option, texts_of(value))
    bundle.write(os.fsencode(destination), *_limits(cancellation, timeout))


def _add(bundle: _core.Export, exported: ExportedGraph) -> None:
    graph, shapes = exported.graph, exported.shapes
    calls = [shapes] if isinstance(shapes, Mapping) else list(shapes or ())
    # With neither, the model's own shapes have to be fixed.
    if exported.ranges is not None or not calls:
        bundle.add_ranges(exported.name, graph._handle, exported.ranges or "", exported.most_plans)
    declared = {info.name: f32 if info.dtype is None else info.dtype for info in graph.inputs}
    for call in calls:
        names, values = split_names(call)
        keys = names or [*declared, *[""] * len(values)]
        dtypes = [
            code_of(getattr(each, "dtype", declared.get(key, f32)))
            for key, each in zip(keys, values, strict=False)
        ]
        bundle.add_types(exported.name, graph._handle, names, dtypes, [_shape_of(each) for each in values])


def _shape_of(given: Any) -> list[int]:
    try:
        return [operator.index(size) for size in getattr(given, "shape", given)]
    except TypeError:
        raise InvalidInputError(
            f"expected an input's shape or an array, but got {given!r}: shapes is a dict, or a list of calls"
        ) from None
