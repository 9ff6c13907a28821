"""Taking elements out, putting them in, and writing to those that positions or masks pick."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import (
    ArrayLike,
    Axes,
    Shape,
    as_result,
    as_tuple,
    axes_from_zero,
    axis_from_zero,
    check_choice,
    delivered,
    is_array,
)
from ._convert import beside, together, value_for
from ._creation import arange, empty, ones, zeros_like
from ._dtypes import HostOnly
from ._indices import positions_in
from ._joining import tile
from ._layout import moved_back
from ._searching import flatnonzero, take, take_along_axis
from ._types import result_type
from ._views import broadcast_arrays

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "choose", "delete", "extract", "flatiter", "insert", "piecewise", "place", "put", "putmask",
    "resize", "trim_zeros",
]  # fmt: skip

_LONG_PIECE = 1 << 14  # elements, which a CPU copies by a call of their own, not through indices


def _lines(x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """With an axis moved to the front, and where that was. With none, the flattened elements."""
    x = beside(x)
    if axis is None:
        return x.reshape(-1), 0
    axis = axis_from_zero(axis, x.ndim)
    return _core.moveaxis(x, (axis,), (0,)), axis


def _joined(parts: list[Array], axis: int) -> Array:
    return _core.concat([_core.moveaxis(part, (0,), (axis,)) for part in parts], axis)


def _position(index: int, size: int, spare: int = 0) -> int:
    if not -size <= index < size + spare:
        raise IndexError(f"index {index} is out of bounds for an axis of size {size}")
    return index + size if index < 0 else index


def delete(x: ArrayLike, obj: Any, /, axis: int | None = None) -> Array:
    """Without the positions of an axis that an index, a slice, a list or a mask picks."""
    lines, axis = _lines(x, axis)
    if not isinstance(obj, slice):
        is_one = not np.ndim(obj) and np.result_type(getattr(obj, "dtype", obj)).kind != "b"
        obj = operator.index(obj) if is_one else positions_in(obj, lines, None)
    if isinstance(obj, int):
        at = _position(obj, len(lines))
        return _joined([lines[:at], lines[at + 1 :]], axis)
    if is_array(obj) and obj.dtype == bool and obj.shape != (len(lines),):
        raise ValueError(f"a mask of shape {obj.shape} does not fit an axis of {len(lines)}")
    stays = ones(len(lines), bool, device=lines.device)
    stays[obj] = False
    if lines.ndim == 1:
        return lines[stays]
    return take(_core.moveaxis(lines, (0,), (axis,)), flatnonzero(stays), axis)


def insert(x: ArrayLike, obj: Any, values: ArrayLike, /, axis: int | None = None) -> Array:
    """With values put in before some positions of an axis."""
    lines, axis = _lines(x, axis)
    size, there = len(lines), lines.device
    if isinstance(obj, slice):
        obj = arange(*obj.indices(size), device=there)
    at = positions_in(obj, lines, None)
    if at.ndim > 1:
        raise ValueError(f"insert takes a vector of positions, not the shape {at.shape}")
    at = flatnonzero(at) if at.dtype == bool and at.ndim else at.astype(int, casting="same_kind")
    new = value_for(values, lines).astype(lines.dtype, copy=False)
    new = new[(None,) * (lines.ndim - new.ndim)] if new.ndim < lines.ndim else new
    # For a plain index, NumPy takes the values' first axis to be the one that grows.
    new = _core.moveaxis(new, (axis,), (0,)) if at.ndim else new
    if at.size == 1:
        place = _position(int(at.item()), size, 1)
        middle = _core.broadcast_to(new, (len(new), *lines.shape[1:]))
        return _joined([lines[:place], middle, lines[place:]], axis)
    if ((at < -size) | (at > size)).any():
        raise IndexError(f"an index is out of bounds for an axis of size {size}")
    at = _core.where(at < 0, at + size, at)
    if there.backend == "cpu" and len(at) * _LONG_PIECE < lines.size:
        new, done = _core.broadcast_to(new, (len(at), *lines.shape[1:])), 0
        parts: list[Array] = []
        for place, number in sorted((place, i) for i, place in enumerate(at.tolist())):
            parts += lines[done:place], new[number : number + 1]
            done = place
        return _joined([*parts, lines[done:]], axis)
    at[at.argsort()] += arange(len(at), device=there)
    result = empty((size + len(at), *lines.shape[1:]), lines.dtype, device=there)
    is_old = ones(len(result), bool, device=there)
    is_old[at] = False
    result[at], result[is_old] = new, lines
    return moved_back(result, 0, axis)


def resize(x: ArrayLike, new_shape: Shape, /) -> Array:
    """The elements, repeated or cut short to fill another shape."""
    x, shape = beside(x).reshape(-1), as_tuple(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    if not x.size:
        return zeros_like(x, shape=shape)
    return _core.copy(_cycled(x, math.prod(shape)).reshape(shape))


def _cycled(values: Array, count: int) -> Array:
    if values.size == 1:
        return _core.broadcast_to(values, (count,))
    return (values if values.size >= count else tile(values, -(-count // values.size)))[:count]


def trim_zeros(x: ArrayLike, /, trim: str = "fb", axis: Axes = None) -> Array:
    """A view without the zeros at the front, "f", or the back, "b", of some axes, or of all."""
    x, trim = beside(x), trim.lower()
    check_choice("trim", trim, ("fb", "bf", "f", "b"))
    key = [slice(None)] * x.ndim
    for along in range(x.ndim) if axis is None else axes_from_zero(axis, x.ndim):
        used = flatnonzero(x.any(tuple(i for i in range(x.ndim) if i != along)))
        first, end = (int(used[0]), int(used[-1]) + 1) if used.size else (0, 0)
        is_whole = used.size and "b" not in trim
        key[along] = slice(first if "f" in trim else 0, None if is_whole else end)
    return x[tuple(key)] if x.ndim else x


# ---- Picking ----


def extract(condition: ArrayLike, x: ArrayLike, /) -> Array:
    """The elements where a condition holds, as a vector."""
    x, mask = (each.reshape(-1) for each in together((x, condition)))
    return x[mask.astype(bool, copy=False)] if mask.size == x.size else x[flatnonzero(mask)]


def choose(x: ArrayLike, choices: Any, /, out: Array | None = None, mode: str = "raise") -> Array:
    """For each element, that of the choice which x numbers."""
    check_choice("the mode", mode, ("raise", "wrap", "clip"))
    at, *options = broadcast_arrays(x, *choices)
    at, count = at.astype(int, casting="safe", copy=False), len(options)
    if not count:
        raise ValueError("choose needs a choice")
    if mode == "raise" and ((at < 0) | (at >= count)).any():
        raise ValueError(f"an entry is not the number of one of {count} choices")
    at = at % count if mode == "wrap" else at.clip(0, count - 1)
    if count > 8:  # more would each be read in vain
        result = take_along_axis(_core.stack(options, 0), at[None], 0)[0]
        return delivered(as_result(result), out, casting="unsafe")
    result = options[0].astype(result_type(*options))
    for number, option in enumerate(options[1:], 1):
        result = _core.where(at == number, option, result)
    return delivered(as_result(result), out, casting="unsafe")


def piecewise(x: ArrayLike, condlist: Any, funclist: Any, /, *args: Any, **options: Any) -> Array:
    """Each function, or value, where its condition holds. One more serves where none does."""
    x = beside(x)
    is_one = np.isscalar(condlist) or (x.ndim and not np.ndim(condlist[0]))
    masks = [beside(each, x).astype(bool) for each in ([condlist] if is_one else condlist)]
    if len(funclist) == len(masks) + 1:
        masks.append(~_core.stack(masks, 0).any(0))
    if len(funclist) != len(masks):
        raise ValueError(f"piecewise has {len(masks)} conditions and {len(funclist)} functions")
    result = zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size:
            result[mask] = piece(chosen, *args, **options)
    return result


# ---- Writing ----


def _check_target(x: object) -> None:
    if not is_array(x) or isinstance(x, numbers.Number):
        raise HostOnly(f"this writes to a tinplate array, not to {type(x)}")


def put(x: Array, indices: ArrayLike, values: ArrayLike, /, mode: str = "raise") -> None:
    """Writes to positions of the flattened array. The values are repeated as needed."""
    _check_target(x)
    check_choice("the mode", mode, ("raise", "wrap", "clip"))
    at = positions_in(indices, x, None).astype(int, copy=False).reshape(-1)
    new = value_for(values, x).reshape(-1)
    if at.size and not x.size:
        raise IndexError("an empty array has no positions to write to")
    if mode != "raise":
        at = at % x.size if mode == "wrap" else at.clip(0, x.size - 1)
    if new.size and x._is_row_major:
        x.reshape(-1)[at] = _cycled(new, at.size)
    elif new.size:
        x[_coordinates(at, x.shape)] = _cycled(new, at.size)


def _coordinates(at: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """The first is not wrapped, so that a position which is out of range stays so."""
    found = []
    for size in reversed(shape[1:]):
        at, own = divmod(at, size)
        found.append(own)
    return (at, *reversed(found))


def _mask_for(x: Array, mask: ArrayLike) -> Array:
    _check_target(x)
    mask = beside(mask, x)
    if mask.size != x.size:
        raise ValueError(f"a mask of {mask.size} elements does not fit an array of {x.size}")
    return mask.astype(bool, copy=False).reshape(x.shape)


def place(x: Array, mask: ArrayLike, values: ArrayLike, /) -> None:
    """Writes the values, in turn and repeated as needed, where a mask is true."""
    mask, new = _mask_for(x, mask), value_for(values, x).reshape(-1)
    if not new.size and mask.any():
        raise ValueError("place has no values to write")
    if new.size:
        x[mask] = new[0] if new.size == 1 else _cycled(new, flatnonzero(mask).size)


def putmask(x: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where a mask is true, writes the value at the same position, with the values repeated."""
    mask, new = _mask_for(x, mask), value_for(values, x).reshape(-1)
    if hasattr(values, "dtype") and np.ndim(values) and not np.can_cast(new.dtype, x.dtype):
        raise TypeError(f"values of {new.dtype} cannot safely be cast to {x.dtype}")
    if new.size:
        x[...] = _core.where(mask, _cycled(new, x.size).reshape(x.shape).astype(x.dtype), x)


class flatiter:
    """`x.flat`: the elements in row-major order, to read, write or go through."""

    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        """The position of the next element."""
        return tuple(map(int, np.unravel_index(min(self.index, len(self) - 1), self.base.shape)))

    def __getitem__(self, key: Any) -> Array:
        found = self.base.reshape(-1)[key]
        return found if found.base is None else found.copy()

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        x = self.base
        if x._is_row_major and not np.ndim(values):
            x.reshape(-1)[key] = values
        elif is_array(key) and key.dtype.kind in "iu":
            put(x, key, values)
        else:
            put(x, arange(x.size, device=x.device)[key], values)

    def copy(self) -> Array:
        """The elements as a vector."""
        return self.base.flatten()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        return self.copy().__array__(dtype, copy)

    def __eq__(self, other: Any) -> Any:
        return self.copy() == other
