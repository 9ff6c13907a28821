"""Putting values into bins."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _ufuncs
from ._arguments import ArrayLike, is_array
from ._convert import beside, held_as, to_numpy, together
from ._creation import arange
from ._joining import diff
from ._reductions import cumulative_sum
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


def _places(x: Array, edges: NDArray[Any]) -> Array:
    """Each value's bin, counted from 1. Those beyond the edges get 0, or the number of edges."""
    last = edges[-1].item()
    if edges.dtype == held_as(edges.dtype, x.device):
        return searchsorted(beside(edges, x), x, "right") - _ufuncs.equal(x, edges[-1])
    # The device lacks f64. Raised to the next value that it has, an edge divides x as before.
    if x.dtype.kind in "iu" and np.abs(edges).max() < 2**63:
        raised = np.ceil(edges).astype(np.int64)
    else:
        raised = edges.astype(np.float32)
        raised = np.where(raised < edges, np.nextafter(raised, np.float32(np.inf)), raised)
    places = searchsorted(beside(raised, x), x, "right")
    return places - (x == raised[-1]) if raised[-1].item() == last else places


def _integer_sums(places: Array, weights: Array, count: int) -> Array:
    """As `bincount`, whose sums are floats, but exact."""
    order = places.argsort()
    totals = cumulative_sum(weights[order], include_initial=True)
    return diff(totals[searchsorted(places[order], arange(count + 1, device=places.device))])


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
    places = _places(x, edges)
    if weights is not None and weights.dtype.kind in "iu":
        sums = _integer_sums(places, weights.reshape(-1), edges.size)
    else:
        sums = bincount(places, None if weights is None else weights.reshape(-1), edges.size)
    sums = sums[1 : edges.size]
    if density:
        widths = np.diff(edges.astype(np.float64)).astype(x.device._default_float)
        sums = sums / widths / sums.sum()
    else:
        sums = sums.astype(sums.dtype if weights is None else weights.dtype)
    return sums, beside(edges.astype(held_as(edges.dtype, x.device)), x)
