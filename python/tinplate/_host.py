"""NumPy arrays that go to and come from the library."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core

# The system gives a larger block as fresh pages, whose faults cost more than most operations.
_POOLED_BYTES = 1 << 18


class _Borrowed:
    """Bytes of the library's, which `owner` keeps until their last array has gone."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, False),
        }


def over(address: int, owner: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    return np.asarray(_Borrowed(address, size, owner)).view(dtype).reshape(shape)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    if size < _POOLED_BYTES:
        return np.empty(shape, dtype)
    return over(*_core.host_memory(size), shape, dtype)


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view of a row-major array's bytes, which works for every type."""
    return array.reshape(-1).view(np.uint8)
