"""Taking, sorting, searching and sets."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._arguments import (
    ArrayLike,
    Shape,
    as_result,
    as_tuple,
    axis_from_zero,
    check_choice,
    delivered,
    is_array,
    kind_of,
)
from ._convert import beside, held_as, together, value_for
from ._creation import zeros_like
from ._indices import positions_in
from ._layout import by_columns
from ._types import result_type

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
    check_choice("the mode", mode, ("raise", "wrap", "clip"))
    x, axis = _along(x, axis)
    axis = axis_from_zero(axis, x.ndim)
    size = x.shape[axis]
    if type(indices) is int and mode == "raise" and -size <= indices < size:
        return delivered(_core.take(x, indices, axis), out)
    at = positions_in(indices, x, axis if mode == "raise" else None)
    if at.dtype == bool or (mode != "raise" and at.dtype.kind in "iu"):
        at = at.astype(int)
    if mode != "raise":
        at = at % size if mode == "wrap" else at.clip(0, size - 1)
    return delivered(_core.take(x, at, axis), out)


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> Array:
    """For each line along an axis, the elements at that line's own positions."""
    x, axis = _along(beside(x, indices), axis)
    return _core.take_along_axis(x, positions_in(indices, x, axis_from_zero(axis, x.ndim)), axis)


def put_along_axis(x: Array, indices: ArrayLike, values: ArrayLike, /, axis: int = -1) -> None:
    """Writes to the elements that `take_along_axis` would read."""
    if not is_array(x):
        raise TypeError(f"put_along_axis writes to a tinplate array, not to {type(x)}")
    _core.put_along_axis(x, indices, value_for(values, x), axis)


def add_at(x: Array, indices: Any, values: ArrayLike, /) -> None:
    """NumPy's `add.at`: x[indices] += values, once for each time that a position occurs."""
    if not is_array(values) and is_array(x) and x.dtype.kind in "biu":
        host = np.asarray(values)
        if host.size and host.dtype.kind in "fc":
            values = beside(values, x)  # to be refused, where an assignment would cut them short
    _core.add_at(x, indices, values)


def compress(condition: ArrayLike, x: ArrayLike, /, axis: int | None = None) -> Array:
    """The positions of an axis at which a vector is true."""
    x, condition = together((x, condition))
    if condition.ndim != 1:
        raise ValueError(f"compress takes a vector as its condition, not {condition.shape}")
    return take(x, flatnonzero(condition), axis)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """The positions of the elements that are not zero: an array for each axis."""
    return tuple(_core.nonzero(x))


def flatnonzero(x: ArrayLike, /) -> Array:
    """Those positions in the flattened array."""
    return nonzero(_core.reshape(x, (-1,)))[0]


def argwhere(x: ArrayLike, /) -> Array:
    """Those positions, a row for each."""
    x = beside(x)
    return _core.nonzero(x).T if x.ndim else _core.nonzero(x[None]).T[:, :0]


def unravel_index(indices: ArrayLike, shape: Shape, order: str = "C") -> tuple[Array, ...]:
    """Positions in a flattened array, as an array of positions for each axis."""
    if by_columns(order):
        return unravel_index(indices, as_tuple(shape)[::-1])[::-1]
    rest, found = beside(indices).astype(int, casting="same_kind", copy=False), []
    if ((rest < 0) | (rest >= math.prod(map(int, as_tuple(shape))))).any():
        raise ValueError(f"an index is out of bounds for the shape {shape}")
    for size in reversed(as_tuple(shape)):
        found.append(rest % int(size))
        rest = rest // int(size)
    return tuple(reversed(found))


def ravel_multi_index(multi_index: Sequence[ArrayLike], dims: Shape, *, order: str = "C") -> Array:
    """The reverse of `unravel_index`."""
    positions, sizes = together(multi_index), [int(size) for size in as_tuple(dims)]
    if not 0 < len(positions) == len(sizes):
        raise ValueError(f"the shape {dims} needs an array of positions for each axis")
    if math.prod(sizes) >= 2**63:
        raise ValueError(f"the shape {dims} is too big: its size overflows 64 bits")
    if by_columns(order):
        positions, sizes = positions[::-1], sizes[::-1]
    flat: Any = 0
    for at, size in zip(positions, sizes, strict=True):
        at = at.astype(int, casting="same_kind", copy=False)
        if ((at < 0) | (at >= size)).any():
            raise ValueError(f"an index is out of bounds for the shape {dims}")
        flat = flat * size + at
    return beside(flat)


def _check_kind(kind: str | None, stable: bool | None) -> None:
    """A stable sort serves for each of NumPy's kinds, which go by their first letters."""
    if kind is not None and stable is not None:
        raise ValueError("a sort takes `kind` or `stable`, not both")
    if kind is not None and not kind.lower().startswith(("q", "m", "h", "s")):
        raise ValueError(f"kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable': {kind!r}")


def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """A sorted copy, in which NaN is the largest value. There is one `kind` of sort."""
    _check_kind(kind, stable)
    return _core.sort(*_along(x, axis), descending)


def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """The positions that would sort x. It is always stable."""
    _check_kind(kind, stable)
    return _core.argsort(*_along(x, axis), descending)


def lexsort(keys: Any, /, axis: int = -1) -> Array:
    """The positions that sort by the last key, then by the one before it, and so on."""
    first, *others = together(keys)
    if any(other.shape != first.shape for other in others):
        raise ValueError("lexsort takes keys of one shape")
    if not first.ndim:
        return as_result(zeros_like(first, int))
    order = _core.argsort(first, axis, False)
    for other in others:
        order = take_along_axis(order, argsort(take_along_axis(other, order, axis), axis), axis)
    return order


def _ranks(kth: Shape) -> bytes:
    return np.array([operator.index(k) for k in np.ravel(np.asarray(kth))], np.int64).tobytes()


def partition(x: ArrayLike, /, kth: Shape, axis: int | None = -1) -> Array:
    """With the kth elements where a sort would put them, and the lesser ones before each."""
    return _core.partition(*_along(x, axis), _ranks(kth))


def argpartition(x: ArrayLike, /, kth: Shape, axis: int | None = -1) -> Array:
    """The positions that would partition x."""
    return _core.argpartition(*_along(x, axis), _ranks(kth))


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    """Where each of x2 would go in the ascending vector x1: "left" or "right" of its equals."""
    check_choice("the side", side, ("left", "right"))
    x1 = beside(x1, x2)
    if sorter is not None:
        order = beside(sorter, x1)
        if order.shape != x1.shape or ((order < 0) | (order >= x1.size)).any():
            raise ValueError(f"the sorter must hold a position for each of {x1.size} elements")
        x1 = take(x1, order.astype(int, casting="same_kind", copy=False))
    return _core.searchsorted(x1, x2, side == "right")


def _unrounded(x: ArrayLike, partner: ArrayLike) -> ArrayLike:
    """Unlike arithmetic, `isin` does not round a Python number to the type of an array."""
    meets_floats = is_array(partner) and kind_of(partner.dtype) in "fc"
    return beside(x, partner) if meets_floats else x


def isin(
    x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False
) -> Array:
    """Whether each of x1 is among x2."""
    found = _core.isin(_unrounded(x1, x2), _unrounded(x2, x1))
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
    found = [part if part.ndim else part[...] for part in found]  # no inverse is a scalar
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
    x1, x2 = together((x1, x2))
    values = unique_values(x1)
    return values[isin(values, x2)].astype(held_as(result_type(x1, x2), x1.device), copy=False)


def setdiff1d(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False) -> Array:
    """The different values of x1 that are not in x2."""
    values: Array = beside(x1, x2).reshape(-1) if assume_unique else unique(beside(x1, x2))
    return values[isin(values, x2, invert=True)]
