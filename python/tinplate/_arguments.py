"""Kinds of argument that many functions take."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._dtypes import is_from_ml_dtypes

if TYPE_CHECKING:
    from ._array import Array

Number: TypeAlias = bool | int | float | complex | np.generic
ArrayLike: TypeAlias = "Array | Number | NDArray[Any] | Sequence[Any]"
Shape: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def is_array(obj: object) -> TypeGuard[Array]:
    return isinstance(obj, _core.ArrayBase)


def as_tuple(sizes: Shape) -> tuple[int, ...]:
    if isinstance(sizes, int):
        return (sizes,)
    if isinstance(sizes, tuple):
        return sizes
    return tuple(sizes) if np.iterable(sizes) else (operator.index(sizes),)


def as_axes(axis: Axes) -> tuple[int, ...] | None:
    return None if axis is None else as_tuple(axis)


def axis_from_zero(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(f"axis {axis} is out of bounds for an array of rank {rank}")
    return operator.index(axis) % rank


def axes_from_zero(axis: Shape, rank: int) -> list[int]:
    axes = [axis_from_zero(one, rank) for one in as_tuple(axis)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis of {axis} is repeated")
    return axes


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def check_unmasked(obj: object) -> None:
    """Refuses an array that masks any element. Others are let by without loading `numpy.ma`."""
    if isinstance(obj, np.ndarray) and hasattr(obj, "mask") and np.ma.is_masked(obj):
        raise TypeError("tinplate's arrays have no mask; pass a masked array's `filled` values")


def check_cast(source: np.dtype[Any], target: np.dtype[Any], casting: Casting, what: str) -> None:
    if casting == "same_kind":
        allowed = source is target or "buifc".index(kind_of(source)) <= "buifc".index(
            kind_of(target)
        )
    else:
        allowed = np.can_cast(source, target, casting)
    if not allowed:
        raise TypeError(f"{source} cannot be cast to {what}, {target}, by the rule {casting!r}")


def as_mask(where: Any) -> Any:
    """Lists and numbers count by their truth, but an array must be of bool."""
    if hasattr(where, "dtype") and where.ndim and where.dtype != bool:
        raise TypeError(f"`where` must be an array of bool, not of {where.dtype}")
    return where


def delivered(
    result: Array, out: Any, where: ArrayLike = True, casting: Casting = "same_kind"
) -> Array:
    """The result, or else `out`, which is ours or NumPy's, with the result written to it."""
    if out is None:
        return result
    if not (is_array(out) or isinstance(out, np.ndarray)):
        raise TypeError(f"`out` must be an array, not {type(out)}")
    check_cast(result.dtype, out.dtype, casting, "the type of `out`")
    if result.shape != out.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit `out`, of {out.shape}")
    if isinstance(out, np.ndarray):
        check_unmasked(out)
        np.copyto(out, np.asarray(result), "unsafe", np.asarray(as_mask(where), bool))
    elif where is True:
        out[...] = result
    else:
        out[...] = _core.where(as_mask(where), _core.astype(result, out._code), out)
    return cast("Array", out)


def as_result(x: Array) -> Array:
    """A function's own array, or a view of one, as NumPy returns it: with no base, or a scalar."""
    return _core.owned(x) if x.ndim else x[()]


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for a kind of type, with those of ml_dtypes as floats."""
    return "f" if dtype.kind == "V" and is_from_ml_dtypes(dtype) else dtype.kind
