"""Operators of your own: tensor expressions, host functions, and their place in ONNX models."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core, ops
from ._captures import Captures
from ._dtypes import code_of
from ._errors import InvalidInputError
from ._tensors import from_tensor
from ._value import Operand, Value, constant, results_of

# The axes that the indices in use span. A reduction puts its own in front, so that the others broadcast.
_rank = contextvars.ContextVar("rank", default=0)


@contextlib.contextmanager
def _indices(extents: Sequence[int], rank: int) -> Iterator[list[Value]]:
    if min(extents, default=0) < 0:
        raise InvalidInputError(f"an extent is negative in {list(extents)}")
    token = _rank.set(rank)
    try:
        yield [
            ops.reshape(ops.arange(extent), [extent if other == axis else 1 for other in range(rank)])
            for axis, extent in enumerate(extents)
        ]
    finally:
        _rank.reset(token)


def compute(shape: Sequence[int], element: Callable[..., Operand]) -> Value:
    """The tensor whose element [i, j, ...] is `element(i, j, ...)`.

    That is traced once: an index is a value that stands for all positions along its axis. Write `x[i, j]` for
    an element of another value.
    """
    with _indices(shape, len(shape)) as indices:
        return ops.broadcast_to(constant(element(*indices)), shape)


def _reduce_over(
    reduce: Callable[[Value, int], Value], extent: int, term: Callable[[Value], Operand]
) -> Value:
    with _indices([extent], _rank.get() + 1) as (index,):
        terms = constant(term(index))
    if terms.ndim > index.ndim:
        raise InvalidInputError(f"expected one element for each index, got {terms}; pick one with x[i, j]")
    sizes = (1,) * (index.ndim - terms.ndim) + terms.shape
    return reduce(ops.broadcast_to(terms, (extent, *sizes[1:])), 0)


def sum_over(extent: int, term: Callable[[Value], Operand]) -> Value:
    """Inside `compute`: the sum of `term(k)` for k from 0 to `extent` - 1. Reductions nest."""
    return _reduce_over(ops.sum, extent, term)


def prod_over(extent: int, term: Callable[[Value], Operand]) -> Value:
    return _reduce_over(ops.prod, extent, term)


def min_over(extent: int, term: Callable[[Value], Operand]) -> Value:
    return _reduce_over(ops.min, extent, term)


def max_over(extent: int, term: Callable[[Value], Operand]) -> Value:
    return _reduce_over(ops.max, extent, term)


def call_host(
    function: Callable[..., Any],
    inputs: Sequence[Operand],
    results: Sequence[tuple[DTypeLike, Sequence[int]]],
) -> list[Value]:
    """A step that calls `function` with NumPy arrays, in each call and on any thread.

    `results` has the type and the shape of each array that it returns.
    """
    name = getattr(function, "__name__", "function")

    def run(tensors: tuple[list[_core.Tensor], list[_core.Tensor]]) -> None:
        # Copies, since the function may keep them and the call's memory is used again.
        returned = function(*(from_tensor(tensor).copy() for tensor in tensors[0]))
        arrays = [np.asarray(each) for each in (returned if isinstance(returned, tuple) else [returned])]
        targets = [from_tensor(tensor) for tensor in tensors[1]]
        got, wanted = ([array.shape for array in each] for each in (arrays, targets))
        if got != wanted:
            raise InvalidInputError(f'"{name}" returned arrays of the shapes {got}, but declared {wanted}')
        for target, array in zip(targets, arrays, strict=True):
            np.copyto(target, array, casting="same_kind")

    types = [(code_of(dtype), list(shape)) for dtype, shape in results]
    return [Value(handle) for handle in _core.call_host(name, run, results_of(inputs), types)[1]]


def register_operator(domain: str, op_type: str, function: Callable[..., object] | None) -> None:
    """Models that are loaded from now on trace `function(*inputs, **attributes)` for the nodes of this type.

    It replaces any earlier or built-in operator, and None takes it back. An input that a node leaves out is
    None. An attribute is a number or a string, or else an array.
    """
    _core.register_operator(domain, op_type, function and _operator_callback(function))


def _operator_callback(function: Callable[..., object]) -> "_core._Operator":
    def trace(node: "_core._Node") -> list[_core.Value]:
        handles, (names, tensors) = node
        arrays = map(from_tensor, tensors)
        attributes = {
            name: each if each.ndim else each.item() for name, each in zip(names, arrays, strict=True)
        }
        with Captures().tracing():
            return results_of(function(*(handle and Value(handle) for handle in handles), **attributes))

    return trace
