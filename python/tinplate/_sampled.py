"""Functions that are known by their samples: their values, slopes, areas and convolutions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _core
from ._arguments import ArrayLike, Axes, as_tuple, axis_from_zero, kind_of
from ._convert import beside, together
from ._joining import concat, diff, pad
from ._searching import searchsorted
from ._types import result_type
from ._views import sliding_window_view

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["convolve", "correlate", "gradient", "interp", "trapezoid"]


def interp(
    x: ArrayLike,
    /,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Array:
    """The values at x of straight lines through the points (xp, fp), with xp ascending."""
    x, knots, values = together((x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp takes two vectors of one length, not {knots.shape}, {values.shape}"
        )
    real = x.device._default_float
    x, knots = x.astype(real), knots.astype(real)
    values = values.astype(x.device._default_complex if values.dtype.kind == "c" else real)
    after = searchsorted(knots, x, side="right")
    low, high = (after - 1).clip(min=0), after.clip(max=knots.size - 1)
    slope = (values[high] - values[low]) / (knots[high] - knots[low])
    inside = _core.where(x == knots[low], values[low], values[low] + slope * (x - knots[low]))
    inside = _core.where(x < knots[0], values[0] if left is None else left, inside)
    return _core.where(x > knots[-1], values[-1] if right is None else right, inside)


def _inexact(x: Array) -> Array:
    return x if kind_of(x.dtype) in "fc" else x.astype(x.device._default_float)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis. Each is that of the parabola through three neighbours."""
    if f.shape[-1] <= edge_order:
        raise ValueError(f"gradient needs more than {edge_order} elements along each axis")
    if spacing.shape not in ((), f.shape[-1:]):
        raise ValueError(f"gradient: {f.shape[-1]} elements have coordinates {spacing.shape}")
    gaps = diff(spacing) if spacing.ndim else _core.broadcast_to(spacing, (f.shape[-1] - 1,))
    chords = diff(f) / gaps
    bends = diff(chords) / (gaps[:-1] + gaps[1:])
    if spacing.ndim:
        inside = chords[..., :-1] + bends * gaps[:-1]
    else:
        inside = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * gaps[0], last + bends[..., -1:] * gaps[-1]
    return concat([first, inside, last], -1, dtype=f.dtype)


def gradient(
    f: ArrayLike, /, *spacings: ArrayLike, axis: Axes = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    """The slopes along an axis, or a tuple of those along several, by central differences.

    Each axis may have a step or a vector of coordinates, or all may have one step.
    """
    f = _inexact(beside(f))
    axes = range(f.ndim) if axis is None else [axis_from_zero(a, f.ndim) for a in as_tuple(axis)]
    steps = [_inexact(beside(spacing, f)) for spacing in spacings or (1,)]
    if len(steps) == 1 and not steps[0].ndim:
        steps = [steps[0].astype(f.real.dtype)] * len(axes)
    if len(steps) != len(axes):
        raise TypeError(f"gradient has {len(steps)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order!r}")
    found = tuple(
        _slopes(f.swapaxes(along, -1), step, edge_order).swapaxes(along, -1)
        for along, step in zip(axes, steps, strict=True)
    )
    return found[0] if len(found) == 1 else found


def trapezoid(y: ArrayLike, /, x: ArrayLike | None = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """The area under straight lines through y, at the coordinates x or in steps of dx."""
    y = beside(y, x)
    if x is not None:
        x = beside(x, y)
        along = [-1 if i == axis_from_zero(axis, y.ndim) else 1 for i in range(y.ndim)]
        dx = diff(x).reshape(along) if x.ndim == 1 else diff(x, axis=axis)
    dx = dx if isinstance(dx, int | float) else beside(dx, y)
    lines = _inexact(y.astype(result_type(y, dx), copy=False)).swapaxes(axis, -1)
    areas: Array = (lines[..., 1:] + lines[..., :-1]).swapaxes(axis, -1) * dx / 2
    return areas.sum(axis)


def _vectors(name: str, *arrays: ArrayLike) -> list[Array]:
    vectors = together(arrays)
    if not all(x.ndim < 2 and x.size for x in vectors):
        raise ValueError(f"{name} takes vectors with elements, not {[x.shape for x in vectors]}")
    return [x.reshape(-1) for x in vectors]


def _slide(x: Array, weights: Array, mode: str) -> Array:
    m = weights.size
    widths = {"valid": 0, "same": (m // 2, (m - 1) // 2), "full": m - 1}
    if mode not in widths:
        raise ValueError(f"the mode must be 'valid', 'same' or 'full', not {mode!r}")
    products = sliding_window_view(x if mode == "valid" else pad(x, widths[mode]), m) * weights
    return products.sum(-1).astype(products.dtype, copy=False)


def convolve(a: ArrayLike, v: ArrayLike, /, mode: str = "full") -> Array:
    """The convolution of two vectors: "full", its "same" middle, or where it is "valid"."""
    longer, shorter = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    return _slide(longer, shorter[::-1], mode)


def correlate(a: ArrayLike, v: ArrayLike, /, mode: str = "valid") -> Array:
    """The sums of a[n + k] * conj(v[n]) for each k, with the modes of `convolve`."""
    a, v = _vectors("correlate", a, v)
    v = v.conj() if v.dtype.kind == "c" else v
    return _slide(a, v, mode) if a.size >= v.size else _slide(v, a, mode)[::-1]
