"""Decisions that depend on data. The trace ends at each, and starts again with the outcome."""

from collections.abc import Callable, Sequence

from . import _core
from ._dtypes import Array
from ._tensors import from_tensor
from ._value import Operand, Value, constant, results_of


def read(value: Operand) -> Array:
    """The contents of a value, at most 64 KiB. Each distinct content gets a plan, so read counts."""
    contents: Array = from_tensor(constant(value)._handle.read())
    return contents.copy()  # the original is part of the plan's key


def cond(condition: Operand, if_true: Callable[[], object], if_false: Callable[[], object]) -> list[Value]:
    """Runs one of two functions, chosen by a bool of one element. Their results may differ in shape."""
    _, results = _core.cond(constant(condition)._handle, _callback(if_true), _callback(if_false))
    return [Value(handle) for handle in results]


def while_loop(
    condition: Callable[..., Operand], body: Callable[..., object], state: Sequence[Operand]
) -> list[Value]:
    """`while condition(*state): state = body(*state)`. The body is planned once for each set of shapes."""
    initial = results_of(state)
    return [Value(handle) for handle in _core.while_loop(_callback(condition), _callback(body), initial)[1]]


def _callback(function: Callable[..., object]) -> "_core._Callback":
    return lambda handles: results_of(function(*map(Value, handles)))
