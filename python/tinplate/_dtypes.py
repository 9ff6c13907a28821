"""NumPy's types, and the library's numbers for them."""

import importlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# In the order of tp_dtype, from 1.
_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e5m2"),
)
BOOL, *COMPLEX = (_NAMES.index(name) + 1 for name in ("bool", "complex64", "complex128"))
FROM_ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # the floats that NumPy lacks


class HostOnly(TypeError):
    """No device can hold some data. A function that NumPy has too then leaves the call to NumPy."""


@cache
def from_code(code: int) -> np.dtype[Any]:
    name = _NAMES[code - 1]
    if name in FROM_ML_DTYPES:
        # This teaches NumPy the name. It is slow, so it waits until it is needed.
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def is_from_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ in FROM_ML_DTYPES


def is_ours(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _NAMES and dtype.isnative


@cache
def _code_of(dtype: np.dtype[Any]) -> int:
    if not is_ours(dtype):
        raise HostOnly(f"tinplate has no type for {dtype}; its types are {', '.join(_NAMES)}")
    return _NAMES.index(dtype.name) + 1


def to_code(dtype: DTypeLike | None) -> int:
    """The library's number for a type; 0, its default, for None."""
    if dtype is None:
        return 0
    if isinstance(dtype, str) and dtype in FROM_ML_DTYPES:
        return _NAMES.index(dtype) + 1
    return _code_of(np.dtype(dtype))


def in_mask(mask: int) -> tuple[np.dtype[Any], ...]:
    return tuple(from_code(code) for code in range(1, len(_NAMES) + 1) if mask >> code & 1)
