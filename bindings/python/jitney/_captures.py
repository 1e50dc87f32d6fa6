"""Keeps the arrays that a traced function captures as they were in its first trace."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import TypeAlias

from . import _core
from ._tensors import to_tensor, view

_Entries: TypeAlias = dict[int, tuple[weakref.ref[object], _core.Tensor]]


class _Tracing(threading.local):
    captures: "Captures | None" = None
    found: _Entries


_tracing = _Tracing()


class Captures:
    """The library knows a captured tensor by its identity, so each array must always become the same one."""

    def __init__(self) -> None:
        self._entries: _Entries = {}

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        outer = _tracing.captures, getattr(_tracing, "found", {})
        # What this trace finds counts only afterwards: the function may be refilling an array of its own.
        found: _Entries = {}
        _tracing.captures, _tracing.found = self, found
        try:
            yield
        finally:
            _tracing.captures, _tracing.found = outer
            self._entries = {key: entry for key, entry in (self._entries | found).items() if _lives(entry[0])}

    def find(self, array: object) -> _core.Tensor | None:
        entry = self._entries.get(id(array))
        return entry[1] if entry and entry[0]() is array else None


def _lives(reference: weakref.ref[object]) -> bool:
    return reference() is not None


def constant_of(value: object) -> _core.Value:
    captures = _tracing.captures
    if captures is None or not type(value).__weakrefoffset__:
        return _core.constant(to_tensor(value))
    tensor = captures.find(value)
    if tensor is None:
        # Neither form keeps the array alive, and neither is used once it has died.
        tensor = view(value, keeps=False) or to_tensor(value).clone()
        _tracing.found[id(value)] = weakref.ref(value), tensor
    return _core.constant(tensor)
