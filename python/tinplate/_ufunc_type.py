"""Elementwise functions as objects, with the methods of NumPy's ufuncs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ._arguments import ArrayLike, Axes
from ._convert import together

if TYPE_CHECKING:
    from ._array import Array

# The functions that serve as the methods of some ufuncs.
METHODS = {
    "reduce": {
        "add": "sum",
        "multiply": "prod",
        "maximum": "max",
        "minimum": "min",
        "fmax": "nanmax",
        "fmin": "nanmin",
        "logical_and": "all",
        "logical_or": "any",
    },
    "accumulate": {"add": "cumsum", "multiply": "cumprod"},
    "at": {"add": "add_at"},
}


class Ufunc(partial[Any]):
    """An elementwise function. As a `partial`, it is called with no Python in between."""

    __name__: str
    nin: int

    def __new__(cls, function: Callable[..., Any], arity: int) -> Ufunc:
        self = super().__new__(cls, function)
        update_wrapper(self, function)
        self.nin = arity
        return self

    def __repr__(self) -> str:
        return f"<tinplate ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.__name__,)

    def _method(self, method: str) -> Any:
        if self.__name__ not in METHODS[method]:
            raise TypeError(f"only {', '.join(METHODS[method])} have `{method}`, not {self!r}")
        return _named(METHODS[method][self.__name__])

    def outer(self, x1: ArrayLike, x2: ArrayLike, /, **options: Any) -> Any:
        """The function of each element of x1 with each of x2. It has x1's axes, then x2's."""
        if self.nin != 2:
            raise ValueError(f"outer needs a function of two operands, not {self!r}")
        first, second = together((x1, x2))
        return self(first[(..., *[None] * second.ndim)], second, **options)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        **options: Any,
    ) -> Array:
        """Combines the elements along axes, as `sum` does for `add`."""
        if dtype is not None:
            options["dtype"] = dtype
        if axis == 0 and not np.ndim(array):
            axis = None
        result: Array = self._method("reduce")(array, axis, out=out, **options)
        return result

    def accumulate(
        self,
        array: ArrayLike,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
    ) -> Array:
        """The running results along an axis, as `cumsum` gives for `add`."""
        if not np.ndim(array):
            raise TypeError("an array of rank 0 has no axis to accumulate along")
        if axis is None or np.ndim(axis):
            raise ValueError("accumulate takes one axis")
        result: Array = self._method("accumulate")(array, axis, dtype, out)
        return result

    def at(self, x: Array, indices: Any, values: ArrayLike, /) -> None:
        """Updates x[indices] in place, once for each time that a position occurs."""
        self._method("at")(x, indices, values)


def _named(name: str) -> Any:
    return getattr(sys.modules["tinplate"], name)
