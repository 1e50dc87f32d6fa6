from collections.abc import Iterator, Sequence
from typing import TypeVar, overload

Item = TypeVar("Item")


class Outputs(Sequence[Item]):
    """The results of a call: a sequence that is also indexed by name. `dict(outputs)` works."""

    __slots__ = ("_items", "_names")

    def __init__(self, names: Sequence[str], items: Sequence[Item]) -> None:
        self._names = names
        self._items = items

    def keys(self) -> tuple[str, ...]:
        return tuple(self._names)

    @overload
    def __getitem__(self, key: int | str) -> Item: ...
    @overload
    def __getitem__(self, key: slice) -> "Outputs[Item]": ...
    def __getitem__(self, key: int | str | slice) -> "Item | Outputs[Item]":
        if isinstance(key, str):
            if key not in self._names:
                raise KeyError(f"there is no output {key!r}; there are {list(self._names)}")
            return self._items[self._names.index(key)]
        if isinstance(key, slice):
            return Outputs(self._names[key], self._items[key])
        return self._items[key]

    def __contains__(self, key: object) -> bool:
        """Whether an output has this name, or is this very object."""
        return key in self._names if isinstance(key, str) else any(key is item for item in self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __repr__(self) -> str:
        return f"Outputs({dict(self)!r})"
