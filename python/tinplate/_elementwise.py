"""Elementwise functions beyond the library's table, and the options of those in it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from numpy.typing import DTypeLike

from . import _core, _ufuncs
from ._arguments import ArrayLike, delivered, is_array, kind_of
from ._convert import beside
from ._types import finfo, result_type

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "allclose", "angle", "around", "array_equal", "clip", "conj", "conjugate", "deg2rad", "degrees",
    "divmod", "exp2", "fmax", "fmin", "fmod", "imag", "isclose", "isneginf", "isposinf",
    "nan_to_num", "rad2deg", "radians", "real", "round", "select", "where",
]  # fmt: skip


def with_options(
    name: str, arity: int, values: tuple[Any, ...], keywords: tuple[str, ...] | None
) -> Array:
    """Makes a call that has more than operands. The keywords name the last values."""
    first = len(values) - len(keywords or ())
    if first < arity:
        raise TypeError(f"{name} takes {arity} operands by position, but has {first}")
    named = dict(zip(keywords or (), values[first:], strict=True))
    return _apply(name, values[:arity], *values[arity:first], **named)


def _apply(
    name: str,
    operands: tuple[Any, ...],
    out: Any = None,
    *,
    where: ArrayLike = True,
    dtype: DTypeLike | None = None,
) -> Array:
    (out,) = out if isinstance(out, tuple) else (out,)
    partner = next(filter(is_array, (*operands, out)), None)
    if dtype is not None:
        operands = tuple(beside(x, partner).astype(dtype, copy=False) for x in operands)
    elif not any(map(is_array, operands)):
        operands = (beside(operands[0], partner), *operands[1:])
    return delivered(getattr(_core, name)(*operands), out, where)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...
def where(condition: ArrayLike, x1: Any = None, x2: Any = None, /) -> Array | tuple[Array, ...]:
    """x1 where the condition holds, and x2 elsewhere; or with neither, `nonzero`."""
    if x1 is None and x2 is None:
        return tuple(_core.nonzero(condition))
    return _core.where(condition, x1, x2)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], /, default: ArrayLike = 0
) -> Array:
    """For each element, the choice of the first condition that holds there, or else `default`."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(f"select has {len(condlist)} conditions and {len(choicelist)} choices")
    partner = next(filter(is_array, (*condlist, *choicelist, default)), None)
    *choices, last = (
        x if type(x) in (bool, int, float, complex) else beside(x, partner)
        for x in (*choicelist, default)
    )
    dtype = result_type(beside(False, partner), *choices, last)
    result = beside(last, partner).astype(dtype, copy=False)
    for condition, choice in zip(reversed(condlist), reversed(choices), strict=True):
        result = _core.where(condition, choice, result)
    return result


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """x, kept within bounds."""
    x = beside(x)
    least = x if min is None else min
    if max is None:
        return delivered(_ufuncs.maximum(x, least), out)
    return delivered(_core.clip(x, least, max), out)


def round(x: ArrayLike, /, decimals: int = 0, out: Array | None = None) -> Array:
    """To so many decimal places, with ties going to the even neighbour."""
    x, scale = beside(x), 10.0 ** abs(decimals)
    if decimals < 0:
        return delivered((_ufuncs.rint(x / scale) * scale).astype(x.dtype, copy=False), out)
    scales = decimals and kind_of(x.dtype) in "fc"
    return delivered(_ufuncs.rint(x * scale) / scale if scales else _ufuncs.rint(x), out)


around = round


def real(x: ArrayLike, /) -> Array:
    """A view of the real parts."""
    return _core.real(x)


def imag(x: ArrayLike, /) -> Array:
    """A view of the imaginary parts."""
    return _core.imag(x)


def conj(x: ArrayLike, /, out: Array | None = None) -> Array:
    """The complex conjugates."""
    return delivered(_core.conj(x), out)


conjugate = conj


def angle(z: ArrayLike, /, deg: bool = False) -> Array:
    """The angles of complex numbers, in radians or degrees."""
    z = beside(z)
    turn = _ufuncs.atan2(z.imag, z.real)
    return rad2deg(turn) if deg else turn


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians."""
    return _ufuncs.multiply(x, math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees."""
    return _ufuncs.multiply(x, 180 / math.pi)


radians = deg2rad
degrees = rad2deg


def exp2(x: ArrayLike, /) -> Array:
    """2 to the power x."""
    return _ufuncs.pow(2.0, x)


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """The quotients, rounded down, and the remainders."""
    return _ufuncs.floor_divide(x1, x2), _ufuncs.remainder(x1, x2)


def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The remainders with the sign of x1, as C's."""
    x1 = beside(x1, x2)
    rest = abs(x1) % (abs(x2) if isinstance(x2, int | float) else abs(beside(x2, x1)))
    return _core.where(_ufuncs.signbit(x1), -rest, rest)


def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """As `maximum`, but a number wins over NaN."""
    return _core.where(_ufuncs.less(x1, x2) | _ufuncs.isnan(beside(x1, x2)), x2, x1)


def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """As `minimum`, but a number wins over NaN."""
    return _core.where(_ufuncs.greater(x1, x2) | _ufuncs.isnan(beside(x1, x2)), x2, x1)


def isposinf(x: ArrayLike, /) -> Array:
    """Whether each element is +infinity."""
    return _ufuncs.equal(x, math.inf)


def isneginf(x: ArrayLike, /) -> Array:
    """Whether each element is -infinity."""
    return _ufuncs.equal(x, -math.inf)


def nan_to_num(
    x: ArrayLike,
    /,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """With NaN and the infinities replaced; by default by 0 and the type's limits."""
    x = beside(x)
    most = finfo(x).max if kind_of(x.dtype) in "fc" else 0.0
    limits = most if posinf is None else posinf, -most if neginf is None else neginf
    return delivered(_core.nan_to_num(x, nan, *limits), None if copy else x)


def isclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether |a - b| <= atol + rtol * |b|, for each element."""
    return _core.isclose(a, b, rtol, atol, equal_nan)


def allclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, /, equal_nan: bool = False) -> bool:
    """Whether the shapes and all the elements are equal."""
    a, b = beside(a1, a2), beside(a2, a1)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | ((a != a) & (b != b)) if equal_nan else a == b).all())
