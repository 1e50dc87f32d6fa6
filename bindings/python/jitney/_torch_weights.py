"""Tells when a parameter of PyTorch has changed, without reading it at each call.

A write through `parameter.data` leaves the version counter as it is. But storage can be marked as
copy-on-write, and whatever might write to it takes that mark away.
With no second owner, nothing is ever copied.
"""

import hashlib
import weakref
from typing import Any

import numpy as np
import torch

from ._torch_ops import array_of

# For each storage, the digests of its parameters since it was last marked.
_digests: weakref.WeakKeyDictionary[Any, dict[tuple[object, ...], bytes]] = weakref.WeakKeyDictionary()


def watch(parameter: Any) -> bool:
    """Marks its storage. That fails for memory which PyTorch only borrows, as from NumPy or a mapped file."""
    try:
        torch._lazy_clone(parameter.detach())
    except RuntimeError:
        return False
    return True


def digest_of(argument: Any) -> bytes | None:
    """A hash of a parameter's contents. None for anything else, which cannot be a constant."""
    if not isinstance(argument, torch.nn.Parameter):
        return None
    storage = argument.untyped_storage()
    known = _digests.get(storage)
    if known is None or not torch._C._is_cow_tensor(argument):
        known = _digests[storage] = {}
    place = (argument.storage_offset(), argument.shape, argument.stride(), argument.dtype)
    digest = known.get(place)
    if digest is None:
        if not watch(argument):
            return None
        contents = np.ascontiguousarray(array_of(argument)).reshape(-1).view(np.uint8)
        digest = known[place] = hashlib.sha256(
            repr(place).encode() + hashlib.sha256(contents.data).digest()
        ).digest()
        watch(argument)
    return digest
