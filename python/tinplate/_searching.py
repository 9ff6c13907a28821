"""Taking, sorting, searching and sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._arguments import ArrayLike, Shape, as_tuple, axis_from_zero, delivered
from ._convert import beside, key, together

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "add_at", "argpartition", "argsort", "argwhere", "compress", "flatnonzero", "intersect1d",
    "isin", "lexsort", "nonzero", "partition", "put_along_axis", "ravel_multi_index",
    "searchsorted", "setdiff1d", "sort", "take", "take_along_axis", "union1d", "unique",
    "unique_all", "unique_counts", "unique_inverse", "unique_values", "unravel_index",
]  # fmt: skip


def _along(x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """With no axis, the elements are flattened."""
    return (_core.reshape(x, (-1,)), 0) if axis is None else (beside(x), axis)


def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: Array | None = None,
    mode: str = "raise",
) -> Array:
    """The elements at some positions. One that is out of range may also "wrap" or "clip"."""
    x, axis = _along(x, axis)
    at, size = key(indices, x), x.shape[axis_from_zero(axis, x.ndim)]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode != "raise":
        at = beside(at, x).astype(int)
        at = at % size if mode == "wrap" else at.clip(0, size - 1)
    return delivered(_core.take(x, at, axis), out)


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> Array:
    """For each line along an axis, the elements at that line's own positions."""
    x, axis = _along(x, axis)
    return _core.take_along_axis(x, indices, axis)


def put_along_axis(x: Array, indices: ArrayLike, values: ArrayLike, /, axis: int = -1) -> None:
    """Writes to the elements that `take_along_axis` would read."""
    _core.put_along_axis(x, indices, values, axis)


def add_at(x: Array, indices: Any, values: ArrayLike, /) -> None:
    """NumPy's `add.at`: x[indices] += values, once for each time that a position occurs."""
    _core.add_at(x, indices, values)


def compress(condition: ArrayLike, x: ArrayLike, /, axis: int | None = None) -> Array:
    """The positions of an axis at which a vector is true."""
    return take(x, flatnonzero(beside(condition, x)), axis)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """The positions of the elements that are not zero: an array for each axis."""
    return tuple(_core.nonzero(x))


def flatnonzero(x: ArrayLike, /) -> Array:
    """Those positions in the flattened array."""
    return nonzero(_core.reshape(x, (-1,)))[0]


def argwhere(x: ArrayLike, /) -> Array:
    """Those positions, a row for each."""
    return _core.nonzero(x).T


def unravel_index(indices: ArrayLike, shape: Shape) -> tuple[Array, ...]:
    """Positions in a flattened array, as an array of positions for each axis."""
    rest, found = beside(indices), []
    for size in reversed(as_tuple(shape)):
        found.append(rest % size)
        rest = rest // size
    if (rest != 0).any():
        raise ValueError(f"an index is out of bounds for the shape {shape}")
    return tuple(reversed(found))


def ravel_multi_index(multi_index: Sequence[ArrayLike], dims: Shape) -> Array:
    """The reverse of `unravel_index`."""
    positions, sizes = together(multi_index), as_tuple(dims)
    if not 0 < len(positions) == len(sizes):
        raise ValueError(f"the shape {dims} needs an array of positions for each axis")
    flat: Any = 0
    for at, size in zip(positions, sizes, strict=True):
        at = at.astype(int, casting="same_kind", copy=False)
        if ((at < 0) | (at >= size)).any():
            raise ValueError(f"an index is out of bounds for the shape {dims}")
        flat = flat * size + at
    return beside(flat)


def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """A sorted copy, in which NaN is the largest value. There is one `kind` of sort."""
    return _core.sort(*_along(x, axis), descending)


def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """The positions that would sort x. It is always stable."""
    return _core.argsort(*_along(x, axis), descending)


def lexsort(keys: Any, /, axis: int = -1) -> Array:
    """The positions that sort by the last key, then by the one before it, and so on."""
    first, *others = keys
    order = argsort(first, axis)
    for other in others:
        order = take_along_axis(order, argsort(take_along_axis(other, order, axis), axis), axis)
    return order


def partition(x: ArrayLike, /, kth: Shape, axis: int | None = -1) -> Array:
    """With the kth elements where a sort would put them. It is a whole sort."""
    return sort(x, axis)


def argpartition(x: ArrayLike, /, kth: Shape, axis: int | None = -1) -> Array:
    """The positions that would partition x."""
    return argsort(x, axis)


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    """Where each of x2 would go in the ascending vector x1: "left" or "right" of its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"the side must be 'left' or 'right', not {side!r}")
    return _core.searchsorted(x1 if sorter is None else take(x1, sorter), x2, side == "right")


def isin(
    x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False
) -> Array:
    """Whether each of x1 is among x2."""
    found = _core.isin(x1, x2)
    return ~found if invert else found


def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """The different values in ascending order; or a tuple of those and what else is asked for."""
    found = _core.unique(beside(x), return_index, return_inverse, return_counts, equal_nan)
    return tuple(found) if len(found) > 1 else found[0]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The different values, where each first occurs, which each element is, and their counts."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The different values, and their counts."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The different values, and which of them each element is."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike, /) -> Array:
    """The different values, among which no two NaNs are the same."""
    return _core.unique(beside(x), False, False, False, False)[0]


def union1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The different values that are in either."""
    both = [beside(x1, x2).reshape(-1), beside(x2, x1).reshape(-1)]
    return _core.unique(_core.concat(both, 0), False, False, False, True)[0]


def intersect1d(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False) -> Array:
    """The different values that are in both."""
    values = unique_values(beside(x1, x2))
    return values[isin(values, x2)]


def setdiff1d(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False) -> Array:
    """The different values of x1 that are not in x2."""
    values: Array = beside(x1, x2).reshape(-1) if assume_unique else unique(beside(x1, x2))
    return values[isin(values, x2, invert=True)]
