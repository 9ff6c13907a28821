"""Making arrays, and reading and writing them as files."""

import math
import os

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._array import Array, Shape, as_tuple, asarray
from ._device import DeviceLike, handle_of
from ._device import device as device_named
from ._dtypes import from_code, to_code

Path = str | bytes | os.PathLike[str]
Number = bool | int | float | np.generic


def array(obj: object, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """As `asarray`, but always a copy."""
    return asarray(obj, dtype, device=device, copy=True)


def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array whose values are unspecified."""
    return _core.empty(handle_of(device), to_code(dtype), as_tuple(shape))


def full(
    shape: Shape, fill_value: Number, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """An array of one value. It takes no memory until it is written to or evaluated."""
    if isinstance(fill_value, np.generic):
        dtype, fill_value = fill_value.dtype if dtype is None else dtype, fill_value.item()
    return _core.full(handle_of(device), to_code(dtype), as_tuple(shape), fill_value)


def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Shape, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype, device=device)


def empty_like(x: Array, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """As `empty`, with x's shape, and by default its type and device."""
    return empty(x.shape, x.dtype if dtype is None else dtype, device=device or x.device)


def full_like(
    x: Array, /, fill_value: Number, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """As `full`, with x's shape, and by default its type and device."""
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, device=device or x.device)


def zeros_like(x: Array, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """As `zeros`, with x's shape, and by default its type and device."""
    return full_like(x, 0, dtype, device=device)


def ones_like(x: Array, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """As `ones`, with x's shape, and by default its type and device."""
    return full_like(x, 1, dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """start, start + step, ... before stop; or with one argument, from 0."""
    if stop is None:
        start, stop = 0, start
    if all(isinstance(n, int | np.integer) for n in (start, stop, step)):
        start, step = int(start), int(step)
        count, natural = -((start - int(stop)) // step), to_code(np.int64)
    else:
        start, step = float(start), float(step)
        count, natural = (
            math.ceil((stop - start) / step),
            to_code(device_named(device)._default_float),
        )
    wanted, count = to_code(dtype) or natural, max(count, 0)
    if (start, step) == (0, 1):
        return _core.arange(handle_of(device), wanted, count)
    values = _core.arange(handle_of(device), natural, count) * step + start
    return values.astype(from_code(wanted), copy=False)


def load(path: Path, device: DeviceLike = None) -> Array:
    """The array in a .npy file."""
    return _core.load(handle_of(device), os.fsencode(path))


def save(path: Path, x: Array) -> None:
    """Writes a .npy file at exactly this path. A failure leaves any old file whole."""
    _core.save(os.fsencode(path), x)
