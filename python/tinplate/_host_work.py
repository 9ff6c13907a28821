"""NumPy's own functions that need more than the plain adapter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ._adapter import call_numpy, on_host

__all__ = ["frombuffer", "frompyfunc", "vectorize"]


def frombuffer(buffer: Any, *others: Any, **options: Any) -> Any:
    """The numbers in some bytes. If those can change, it is NumPy's array, which shares them."""
    shared = np.frombuffer(buffer, *others, **options)
    if shared.flags.writeable:
        return shared
    result = call_numpy(np.asarray, shared)
    result.flags.writeable = False
    return result


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, **options: Any) -> Any:
    """A function that calls `func` for each element, and gives an array of objects."""
    ufunc = np.frompyfunc(func, nin, nout, **options)
    function = on_host(ufunc)
    for method in ("accumulate", "at", "outer", "reduce", "reduceat"):
        setattr(function, method, on_host(getattr(ufunc, method)))
    return function


class vectorize(np.vectorize):
    """Calls a Python function for each element, on the host."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return call_numpy(super().__call__, *args, **options)
