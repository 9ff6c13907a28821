"""Putting values into bins."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import ArrayLike, is_array
from ._convert import beside, held_as, to_numpy, together
from ._searching import searchsorted

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["bincount", "digitize", "histogram"]


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """How often each integer from 0 occurs, or the sum of its weights."""
    return _core.bincount(x, 1 if weights is None else beside(weights, x), minlength)


def digitize(x: ArrayLike, bins: ArrayLike, /, right: bool = False) -> Array:
    """How many of the edges `bins`, which rise or fall, each value is past.

    A bin holds its lower edge, or with `right` its upper one.
    """
    x, edges = together((x, bins))
    side = "left" if right else "right"
    if edges.ndim != 1 or not (edges[1:] < edges[:-1]).any():
        return searchsorted(edges, x, side)
    if (edges[1:] > edges[:-1]).any():
        raise ValueError("digitize needs edges that only rise or only fall")
    return edges.size - searchsorted(edges[::-1], x, side)


def _edges(x: Array, bins: Any, ends: tuple[float, float] | None) -> NDArray[Any]:
    """NumPy places them, given no more of x than its extremes."""
    if isinstance(bins, str):
        raise ValueError(f"`bins` must be a number of bins or their edges, not the rule {bins!r}")
    bins = to_numpy(bins) if is_array(bins) else bins
    needs_extremes = ends is None and not np.ndim(bins) and x.size
    extremes = to_numpy(_core.stack([x.min(), x.max()], 0) if needs_extremes else x[:0])
    return np.histogram_bin_edges(extremes, bins, ends)


def _as_held(edges: NDArray[Any], x: Array) -> NDArray[Any]:
    """For a device that lacks f64: edges that it can hold, and that divide x as these do.

    Each goes up to the next such value, but the last goes down, since it is within its bin.
    """
    if edges.dtype == held_as(edges.dtype, x.device):
        return edges
    signs = np.append(np.ones(edges.size - 1), -1)
    if x.dtype.kind in "iu" and np.abs(edges).max() < 2**63:
        return np.asarray(signs * np.ceil(signs * edges), np.int64)
    near = edges.astype(np.float32)
    beyond = np.nextafter(near, np.float32(signs * np.inf))
    return np.where(signs * near < signs * edges, beyond, near)


def histogram(
    a: ArrayLike,
    /,
    bins: int | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The count, weight or density of the values in each bin, and the bins' edges.

    `bins` is those edges, or a number of equal bins over `range`. The last holds both its edges.
    """
    a = beside(a, weights)
    weights = None if weights is None else beside(weights, a)
    if weights is not None and weights.shape != a.shape:
        raise ValueError(f"values of shape {a.shape} have weights of shape {weights.shape}")
    x = a.reshape(-1).astype(np.float32 if a.dtype.name == "bfloat16" else a.dtype, copy=False)
    edges = _edges(x, bins, range)
    sums = _core.histogram(x, _as_held(edges, x), 1 if weights is None else weights.reshape(-1))
    if density:
        widths = np.diff(edges.astype(np.float64)).astype(x.device._default_float)
        sums = sums / widths / sums.sum()
    return sums, beside(edges.astype(held_as(edges.dtype, x.device)), x)
