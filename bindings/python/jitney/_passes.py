"""Passes of your own, and the graph that all passes leave."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from . import _core
from ._captures import Captures
from ._errors import ClosedError, InvalidInputError
from ._instruments import Instrument, PassEvent
from ._value import Value, results_of

# It sees each value once, after its inputs were rewritten, and may return one of the same type and shape.
Pass: TypeAlias = Callable[[Value], Value | None]
Given = TypeVar("Given")
Returned = TypeVar("Returned")


@dataclass(frozen=True, eq=False)
class IrNode:
    """The primitive that gives a value. `number` is set if that is one f32 or f64 constant throughout."""

    op: str
    inputs: list[Value]
    source: str
    number: float | None


def node_of(value: Value) -> IrNode:
    """In a traced function or a pass."""
    row, inputs = _core.node_of(value._handle)
    return IrNode(
        row["op"], list(map(Value, inputs)), row["source"], row["number"] if row["is_number"] else None
    )


class Hooks:
    """Its graph keeps it alive. The library refers to it weakly, since the collector cannot see in there."""

    def __init__(self, native: _core.Options, instruments: list[Instrument], passes: list[Pass]) -> None:
        self._instruments = instruments
        self._passes = passes
        for index, instrument in enumerate(instruments):
            if not isinstance(instrument, Instrument):
                raise InvalidInputError(f"the option instruments holds a {type(instrument).__name__}")
            _core.add_instrument(native, _weakly(self._notify, index))
        for index, rule in enumerate(passes):
            if not callable(rule):
                raise InvalidInputError(f"the option passes takes functions, not a {type(rule).__name__}")
            _core.add_pass(
                native, getattr(rule, "__name__", type(rule).__name__), _weakly(self._rewrite, index)
            )

    def _notify(self, index: int, fields: tuple[bool, str, bool, str, float]) -> bool:
        instrument, event = self._instruments[index], PassEvent(*fields[1:])
        if fields[0]:
            instrument.after(event)
            return False
        wanted = instrument.before(event)
        return wanted is not None and not wanted

    def _rewrite(self, index: int, handles: list[_core.Value]) -> list[_core.Value]:
        with Captures().tracing():
            replacement = self._passes[index](Value(handles[0]))
            return [] if replacement is None else results_of(replacement)


def _weakly(method: Callable[[int, Given], Returned], index: int) -> Callable[[Given], Returned]:
    reference = weakref.WeakMethod(method)

    def call(given: Given) -> Returned:
        alive = reference()
        if alive is None:
            raise ClosedError("the graph's instruments and passes have been collected")
        return alive(index, given)

    return call
