"""OrtValue: an array on the host or on a GPU, or whatever else a run takes and gives."""

import math
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from .. import _core
from .._dtypes import Array, DType, code_of, dtype_of, string
from .._graph import Graph
from .._run import run
from .._tensors import DeviceArray, DLPackView, from_tensor, to_device, to_tensor
from .._trace import graph
from . import errors
from .declarations import ONNX_TYPES, onnx_name

_BY_NUMBER = {number: code for code, (number, _) in ONNX_TYPES.items()}


def _dtype_for(element_type: Any) -> DType:
    """Takes NumPy's types, and ONNX's numbers."""
    if not isinstance(element_type, int):
        return dtype_of(code_of(element_type))
    if element_type not in _BY_NUMBER:
        raise errors.NotImplemented(f"Jitney has no element type {element_type}")
    return dtype_of(_BY_NUMBER[element_type])


def device_of(device_type: str, device_id: int) -> int | None:
    """A GPU's number, or None for the host."""
    if device_type not in ("cpu", "cuda"):
        raise errors.InvalidArgument(f'Jitney has no device "{device_type}"; it has cpu and cuda')
    return device_id if device_type == "cuda" else None


def moved(content: Any, device: int | None) -> Any:
    """Only numbers go to a GPU."""
    if device is None:
        return content.to_host() if isinstance(content, DeviceArray) else content
    is_numeric = isinstance(content, np.ndarray | DeviceArray) and content.dtype != string
    return to_device(content, device) if is_numeric else content


def _is_packed(dtype: DType) -> bool:
    return onnx_name(dtype) in ("int4", "uint4", "float4e2m1", "int2", "uint2")


def _whole_byte_dtype(element_type: Any) -> DType:
    """For memory that the caller has laid out."""
    dtype = _dtype_for(element_type)
    if dtype == string or _is_packed(dtype):
        raise errors.NotImplemented(f"Jitney cannot read a buffer as elements of {onnx_name(dtype)}")
    return dtype


def array_at(
    address: int, device: int | None, element_type: Any, shape: Sequence[int]
) -> Array | DeviceArray:
    """Borrows memory, which the caller must keep."""
    dtype, sizes = _whole_byte_dtype(element_type), [int(size) for size in shape]
    length = math.prod(sizes) * dtype.itemsize
    if min(sizes, default=0) < 0 or (length and not address):
        raise errors.InvalidArgument(f"there is no array of shape {sizes} at the address {address}")
    if length == 0:
        return np.empty(sizes, dtype)
    if device is not None:
        return DeviceArray(_core.device_view(code_of(dtype), sizes, address, length, device))
    # Not through ctypes, which needs a system library that a minimal image lacks.
    interface = {"version": 3, "typestr": "|u1", "shape": (length,), "data": (address, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype).reshape(sizes)


@cache
def _identity() -> Graph:
    return graph(lambda x: x)


def copy_into(target: Array | DeviceArray, source: Array | DeviceArray) -> None:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise errors.InvalidArgument(
            f"cannot copy {source.dtype}{list(source.shape)} into {target.dtype}{list(target.shape)}"
        )
    if isinstance(target, DeviceArray):
        # Only a call can write to memory on a GPU that exists already.
        run(_identity(), [moved(source, None)], out=[target])
    else:
        target[...] = moved(source, None)


class OrtValue:
    """Make one with a class method."""

    def __init__(self, content: Any) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the CPU, it shares the memory of a contiguous array."""
        array = np.require(numpy_obj, _dtype_for(numpy_obj.dtype), ("C", "A"))
        return cls(moved(array, device_of(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Reads the array's bits as another type of the same size."""
        dtype = _whole_byte_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise errors.InvalidArgument(f"{data.dtype} and {onnx_name(dtype)} differ in size")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        dtype = _dtype_for(element_type)
        array = np.full(shape, "", dtype) if dtype == string else np.zeros(shape, dtype)
        return cls(moved(array, device_of(device_type, device_id)))

    @classmethod
    def from_dlpack(cls, data: object, /) -> Self:
        return cls(from_tensor(to_tensor(data)))

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | DeviceArray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list) and not any(isinstance(item, dict) for item in self._content)

    def is_sparse_tensor(self) -> bool:
        return False

    def data_type(self) -> str:
        return _type_of(self._content)

    def element_type(self) -> int:
        return ONNX_TYPES[code_of(self._array().dtype)][0]

    def shape(self) -> list[int]:
        return list(self._array().shape)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._array().dtype.itemsize

    def device_name(self) -> str:
        return "cuda" if isinstance(self._content, DeviceArray) else "cpu"

    def data_ptr(self) -> int:
        array = self._array()
        return array._tensor.address() if isinstance(array, DeviceArray) else array.ctypes.data

    def numpy(self) -> Array:
        """On the CPU, it shares the value's memory."""
        array: Array = moved(self._array(), None)
        return array

    def update_inplace(self, data: "Array | OrtValue") -> None:
        copy_into(self._array(), data._array() if isinstance(data, OrtValue) else data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return DLPackView(to_tensor(self._array())).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPackView(to_tensor(self._array())).__dlpack_device__()

    def _array(self) -> Array | DeviceArray:
        if not isinstance(self._content, np.ndarray | DeviceArray):
            raise errors.InvalidArgument("the value is not a tensor")
        return self._content


def _type_of(content: Any) -> str:
    if isinstance(content, list):
        return f"seq({_type_of(content[0] if content else None)})"
    if isinstance(content, dict):
        names = {str: "string", int: "int64", float: "float"}
        key, value = (
            names.get(type(part), "undefined") for part in next(iter(content.items()), (None, None))
        )
        return f"map({key},tensor({value}))"
    return f"tensor({onnx_name(None if content is None else content.dtype)})"
