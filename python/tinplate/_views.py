"""Views, copies and casts."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _ufuncs
from ._arguments import (
    ArrayLike,
    Axes,
    Casting,
    Shape,
    as_axes,
    as_mask,
    as_tuple,
    axes_from_zero,
    axis_from_zero,
    check_cast,
    is_array,
)
from ._convert import array, asarray, beside, together, value_for
from ._device import DeviceLike
from ._dtypes import to_code
from ._layout import by_columns, modelled_on
from ._types import result_type

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "array_split", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "astype",
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "copy", "copyto", "diagonal", "dsplit", "expand_dims", "flip", "fliplr",
    "flipud", "hsplit", "isfortran", "matrix_transpose", "may_share_memory", "moveaxis", "ndim",
    "permute_dims", "ravel", "require", "reshape", "rollaxis", "rot90", "shape", "shares_memory",
    "size", "split", "squeeze", "swapaxes", "transpose", "unstack", "vsplit",
]  # fmt: skip


def shape(x: ArrayLike, /) -> tuple[int, ...]:
    """The size of each axis."""
    return x.shape if is_array(x) else np.shape(x)


def ndim(x: ArrayLike, /) -> int:
    """The number of axes."""
    return x.ndim if is_array(x) else np.ndim(x)


def size(x: ArrayLike, /, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    x = beside(x)
    return x.size if axis is None else math.prod(x.shape[i] for i in axes_from_zero(axis, x.ndim))


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: int | None = None) -> bool:
    """Whether two arrays have an element in common."""
    if is_array(a) or is_array(b):
        return is_array(a) and is_array(b) and _core.shares_memory(a, b)
    return np.shares_memory(a, b)


may_share_memory = shares_memory


def astype(
    x: ArrayLike, /, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike = None
) -> Array:
    """x as another type. A float that is cast to an integer saturates, and NaN gives 0."""
    result = asarray(beside(x), dtype, device=device, copy=copy or None)
    return result[()] if isinstance(x, numbers.Number | np.generic) else result


def copy(x: ArrayLike, /, order: str = "K") -> Array:
    """A copy that is row-major for "C", column-major for "F", and by default as x is."""
    x = beside(x)
    return modelled_on(x, _core.copy(x), order)


def copyto(
    dst: Array, src: ArrayLike, /, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    """Writes `src` to `dst`, where a mask is true, if the rule allows the cast."""
    if isinstance(dst, np.ndarray):
        src, where = (np.asarray(x) if is_array(x) else x for x in (src, where))
        np.copyto(dst, src, casting, where)
        return
    if not is_array(dst):
        raise TypeError(f"copyto writes to an array, not to {type(dst)}")
    if type(src) in (bool, int, float, complex):
        check_cast(result_type(dst, src), dst.dtype, casting, "the type of `dst`")
    else:
        src = src if isinstance(src, np.ndarray | np.generic) else beside(src, dst)
        check_cast(src.dtype, dst.dtype, casting, "the type of `dst`")
    if where is True:
        dst[...] = src
    else:
        dst[...] = _core.where(as_mask(where), value_for(src, dst).astype(dst.dtype), dst)


def ascontiguousarray(x: ArrayLike, /, dtype: DTypeLike | None = None) -> Array:
    """x if it is row-major, or else a copy. It has at least one axis."""
    if dtype is None and is_array(x) and x.ndim:
        return _core.ascontiguousarray(x)
    return array(x, dtype, copy=None, order="C", ndmin=1)


def reshape(x: ArrayLike, /, shape: Shape, order: str = "C", *, copy: bool | None = None) -> Array:
    """A view with another shape, or a copy where the strides allow no view."""
    if order in ("A", "a"):
        order = "F" if beside(x).flags.fnc else "C"
    if by_columns(order):
        result = reshape(transpose(x), as_tuple(shape)[::-1], copy=copy)
        return result.T if result.ndim > 1 else result
    result = _core.reshape(x, as_tuple(shape))
    if copy is False and result.size and not shares_memory(x, result):
        raise ValueError(f"these strides allow no view of shape {shape}")
    return _core.copy(result) if copy else result


def ravel(x: ArrayLike, /, order: str = "C") -> Array:
    """The elements as a vector, which is a view if they lie in that order."""
    if order in ("K", "k"):  # as they lie in memory
        x = beside(x)
        steps = _core.laid_out_as(_core.copy(x), x).strides
        x, order = transpose(x, sorted(range(x.ndim), key=lambda axis: -steps[axis])), "C"
    return _core.ascontiguousarray(reshape(x, -1, order))


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """A view whose axis i is x's axis `axes[i]`. By default the axes are reversed."""
    x = beside(x)
    return _core.permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


permute_dims = transpose


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes swapped."""
    return _core.matrix_transpose(x)


def moveaxis(x: ArrayLike, /, source: Shape, destination: Shape) -> Array:
    """A view with some axes moved, and the others in their order."""
    old, new = as_tuple(source), as_tuple(destination)
    if len(old) != len(new):
        raise ValueError(f"moveaxis: {len(old)} axes cannot go to {len(new)} places")
    return _core.moveaxis(x, old, new)


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """A view with two axes swapped."""
    x = beside(x)
    first, second = axis_from_zero(axis1, x.ndim), axis_from_zero(axis2, x.ndim)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return _core.permute_dims(x, order)


def expand_dims(x: ArrayLike, /, axis: Shape = 0) -> Array:
    """A view with axes of size 1 at these places in the result."""
    x, axes = beside(x), as_tuple(axis)
    for place in sorted(axes_from_zero(axes, x.ndim + len(axes))):
        x = _core.expand_dims(x, place)
    return x


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """A view without some axes of size 1, or without any."""
    x = beside(x)
    is_lone = not x.ndim and isinstance(axis, int) and axis in (0, -1)  # which NumPy lets by
    return _core.squeeze(x, None if is_lone else as_axes(axis))


def _at_least(arrays: tuple[ArrayLike, ...], rank: int) -> Array | tuple[Array, ...]:
    def raised(x: Array) -> Array:
        x = x[(None,) * (min(rank, 2) - x.ndim)] if x.ndim < min(rank, 2) else x
        return x[..., None] if x.ndim < rank else x

    results = tuple(raised(beside(x)) for x in arrays)
    return results[0] if len(results) == 1 else results


def atleast_1d(*arrays: ArrayLike) -> Array | tuple[Array, ...]:
    """Views with one axis or more."""
    return _at_least(arrays, 1)


def atleast_2d(*arrays: ArrayLike) -> Array | tuple[Array, ...]:
    """Views with two axes or more."""
    return _at_least(arrays, 2)


def atleast_3d(*arrays: ArrayLike) -> Array | tuple[Array, ...]:
    """Views with three axes or more."""
    return _at_least(arrays, 3)


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """A view with some axes reversed, or all."""
    view = _core.flip(x, as_axes(axis))
    return view if view.ndim else view[()]


def fliplr(x: ArrayLike, /) -> Array:
    """A view with axis 1 reversed."""
    return flip(x, 1)


def flipud(x: ArrayLike, /) -> Array:
    """A view with axis 0 reversed."""
    return flip(x, 0)


def rot90(x: ArrayLike, /, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """A view turned k quarters, from the first of two axes towards the second."""
    x = beside(x)
    if len(axes_from_zero(axes, x.ndim)) != 2:
        raise ValueError(f"rot90 takes two axes, not {axes}")
    for _ in range(k % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal of two axes, along a new last axis."""
    view = _core.diagonal(x, offset, axis1, axis2)
    return _core.broadcast_to(view, view.shape)


def broadcast_shapes(*shapes: Shape) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: ArrayLike, /, shape: Shape) -> Array:
    """A read-only view that repeats x."""
    return _core.broadcast_to(x, as_tuple(shape))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Views of one shape. Those that repeat elements are read-only."""
    made = together(arrays)
    common = broadcast_shapes(*(x.shape for x in made))
    return tuple(
        x.reshape(common) if x.size == math.prod(common) else broadcast_to(x, common) for x in made
    )


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position on an axis, or the elements of a vector."""
    return tuple(moveaxis(x, axis, 0))


def array_split(
    x: ArrayLike, /, indices_or_sections: int | Sequence[int], axis: int = 0
) -> list[Array]:
    """Views cut at some positions, or into so many nearly equal parts."""
    x = beside(x)
    axis = axis_from_zero(axis, x.ndim)
    if np.iterable(indices_or_sections):
        cuts = [None, *indices_or_sections, None]
    elif (parts := as_tuple(indices_or_sections)[0]) < 1:
        raise ValueError("the number of sections must be positive")
    else:
        each, longer = divmod(x.shape[axis], parts)
        cuts = [i * each + min(i, longer) for i in range(parts + 1)]
    return [x[(slice(None),) * axis + (slice(*ends),)] for ends in pairwise(cuts)]


def split(x: ArrayLike, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """As `array_split`, but sections must be equal."""
    parts = array_split(x, indices_or_sections, axis)
    if not np.iterable(indices_or_sections) and parts[0].shape[axis] != parts[-1].shape[axis]:
        raise ValueError(f"the axis does not split into {indices_or_sections} equal parts")
    return parts


def sliding_window_view(
    x: ArrayLike,
    window_shape: Shape,
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    """A view of each window, along new last axes. It can be `writeable` if none overlap."""
    x, sizes = beside(x), as_tuple(window_shape)
    axes = range(x.ndim) if axis is None else [axis_from_zero(i, x.ndim) for i in as_tuple(axis)]
    if len(axes) != len(sizes):
        raise ValueError(f"a window of shape {sizes} does not fit {len(axes)} axes")
    windows = x
    for one, length in zip(axes, sizes, strict=True):
        windows = _core.sliding_window(windows, one, length)
    if writeable and windows.size > x.size:
        raise ValueError("windows that overlap cannot be `writeable`; write to slices of the array")
    return as_strided(x, windows.shape, windows.strides) if writeable else windows


def _split_along(x: ArrayLike, parts: int | Sequence[int], axis: int, rank: int) -> list[Array]:
    x = beside(x)
    if x.ndim < rank:
        raise ValueError(f"this split needs {rank} axes or more, not the shape {x.shape}")
    return split(x, parts, min(axis, x.ndim - 1))


def vsplit(x: ArrayLike, /, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along axis 0."""
    return _split_along(x, indices_or_sections, 0, 2)


def hsplit(x: ArrayLike, /, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along axis 1, or along a vector."""
    return _split_along(x, indices_or_sections, 1, 1)


def dsplit(x: ArrayLike, /, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along axis 2."""
    return _split_along(x, indices_or_sections, 2, 3)


def rollaxis(x: ArrayLike, /, axis: int, start: int = 0) -> Array:
    """A view with an axis moved to before the one that is now at `start`."""
    x = beside(x)
    axis = axis_from_zero(axis, x.ndim)
    start = start if start == x.ndim else axis_from_zero(start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


def as_strided(
    x: ArrayLike,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Array:
    """A view with any strides, in bytes, within x's memory. One that repeats any is read-only."""
    x = beside(x)
    if strides is None:
        strides = x.strides if shape is None or not x._is_row_major else _packed(shape, x.itemsize)
    shape = x.shape if shape is None else tuple(shape)
    if len(shape) != len(strides) or any(step % x.itemsize for step in strides):
        raise ValueError(f"the shape {shape} needs a stride of whole elements for each axis")
    view = _core.as_strided(x, 0, shape, [step // x.itemsize for step in strides])
    return view if writeable else _core.broadcast_to(view, shape)


def _packed(shape: Sequence[int], itemsize: int) -> list[int]:
    return [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def view_as(x: Array, dtype: np.dtype[Any]) -> Array:
    """The same bytes as another type. If its size differs, the last axis must have no gaps."""
    size, shape, strides = dtype.itemsize, x.shape, x.strides
    if size != x.itemsize:
        if not shape or shape[-1] * x.itemsize % size:
            raise ValueError(f"the last axis of {shape} holds no whole number of {dtype}")
        if x.size and shape[-1] > 1 and strides[-1] != x.itemsize:
            raise ValueError("to change the size of the elements, the last axis must have no gaps")
        shape, strides = (*shape[:-1], shape[-1] * x.itemsize // size), (*strides[:-1], size)
    if x._is_row_major:
        return _core.view_bytes(x, to_code(dtype), shape)
    # All the bytes from the lowest element to the highest are seen as the new type first.
    travels = [step * (n - 1) for step, n in zip(x.strides, x.shape, strict=True)]
    low, length = sum(min(t, 0) for t in travels), sum(map(abs, travels)) + x.itemsize
    if any(step % size for step, n in zip(strides, shape, strict=True) if n > 1):
        raise ValueError(f"the strides {x.strides} are no whole numbers of {dtype}")
    span = _core.as_strided(x, low // x.itemsize, (length // x.itemsize,), (1,))
    span = _core.view_bytes(span, to_code(dtype), (length // size,))
    return _core.as_strided(span, -low // size, shape, [step // size for step in strides])


def asfortranarray(x: ArrayLike, /, dtype: DTypeLike | None = None) -> Array:
    """x if it is column-major, or else a copy. It has at least one axis."""
    return array(x, dtype, copy=None, order="F", ndmin=1)


def isfortran(x: Array, /) -> bool:
    """Whether it is column-major, and not row-major too."""
    return x.flags.fnc


def asarray_chkfinite(
    x: ArrayLike, /, dtype: DTypeLike | None = None, order: str | None = None
) -> Array:
    """As `asarray`, but NaN or an infinity is an error."""
    x = asarray(x, dtype, order)
    if not _ufuncs.isfinite(x).all():
        raise ValueError("the array must not contain infs or NaNs")
    return x


def require(x: ArrayLike, /, dtype: DTypeLike | None = None, requirements: Any = None) -> Array:
    """x, or a copy if it lacks the type or one of some flags, such as "C", "F", "W" or "O"."""
    letters = {name.upper()[0] for name in requirements or ()}
    if not letters <= set("ACEFOW"):
        raise ValueError(f"some of the requirements {requirements} name no flag")
    if {"C", "F"} <= letters:
        raise ValueError("an array cannot be required to have both orders")
    x = asarray(x, dtype, next(iter(letters & {"C", "F"}), None))
    return x if all(x.flags[letter] for letter in letters - {"E"}) else copy(x)
