"""Scalars: what an element, a whole reduction or an operation on rank 0 gives.

A scalar is an array of rank 0 that cannot change. It is pending work on a device like any other
array, and Python reads it to the host only when it needs the number.
"""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any

import numpy as np

from . import _convert, _core, _dispatch, _dtypes, _indices, _ufunc_options
from ._array import Array


class Scalar(Array):
    """An array of rank 0 that cannot change, and that Python takes for a number."""

    __slots__ = ()
    __iter__ = None  # type: ignore[assignment]

    def __hash__(self) -> int:
        value = self.item()
        return hash(value) if value == value else object.__hash__(self)

    @property  # type: ignore[misc]
    def imag(self) -> Array:
        """The imaginary part."""
        return super().imag[()]

    def astype(self, *args: Any, **options: Any) -> Array:
        """The scalar as another type."""
        return super().astype(*args, **options)[()]

    def to_device(self, *args: Any, **options: Any) -> Array:
        """The scalar on another device."""
        return super().to_device(*args, **options)[()]

    def view(self, *args: Any, **options: Any) -> Array:
        """The scalar that has the same bytes."""
        return self[...].view(*args, **options)[()]

    def copy(self, /, order: str = "C") -> Array:
        """The scalar itself, since it cannot change."""
        return self

    def __copy__(self) -> Array:
        return self

    def __deepcopy__(self, memo: object) -> Array:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self[...], ())

    def __dlpack__(self, **options: Any) -> object:
        """Another library gets a copy, since it could write to what it is lent."""
        return self[...].__dlpack__(**options)


class ComplexScalar(Scalar):
    """A scalar of a complex type."""

    __slots__ = ()


class RealScalar(Scalar):
    """A scalar of a floating-point type."""

    __slots__ = ()

    def __round__(self, digits: int | None = None) -> Any:  # type: ignore[override]
        return round(self._without_gradient().item()) if digits is None else self.round(digits)

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        whole: int = math.floor(self._without_gradient().item())
        return whole

    def __ceil__(self) -> int:
        whole: int = math.ceil(self._without_gradient().item())
        return whole

    def is_integer(self) -> bool:
        """Whether it is a whole number."""
        return float(self).is_integer()

    def as_integer_ratio(self) -> tuple[int, int]:
        """The fraction that it equals."""
        numerator, denominator = self.item().as_integer_ratio()
        return numerator, denominator


class IntegerScalar(RealScalar):
    """A scalar of an integer type."""

    __slots__ = ()
    denominator = 1

    @property
    def numerator(self) -> int:
        """Its value, as Python's rational numbers give theirs."""
        return int(self)


numbers.Number.register(Scalar)
numbers.Complex.register(ComplexScalar)
numbers.Real.register(RealScalar)
numbers.Integral.register(IntegerScalar)

# In the order of Python's codes for them.
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)


def _compare(x: Array, other: Any, how: int) -> Any:
    """Compares with what can be no operand, such as None or a Fraction, as NumPy does."""
    if hasattr(other, "__array_ufunc__"):  # another kind of array gets its turn
        return NotImplemented
    result = _COMPARISONS[how](_convert.to_numpy(x), other)
    return _convert.asarray(result, device=x.device)[()]


_core.set_array_classes(
    (Array, Scalar, IntegerScalar, RealScalar, ComplexScalar),
    (
        np.exceptions.AxisError,
        _dtypes.HostOnly,
        _convert.operand,
        _convert.value_for,
        _indices.plain_index,
        _ufunc_options.with_options,
        _compare,
        _dispatch.array_ufunc,
    ),
)
