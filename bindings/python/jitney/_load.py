"""Loading models, here and where their pickles arrive."""

import os
import pathlib
import pickle
from collections.abc import Callable
from typing import Any, Unpack

from . import _core
from ._errors import InvalidInputError, InvalidModelError
from ._graph import Graph
from ._options import Options, Path, native_options


def load(model: Path | bytes | bytearray | memoryview, **options: Unpack[Options]) -> Graph:
    """Reads an ONNX model from a file, with its external data, or from bytes. Nothing is compiled yet."""
    if isinstance(model, bytes | bytearray | memoryview):
        return _load_bytes(bytes(model), options)
    if not isinstance(model, str | os.PathLike):
        hint = "; pass its SerializeToString()" if hasattr(model, "SerializeToString") else ""
        raise InvalidInputError(f"expected a model's path or bytes, but got a {type(model).__name__}{hint}")

    native, listeners = native_options(options)
    path = pathlib.Path(os.fsdecode(model)).absolute()
    version = _version_of(path)

    def recipe(_: Graph) -> tuple[Callable[..., Graph], tuple[Any, ...]]:
        content = _content_of(path)
        if content is None or _version_of(path) != version:
            raise pickle.PicklingError(f"{path} has changed or gone since it was loaded; load bytes instead")
        return _restore, (str(path), content, options)

    return Graph(_core.load(os.fsencode(model), native), recipe, listeners)


def _load_bytes(content: bytes, options: Options) -> Graph:
    native, listeners = native_options(options)
    return Graph(_core.load_bytes(content, native), lambda _: (_load_bytes, (content, options)), listeners)


def _restore(path: str, content: bytes, options: Options) -> Graph:
    """Prefers the same file at the same path, which has its external data beside it."""
    if _content_of(pathlib.Path(path)) == content:
        return load(path, **options)
    try:
        return _load_bytes(content, options)
    except InvalidModelError as error:
        raise InvalidModelError(
            f"{error}. A pickle holds no external data, so {path} must be here too"
        ) from None


def _content_of(path: pathlib.Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def _version_of(path: pathlib.Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None  # the library says what is wrong
    return status.st_ino, status.st_size, status.st_mtime_ns
