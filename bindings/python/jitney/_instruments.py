"""Watching the compiler's passes. An instrument may be called on any thread that builds a plan."""

import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO


@dataclass(frozen=True)
class PassEvent:
    """`ir` is the graph as text, before the pass or after it. After it, `seconds` is how long it took."""

    name: str
    is_optional: bool
    ir: str
    seconds: float


class Instrument:
    """For the option `instruments`. Override either method."""

    def before(self, event: PassEvent) -> bool | None:
        """False skips the pass, if it is optional."""
        return True

    def after(self, event: PassEvent) -> None:
        """Not called for a pass that was skipped."""


_timing = threading.Lock()


class PassTimer(Instrument):
    """`seconds` has, for each pass, the sum over all plans so far."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def after(self, event: PassEvent) -> None:
        with _timing:
            self.seconds[event.name] = self.seconds.get(event.name, 0) + event.seconds


class IrPrinter(Instrument):
    """Prints the graph after the named passes, or after all."""

    def __init__(self, passes: Sequence[str] = (), file: TextIO | None = None) -> None:
        self._passes = [passes] if isinstance(passes, str) else list(passes)
        self._file = file

    def after(self, event: PassEvent) -> None:
        if not self._passes or event.name in self._passes:
            (self._file or sys.stdout).write(f"== {event.name} ==\n{event.ir}")
