"""Jitney's element types, as NumPy's."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._errors import InvalidInputError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, DType]

f16: DType = np.dtype(np.float16)
f32: DType = np.dtype(np.float32)
f64: DType = np.dtype(np.float64)
bf16: DType = np.dtype(ml_dtypes.bfloat16)
i8: DType = np.dtype(np.int8)
i16: DType = np.dtype(np.int16)
i32: DType = np.dtype(np.int32)
i64: DType = np.dtype(np.int64)
u8: DType = np.dtype(np.uint8)
u16: DType = np.dtype(np.uint16)
u32: DType = np.dtype(np.uint32)
u64: DType = np.dtype(np.uint64)
boolean: DType = np.dtype(np.bool_)
string: DType = np.dtype(object)

_BY_NAME: dict[str, DType] = {
    **{"f16": f16, "f32": f32, "f64": f64, "bf16": bf16, "bool": boolean, "string": string},
    **{"i8": i8, "i16": i16, "i32": i32, "i64": i64, "u8": u8, "u16": u16, "u32": u32, "u64": u64},
    "f8e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e4m3fnuz": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "f8e5m2fnuz": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8e8m0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f4e2m1": np.dtype(ml_dtypes.float4_e2m1fn),
    "i4": np.dtype(ml_dtypes.int4),
    "u4": np.dtype(ml_dtypes.uint4),
    "i2": np.dtype(ml_dtypes.int2),
    "u2": np.dtype(ml_dtypes.uint2),
}

# A code is the C API's number for a type.
NAMES = _core.dtype_names()
STRING, SEQUENCE, MAP, NONE = (NAMES.index(name) for name in ("string", "sequence", "map", "none"))
DTYPES = {NAMES.index(name): dtype for name, dtype in _BY_NAME.items()}
NUMBER_CODES = {dtype: code for code, dtype in DTYPES.items() if code != STRING}


def code_of(dtype: DTypeLike) -> int:
    try:
        resolved = np.dtype(dtype)
    except TypeError as error:
        raise InvalidInputError(f"{dtype!r} is not an element type") from error
    if resolved.kind in "OSUT":
        return STRING
    code = NUMBER_CODES.get(resolved if resolved.isnative else resolved.newbyteorder())
    if code is None:
        raise InvalidInputError(f"Jitney has no element type like {resolved}")
    return code
