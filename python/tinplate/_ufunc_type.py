"""Elementwise functions as objects, with the attributes and methods of NumPy's ufuncs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from ._adapter import call_numpy
from ._arguments import ArrayLike, is_array
from ._dtypes import HostOnly

_FACTS = ("identity", "ntypes", "resolve_dtypes", "types")  # that are those of NumPy's own


class Ufunc(partial[Any]):
    """An elementwise function. As a `partial`, it is called with no Python in between."""

    __name__: str
    nin: int
    signature = None

    def __new__(cls, function: Callable[..., Any], arity: int) -> Ufunc:
        self = super().__new__(cls, function)
        update_wrapper(self, function)
        self.nin = arity
        return self

    def __repr__(self) -> str:
        return f"<tinplate ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.__name__,)

    def __getattr__(self, name: str) -> Any:
        if name not in _FACTS:
            raise AttributeError(f"a ufunc has no attribute {name!r}")
        return getattr(self._twin, name)

    @property
    def _twin(self) -> np.ufunc:
        """NumPy's of this name, or else one that takes the same types."""
        twin: np.ufunc = getattr(np, self.__name__, np.tanh if self.nin == 1 else np.arctan2)
        return twin

    @property
    def nout(self) -> int:
        """The number of results."""
        return self._twin.nout

    @property
    def nargs(self) -> int:
        """The number of operands and results."""
        return self.nin + self.nout

    def _method(self, name: str, *args: Any, **options: Any) -> Any:
        if self.nout > 1 or (self.nin != 2 and name != "at"):
            raise ValueError(f"{name} needs a function of two operands and one result: {self!r}")
        # Those are built from the functions that this class is for.
        method = getattr(importlib.import_module("tinplate._ufunc_methods"), name)
        try:
            return method(self, *args, **options)
        except HostOnly:
            return call_numpy(getattr(self._twin, name), *args, **options)

    def outer(self, x1: ArrayLike, x2: ArrayLike, /, **options: Any) -> Any:
        """The function of each element of x1 with each of x2. It has x1's axes, then x2's."""
        return self._method("outer", x1, x2, **options)

    def reduce(self, array: ArrayLike, *others: Any, **options: Any) -> Any:
        """Combines the elements along an axis, by default the first, as `sum` does for `add`."""
        return self._method("reduce", array, *others, **options)

    def accumulate(self, array: ArrayLike, *others: Any, **options: Any) -> Any:
        """The running results along an axis, as `cumsum` gives for `add`."""
        return self._method("accumulate", array, *others, **options)

    def reduceat(self, array: ArrayLike, indices: ArrayLike, *others: Any, **options: Any) -> Any:
        """Reduces the run from each index to the next."""
        return self._method("reduceat", array, indices, *others, **options)

    def at(self, x: Any, indices: Any, /, *values: ArrayLike) -> None:
        """Updates x[indices] in place, once for each time that a position occurs."""
        if is_array(x):
            self._method("at", x, indices, *values)
        else:
            call_numpy(self._twin.at, x, indices, *values)


def _named(name: str) -> Any:
    return getattr(sys.modules["tinplate"], name)
