"""Functions that are known by their samples: their values, slopes, areas and convolutions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._arguments import (
    ArrayLike,
    Axes,
    axes_from_zero,
    axis_from_zero,
    check_choice,
    kind_of,
)
from ._convert import beside, held_as
from ._joining import concat
from ._types import result_type

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["convolve", "correlate", "gradient", "interp", "trapezoid"]


def _inexact(x: Array) -> Array:
    return x if kind_of(x.dtype) in "fc" else x.astype(x.device._default_float)


def _would_round(x: Array) -> bool:
    """Whether x has integers that float32 would round, on a device with nothing wider."""
    return x.dtype.kind in "iu" and x.itemsize > 2 and x.device._default_float != np.float64


def difference(x: Array, y: Array) -> Array:
    """x - y, as floats. Integers do not wrap, and are subtracted before float32 rounds them."""
    if not (_would_round(x) and _would_round(y)):
        return _inexact(x) - _inexact(y)
    gap = x.astype(np.uint64) - y.astype(np.uint64)
    return _core.where(x < y, -_inexact(-gap), _inexact(gap))


def _steps(x: Array, apart: int = 1) -> Array:
    """The differences along the last axis."""
    return difference(x[..., apart:], x[..., :-apart])


def interp(
    x: ArrayLike,
    /,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Array:
    """The values at x of straight lines through the points (xp, fp), with xp ascending."""
    return _core.interp(x, xp, fp, left, right)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis. Each is that of the parabola through three neighbours."""
    if f.shape[-1] <= edge_order:
        raise ValueError(f"gradient needs more than {edge_order} elements along each axis")
    if spacing.shape not in ((), f.shape[-1:]):
        raise ValueError(f"gradient: {f.shape[-1]} elements have coordinates {spacing.shape}")
    gaps = _steps(spacing) if spacing.ndim else _core.broadcast_to(spacing, (f.shape[-1] - 1,))
    chords, spans = _steps(f) / gaps, gaps[:-1] + gaps[1:]
    before, after = gaps[:-1] / spans, gaps[1:] / spans
    if spacing.ndim:  # between equal gaps, the middle value has no part, even if it is NaN
        uneven = chords[..., :-1] * after + chords[..., 1:] * before
        inside = _core.where(gaps[:-1] == gaps[1:], _steps(f, 2) / spans, uneven)
    else:
        inside = _steps(f, 2) / (2 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first = first * (1 + before[0]) - chords[..., 1:2] * before[0]
        last = last * (1 + after[-1]) - chords[..., -2:-1] * after[-1]
    return concat([first, inside, last], -1, dtype=_inexact(f).dtype)


def gradient(
    f: ArrayLike, /, *spacings: ArrayLike, axis: Axes = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    """The slopes along an axis, or a tuple of those along several, by central differences.

    Each axis may have a step or a vector of coordinates, or all may have one step.
    """
    f = beside(f)
    if f.dtype == bool:
        raise TypeError("gradient does not take bool")
    axes = range(f.ndim) if axis is None else axes_from_zero(axis, f.ndim)
    steps = [beside(spacing, f) for spacing in spacings or (1,)]
    real = result_type(_inexact(f).real, np.float32)
    steps = [step if step.ndim else step.astype(real) for step in steps]
    if len(steps) == 1 and not steps[0].ndim:
        steps *= len(axes)
    if len(steps) != len(axes):
        raise TypeError(f"gradient has {len(steps)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order!r}")
    found = []
    for along, step in zip(axes, steps, strict=True):
        slopes = _slopes(f.swapaxes(along, -1), step, edge_order).swapaxes(along, -1)
        found.append(_core.owned(_core.ascontiguousarray(slopes)))
    return found[0] if len(found) == 1 else tuple(found)


def trapezoid(y: ArrayLike, /, x: ArrayLike | None = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """The area under straight lines through y, at the coordinates x or in steps of dx."""
    y = beside(y, x)
    axis = axis_from_zero(axis, y.ndim)
    if x is not None:
        x = beside(x, y)
        along = [-1 if i == axis else 1 for i in range(y.ndim)]
        x = x.reshape(along) if x.ndim == 1 else x
        place = axis - y.ndim
        dx = _steps(x.swapaxes(place, -1)).swapaxes(place, -1)
    dx = dx if isinstance(dx, int | float) else beside(dx, y)
    dtype = held_as(result_type(y, dx if x is None else x, 1.0), y.device)
    adds_exactly = y.dtype.kind in "iu" and y.itemsize < 8  # which float32 may not
    lines = y.astype("int64" if adds_exactly else dtype, copy=False).swapaxes(axis, -1)
    heights = (lines[..., 1:] + lines[..., :-1]).astype(dtype, copy=False)
    areas: Array = heights.swapaxes(axis, -1) * dx / 2
    return areas.sum(axis).astype(dtype, copy=False)


def _mode_code(mode: str) -> int:
    modes = ("full", "same", "valid")  # in the order of tp_convolve_mode
    check_choice("the mode", mode, modes)
    return modes.index(mode)


def convolve(a: ArrayLike, v: ArrayLike, /, mode: str = "full") -> Array:
    """The convolution of two vectors: "full", its "same" middle, or where it is "valid"."""
    return _core.convolve(a, v, _mode_code(mode))


def correlate(a: ArrayLike, v: ArrayLike, /, mode: str = "valid") -> Array:
    """The sums of a[n + k] * conj(v[n]) for each k, with the modes of `convolve`."""
    return _core.correlate(a, v, _mode_code(mode))
