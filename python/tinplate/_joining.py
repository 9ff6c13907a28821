"""Arrays made of copies of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import ArrayLike, Axes, Casting, Shape, as_tuple, delivered, is_array
from ._convert import beside, cast_all, together, value_for
from ._creation import arange, zeros_like
from ._dtypes import HostOnly

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "append", "column_stack", "concat", "concatenate", "diag", "diff", "dstack", "ediff1d",
    "fill_diagonal", "hstack", "repeat", "roll", "row_stack", "stack", "tile", "tril", "triu",
    "vstack",
]  # fmt: skip


def _parts(
    arrays: Sequence[ArrayLike], out: Array | None, dtype: DTypeLike | None, casting: Casting
) -> list[Array]:
    """Each is cast straight to the result's type, which may hold what a common type does not."""
    if out is not None and dtype is not None:
        raise TypeError("a join takes `out` or `dtype`, not both")
    return cast_all(together(arrays), getattr(out, "dtype", dtype), casting)


def concat(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Joins arrays along an axis; or with None, their elements."""
    parts = _parts(arrays, out, dtype, casting)
    if axis is None:
        parts, axis = [x.reshape(-1) for x in parts], 0
    return delivered(_core.concat(parts, axis), out)


concatenate = concat


def stack(
    arrays: Sequence[ArrayLike],
    /,
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Joins arrays along a new axis."""
    return delivered(_core.stack(_parts(arrays, out, dtype, casting), axis), out)


def _matrix(x: Array) -> Array:
    return x.reshape(1, -1) if x.ndim < 2 else x


def hstack(
    arrays: Sequence[ArrayLike],
    /,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Joins along axis 1, or vectors end to end."""
    parts = [x if x.ndim else x[None] for x in _parts(arrays, None, dtype, casting)]
    return _core.concat(parts, int(bool(parts) and parts[0].ndim > 1))


def vstack(
    arrays: Sequence[ArrayLike],
    /,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """Joins along axis 0, with vectors as rows."""
    return _core.concat([_matrix(x) for x in _parts(arrays, None, dtype, casting)], 0)


def dstack(arrays: Sequence[ArrayLike], /) -> Array:
    """Joins along axis 2."""
    return _core.concat([_matrix(x)[..., None] if x.ndim < 3 else x for x in together(arrays)], 2)


def column_stack(arrays: Sequence[ArrayLike], /) -> Array:
    """Joins along axis 1, with vectors as columns."""
    return _core.concat([_matrix(x).T if x.ndim < 2 else x for x in together(arrays)], 1)


def append(x: ArrayLike, /, values: ArrayLike, axis: int | None = None) -> Array:
    """As `concat`, for two arrays."""
    return concat([x, values], axis)


def roll(x: ArrayLike, /, shift: Shape, axis: Axes = None) -> Array:
    """Shifts elements along axes, and those that leave one end come in at the other."""
    x = beside(x)
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    shifts, axes = tuple(shift) if np.iterable(shift) else (shift,), as_tuple(axis)
    pairs = (
        zip(shifts, axes, strict=True) if len(shifts) == len(axes) else np.broadcast(shifts, axes)
    )
    result = x
    for by, along in pairs:
        result = _core.roll(result, int(by), along)
    return _core.copy(x) if result is x else result


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Each element so many times, along an axis or flattened."""
    counts = int(repeats) if isinstance(repeats, np.integer | float) else repeats
    return _core.repeat(_core.reshape(x, (-1,)) if axis is None else x, counts, axis or 0)


def tile(x: ArrayLike, repetitions: Shape, /) -> Array:
    """The whole array so many times along each axis."""
    return _core.tile(x, as_tuple(repetitions))


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """With zeros above diagonal k of the last two axes."""
    return _core.tril(x, k)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """With zeros below diagonal k of the last two axes."""
    return _core.triu(x, k)


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """Diagonal k of a matrix, or the matrix with a vector as that diagonal."""
    x = beside(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not the shape {x.shape}")
    if x.ndim == 2:
        return x.diagonal(k)
    result = zeros_like(x, shape=(x.size + abs(k),) * 2)
    _core.diagonal(result, k, 0, 1)[...] = x
    return result


def fill_diagonal(x: Array, value: ArrayLike, /, wrap: bool = False) -> None:
    """Writes to the main diagonal. Several values are repeated or cut to its length.

    With `wrap`, it starts again further down a tall matrix.
    """
    if not is_array(x):
        raise HostOnly(f"fill_diagonal writes to a tinplate array, not to {type(x)}")
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"fill_diagonal takes a matrix, or axes of one size, not {x.shape}")
    if wrap and x.ndim == 2:
        x.flat[arange(0, x.size, x.shape[1] + 1, device=x.device)] = value
        return
    line, values = x, value_for(value, x).reshape(-1)
    while line.ndim > 1:
        line = _core.diagonal(line, 0, 0, 1)
    if values.size not in (1, line.size):
        values = tile(values, -(-line.size // max(values.size, 1)))[: line.size]
    line[...] = values


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """The differences of neighbours along an axis, taken n times."""
    x = beside(x)
    if n and (prepend is not None or append is not None):
        edge = [1 if i in (axis, axis + x.ndim) else size for i, size in enumerate(x.shape)]
        parts = [beside(part, x) for part in (prepend, x, append) if part is not None]
        x = _core.concat([p if p.ndim else _core.broadcast_to(p, edge) for p in parts], axis)
    return _core.diff(x, axis, n) if n else x


def ediff1d(
    x: ArrayLike, /, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    """The differences of the flattened elements, with other values before and after them."""
    x = beside(x).reshape(-1)
    parts = [to_begin, x[1:] - x[:-1], to_end]
    flat = [beside(part, x).reshape(-1) for part in parts if part is not None]
    return concat(flat, dtype=x.dtype)


row_stack = vstack
