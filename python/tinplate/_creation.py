"""Making arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import ArrayLike, Number, Shape, as_tuple, is_array, kind_of
from ._convert import asarray, beside, held_as
from ._device import DeviceLike, handle_of
from ._device import device as device_named
from ._dtypes import from_code, to_code
from ._layout import by_columns, laid_out, modelled_on
from ._types import result_type

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "identity", "linspace",
    "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def empty(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    """An array whose values are unspecified. With the order "F", it is column-major."""
    if by_columns(order):
        return _core.owned(empty(as_tuple(shape)[::-1], dtype, device=device).T)
    return _core.empty(handle_of(device), to_code(dtype), as_tuple(shape))


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    """An array of one value. It takes no memory until it is written to or evaluated."""
    if isinstance(fill_value, np.generic):
        dtype, fill_value = fill_value.dtype if dtype is None else dtype, fill_value.item()
    if is_array(fill_value):
        device = device or fill_value.device
    elif isinstance(fill_value, list | tuple | np.ndarray):
        fill_value = asarray(fill_value, device=device)
    elif (
        isinstance(fill_value, int)
        and dtype is not None
        and kind_of(from_code(to_code(dtype))) in "fc"
    ):
        fill_value = float(fill_value) if abs(fill_value) >> 63 else fill_value
    result = _core.full(handle_of(device), to_code(dtype), as_tuple(shape), fill_value)
    return laid_out(result, columns=True) if by_columns(order) else result


def _filled(
    shape: Shape, value: float, dtype: DTypeLike | None, order: str, device: DeviceLike
) -> Array:
    if order != "C":
        return full(shape, value, dtype, order, device=device)
    return _core.full(handle_of(device), to_code(dtype), as_tuple(shape), value)


def zeros(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    """An array of zeros."""
    return _filled(shape, 0.0, dtype, order, device)


def ones(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    """An array of ones."""
    return _filled(shape, 1.0, dtype, order, device)


def _like(
    x: ArrayLike,
    make: Callable[..., Array],
    shape: Shape | None,
    dtype: DTypeLike | None,
    order: str,
    device: DeviceLike,
) -> Array:
    x = beside(x)
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    return modelled_on(x, make(shape, dtype=dtype, device=device or x.device), order)


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `empty`, by default with x's shape, type, order and device."""
    return _like(x, empty, shape, dtype, order, device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `full`, by default with x's shape, type, order and device."""
    return _like(x, partial(full, fill_value=fill_value), shape, dtype, order, device)


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `zeros`, by default with x's shape, type, order and device."""
    return _like(x, zeros, shape, dtype, order, device)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `ones`, by default with x's shape, type, order and device."""
    return _like(x, ones, shape, dtype, order, device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    """A matrix with ones on diagonal k, which is above the main one if k is positive."""
    n_cols = n_rows if n_cols is None else n_cols
    result = _core.eye(handle_of(device), to_code(dtype), n_rows, n_cols, k)
    return laid_out(result, by_columns(order))


def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """A square `eye`."""
    return eye(n, dtype=dtype, device=device)


def _plain(number: Number | Array) -> Any:
    return number.item() if is_array(number) or isinstance(number, np.generic) else number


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
    device = device or next((x.device for x in (start, stop, step) if is_array(x)), None)
    start, stop, step = map(_plain, (0, start, step) if stop is None else (start, stop, step))
    there, wanted = device_named(device), to_code(dtype)
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        count, wanted = max(-((start - stop) // step), 0), wanted or to_code(np.int64)
        work: DTypeLike = (
            np.int64 if max(abs(start), abs(stop), abs(step)) < 2**62 else there._default_float
        )
        if from_code(wanted).kind in "iu":  # which wrap, so that any range is exact
            work, start, step = np.uint64, start % 2**64, step % 2**64
    elif wanted and from_code(wanted).kind in "iu":
        # NumPy casts the first two values, and goes on in steps of their difference.
        count, first = max(math.ceil((stop - start) / step), 0), int(start)
        work, start, step = np.uint64, first % 2**64, (int(start + step) - first) % 2**64
    else:
        count, work = max(math.ceil((stop - start) / step), 0), there._default_float
    if count > 2 and wanted == to_code(bool):
        raise TypeError("arange with the dtype bool has two elements at most")
    if (start, step) == (0, 1):
        return _core.arange(there._handle, wanted or to_code(work), count)
    values = _core.arange(there._handle, to_code(work), count) * step + start
    return _core.astype(values, wanted) if wanted else values


def _needs_doubles(code: int, first: complex, last: complex) -> bool:
    """Whether steps in float32 would overflow, or fall on the wrong side of whole numbers."""
    return bool(code and from_code(code).kind in "iu") or abs(last - first) > 1e38


def linspace(
    start: Number | Array,
    stop: Number | Array,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """`num` evenly spaced values from one number to another."""
    device = device or next((end.device for end in (start, stop) if is_array(end)), None)
    there = device_named(device)
    if not (isinstance(start, int | float | complex) and isinstance(stop, int | float | complex)):
        if np.ndim(start) or np.ndim(stop):
            raise TypeError("linspace takes two numbers as its ends, not arrays")
        dtype = held_as(result_type(start, stop, 1.0), there) if dtype is None else dtype
    first, last = (
        _plain(end) * 1.0 if isinstance(end, int) else _plain(end) for end in (start, stop)
    )
    code = to_code(dtype)
    if there._default_float != np.float64 and _needs_doubles(code, first, last):
        code = code or to_code(held_as(np.result_type(first, last), there))
        return _core.linspace(handle_of("cpu"), code, first, last, num, endpoint).to_device(there)
    return _core.linspace(there._handle, code, first, last, num, endpoint)
