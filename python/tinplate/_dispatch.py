"""NumPy's functions and ufuncs, called on our arrays.

Each goes to our function of its name. A ufunc that we lack, such as SciPy's `jv`, runs on the host.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._adapter import call_numpy, lowered, translated
from ._arguments import is_array

if TYPE_CHECKING:
    from ._array import Array

# The modules whose ufuncs mean what our functions of the same names do.
_UFUNC_MODULES = ("numpy", "numpy._core.umath", "scipy.special")
# Those whose functions are the host's work.
_HOST_MODULES = ("numpy.lib.scimath", "numpy.polynomial", "numpy.strings", "numpy.char")

# NumPy's `shuffle` is never handed to us. It swaps the rows of another library's array through
# views, which loses some, and only warns of that. As an error, its warning comes before the harm.
warnings.filterwarnings("error", "you are shuffling a 'Array' object", UserWarning)


def _ours(module: str, name: str) -> Any:
    found: Any = sys.modules["tinplate"]
    for part in [*module.split(".")[1:], name]:
        found = getattr(found, part, None)
    return found


def _is_known(kind: type) -> bool:
    """Another library's array may know how to hold ours, so it gets its turn."""
    if issubclass(kind, np.ndarray):
        hooks = kind.__array_ufunc__, kind.__array_function__
        return hooks == (np.ndarray.__array_ufunc__, np.ndarray.__array_function__)
    return issubclass(kind, _core.ArrayBase)


def _counterpart(ufunc: np.ufunc, method: str) -> Any:
    name = ufunc.__name__
    if not any(getattr(sys.modules.get(module), name, None) is ufunc for module in _UFUNC_MODULES):
        return None
    function = _ours("" if getattr(np, name, None) is ufunc else ".special", name)
    if function is ufunc:  # one for dates, which we leave to NumPy
        return None
    return function if method == "__call__" else getattr(function, method, None)


def array_ufunc(x: Array, args: tuple[Any, ...], keywords: dict[str, Any] | None) -> Any:
    """The work of `x.__array_ufunc__`, apart from the plainest calls."""
    (ufunc, method, *inputs), options = args, keywords or {}
    outs = options.get("out", ())
    if any(hasattr(a, "__array_ufunc__") and not _is_known(type(a)) for a in (*inputs, *outs)):
        return NotImplemented
    updates_first = method == "at" or any(out is inputs[0] for out in outs)
    if updates_first and isinstance(inputs[0], np.ndarray):  # as in `total += x`
        on_host = {name: lowered(value, []) for name, value in options.items()}
        return getattr(ufunc, method)(*lowered(inputs, []), **on_host)
    function = _counterpart(ufunc, method)
    if function is None and (method == "at" or len(outs) > 1):
        return NotImplemented
    function = function or partial(call_numpy, getattr(ufunc, method))
    options.pop("subok", None)  # we make no subclasses
    if options.get("dtype", True) is None:
        del options["dtype"]
    if len(outs) == 1:
        options["out"] = outs[0]
    return function(*inputs, **options)


def array_function(
    x: Array,
    func: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if func is np.empty_like and np.dtype(kwargs.get("dtype")).names:
        return NotImplemented  # Dask's argmax asks this, and keeps our chunks only if it is refused
    if func.__module__.startswith(_HOST_MODULES):
        return call_numpy(func, *args, **kwargs)
    function = (
        _ours(func.__module__, func.__name__) if func.__module__.startswith("numpy") else None
    )
    if function is None or not all(map(_is_known, types)):
        return NotImplemented
    if function is func:
        return call_numpy(func, *args, **kwargs)
    like = {} if any(map(is_array, args)) else {"like": x}  # NumPy has taken that option out
    if not (kwargs or like):
        return function(*args)
    values, options = translated(func, function, args, kwargs | like)
    return function(*values, **options)
