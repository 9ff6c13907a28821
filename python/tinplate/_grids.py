"""The coordinates of a grid's points. They take no memory until they are evaluated."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import ArrayLike, is_array
from ._convert import held_as, to_numpy, together
from ._creation import arange, empty
from ._device import DeviceLike
from ._device import device as device_named
from ._views import broadcast_arrays

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["fromfunction", "indices", "meshgrid", "mgrid", "ogrid"]

_Result = TypeVar("_Result")


def _along(line: Array, axis: int, rank: int) -> Array:
    """A view whose other axes have size 1."""
    return _core.reshape(line, [line.size if i == axis else 1 for i in range(rank)])


def _sparse(lines: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(_core.owned(_along(line, axis, len(lines))) for axis, line in enumerate(lines))


def _dense(lines: Sequence[Array]) -> Array:
    return _core.stack(broadcast_arrays(*_sparse(lines)), 0)


def meshgrid(
    *arrays: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """The coordinates of a grid's points. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [_along(x, axis, len(axes)) for x, axis in zip(together(arrays), axes, strict=True)]
    if not sparse:
        lines = list(broadcast_arrays(*lines))
    return tuple(map(_core.copy, lines) if copy else lines)


def indices(
    dimensions: Sequence[int],
    dtype: DTypeLike | None = int,
    sparse: bool = False,
    *,
    device: DeviceLike = None,
) -> Any:
    """Each element's position on each axis of a shape: stacked, or if `sparse` as a tuple."""
    sizes = tuple(dimensions)
    if not sparse and min(sizes, default=0) < 0:
        raise ValueError(f"the shape {sizes} has a negative size")
    dtype = device_named(device)._default_float if dtype is None else dtype
    lines = [arange(size, dtype=dtype, device=device) for size in sizes]
    if sparse:
        return _sparse(lines)
    return _dense(lines) if lines else empty(0, dtype, device=device)


def fromfunction(
    function: Callable[..., _Result],
    shape: Sequence[int],
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    **options: Any,
) -> _Result:
    """Calls a function once, with an array of positions for each axis, by default floats."""
    positions = indices(shape, dtype, sparse=True, device=device)
    return function(*map(_core.copy, broadcast_arrays(*positions)), **options)


def _on_host(number: Any, default: int | None = None) -> Any:
    if is_array(number):
        return to_numpy(number)[()]
    return default if number is None else number


def _steps(key: object) -> tuple[Any, Any, Any, int]:
    """A slice's start, stop and step, and how many points it has."""
    if not isinstance(key, slice) or key.stop is None:
        raise TypeError(f"a grid takes slices that have a stop, not {key!r}")
    start, stop, step = _on_host(key.start, 0), _on_host(key.stop), _on_host(key.step, 1)
    if not np.iscomplexobj(step):
        return start, stop, step, max(math.ceil((stop - start) / step), 0)
    count = int(abs(step))
    return start, stop, (stop - start) / max(count - 1, 1), count


class Grid:
    """Gives the points of a grid, whose axes are slices: `mgrid[0:3, -1:1:5j]`.

    An imaginary step is a number of points, of which the last is the stop. `mgrid` stacks an array
    of the grid's shape for each axis, and `ogrid` gives a tuple of arrays that broadcast to it.
    """

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        axes = [_steps(item) for item in (key if isinstance(key, tuple) else (key,))]
        dtype = np.result_type(0, *(number for axis in axes for number in axis[:3]))
        lines = []
        for start, _, step, count in axes:
            line = arange(count, dtype=held_as(dtype, device_named()))
            if (start, step) != (0, 1):
                line = line * np.asarray(step).item() + np.asarray(start).item()
            lines.append(line)
        if not isinstance(key, tuple):
            return lines[0]
        return _sparse(lines) if self.sparse else _dense(lines)


mgrid = Grid(sparse=False)
ogrid = Grid(sparse=True)
