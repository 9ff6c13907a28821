"""Making arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import ArrayLike, Number, Shape, as_tuple, is_array, kind_of
from ._convert import beside
from ._device import DeviceLike, handle_of
from ._device import device as device_named
from ._dtypes import from_code, to_code

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "identity", "linspace",
    "meshgrid", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array whose values are unspecified."""
    return _core.empty(handle_of(device), to_code(dtype), as_tuple(shape))


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """An array of one value. It takes no memory until it is written to or evaluated."""
    if isinstance(fill_value, np.generic):
        dtype, fill_value = fill_value.dtype if dtype is None else dtype, fill_value.item()
    if is_array(fill_value):
        device = device or fill_value.device
    elif (
        isinstance(fill_value, int)
        and dtype is not None
        and kind_of(from_code(to_code(dtype))) in "fc"
    ):
        fill_value = float(fill_value) if abs(fill_value) >> 63 else fill_value
    return _core.full(handle_of(device), to_code(dtype), as_tuple(shape), fill_value)


def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Shape, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype, device=device)


def _like(
    x: ArrayLike, shape: Shape | None, dtype: DTypeLike | None, device: DeviceLike
) -> tuple[Shape, DTypeLike, DeviceLike]:
    x = beside(x)
    return (
        x.shape if shape is None else shape,
        x.dtype if dtype is None else dtype,
        device or x.device,
    )


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `empty`, by default with x's shape, type and device."""
    shape, dtype, device = _like(x, shape, dtype, device)
    return empty(shape, dtype, device=device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `full`, by default with x's shape, type and device."""
    shape, dtype, device = _like(x, shape, dtype, device)
    return full(shape, fill_value, dtype, device=device)


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `zeros`, by default with x's shape, type and device."""
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: DeviceLike = None,
) -> Array:
    """As `ones`, by default with x's shape, type and device."""
    return full_like(x, 1, dtype, shape=shape, device=device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """A matrix with ones on diagonal k, which is above the main one if k is positive."""
    return _core.eye(
        handle_of(device), to_code(dtype), n_rows, n_rows if n_cols is None else n_cols, k
    )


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
    start, stop, step = map(_plain, (0, start, step) if stop is None else (start, stop, step))
    there, wanted = device_named(device), to_code(dtype)
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        count, wanted = max(-((start - stop) // step), 0), wanted or to_code(np.int64)
        work: DTypeLike = (
            np.int64 if max(abs(start), abs(stop), abs(step)) < 2**62 else there._default_float
        )
        if from_code(wanted).kind in "iu":  # which wrap, so that any range is exact
            work, start, step = np.uint64, start % 2**64, step % 2**64
    else:
        count, work = max(math.ceil((stop - start) / step), 0), there._default_float
    if (start, step) == (0, 1):
        return _core.arange(there._handle, wanted or to_code(work), count)
    values = _core.arange(there._handle, to_code(work), count) * step + start
    return _core.astype(values, wanted) if wanted else values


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
    first, last = (
        _plain(end) * 1.0 if isinstance(end, int) else _plain(end) for end in (start, stop)
    )
    return _core.linspace(handle_of(device), to_code(dtype), first, last, num, endpoint)


def meshgrid(
    *arrays: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """The coordinates of a grid's points. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        _core.reshape(x, [-1 if i == axis else 1 for i in range(len(axes))])
        for x, axis in zip(arrays, axes, strict=True)
    ]
    if not sparse:
        lines = [_core.broadcast_to(x, [lines[axis].size for axis in axes]) for x in lines]
    return tuple(map(_core.copy, lines) if copy else lines)
