"""Calls that are described, not made."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._dtypes import code_of, f32
from ._errors import InvalidInputError
from ._graph import Graph, split_names

# For each input, by name or by position, a shape or an example.
Call: TypeAlias = Mapping[str, Any] | Sequence[Any]


def types_of(graph: Graph, call: Call) -> tuple[list[str], list[int], list[list[int]]]:
    """The names, the codes of the element types, and the shapes."""
    declared = {info.name: f32 if info.dtype is None else info.dtype for info in graph.inputs}
    names, values = split_names(call)
    keys = names or [*declared, *[""] * len(values)]
    dtypes = [
        code_of(getattr(each, "dtype", declared.get(key, f32)))
        for key, each in zip(keys, values, strict=False)
    ]
    return names, dtypes, [_shape_of(each) for each in values]


def _shape_of(given: Any) -> list[int]:
    try:
        return [operator.index(size) for size in getattr(given, "shape", given)]
    except TypeError:
        raise InvalidInputError(
            f"expected an input's shape or an array, but got {given!r}: a call is a dict or a list of those"
        ) from None
