"""Exceptions, and how they cross the C API."""

from typing import ClassVar


class Error(Exception):
    """Every failure that Jitney reports. `code` is the same in every binding, and a graph stays usable."""

    code: ClassVar[str] = "internal"


class InvalidInputError(Error, ValueError):
    code = "invalid_input"


class InvalidModelError(Error, ValueError):
    code = "invalid_model"


class UnsupportedError(Error):
    code = "unsupported"


class NotPreparedError(Error):
    code = "not_prepared"


class CancelledError(Error):
    code = "cancelled"


class DeadlineError(Error, TimeoutError):
    code = "deadline"


class OutOfMemoryError(Error, MemoryError):
    code = "out_of_memory"


class ClosedError(Error):
    code = "closed"


class InternalError(Error):
    code = "internal"


class Unwind(BaseException):
    """Ends a trace at a decision that depends on data. `except Exception` lets it pass, as it must."""


# The statuses of jitney_c.h.
_STATUSES: dict[type[BaseException], int] = {
    Unwind: -1,
    InvalidInputError: 1,
    InvalidModelError: 2,
    UnsupportedError: 3,
    NotPreparedError: 4,
    CancelledError: 5,
    DeadlineError: 6,
    OutOfMemoryError: 7,
    ClosedError: 8,
    InternalError: 9,
}
_TYPES = {status: kind for kind, status in _STATUSES.items()}


def exception_for(failure: tuple[int, str]) -> BaseException:
    status, message = failure
    return _TYPES.get(status, InternalError)(message)


def failure_for(exception: BaseException) -> tuple[int, bytes]:
    """The status and message of a callback's exception, for other callers that wait for the same plan."""
    # The likes of KeyboardInterrupt concern one caller, and must not pass for a branch that cannot run.
    usual = InvalidInputError if isinstance(exception, Exception) else CancelledError
    try:
        message = f"{type(exception).__name__}: {exception}"
    except Exception:
        message = type(exception).__name__
    return _STATUSES.get(type(exception), _STATUSES[usual]), message.encode(errors="replace")
