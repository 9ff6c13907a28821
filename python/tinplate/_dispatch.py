"""NumPy's functions and ufuncs, called on our arrays.

What has no counterpart here raises TypeError. Nothing is copied to the host.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._arguments import delivered, is_array
from ._convert import beside

if TYPE_CHECKING:
    from ._array import Array

# What the methods `reduce` and `accumulate` of some ufuncs are called here.
_METHODS = {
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
# Options that cannot change a result's values, and NumPy's names for some others.
_IDLE = {"subok", "overwrite_input", "writeable", "casting"}
_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape"}


def _ours(module: str, name: str) -> Any:
    found: Any = sys.modules["tinplate"]
    for part in [*module.split(".")[1:], name]:
        found = getattr(found, part, None)
    return found


def _is_known(kind: type) -> bool:
    """Another library's array may know how to hold ours, so it gets its turn."""
    return issubclass(kind, _core.ArrayBase) or kind is np.ndarray


def array_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    everything = (*inputs, *options.get("out", ()))
    if any(hasattr(item, "__array_ufunc__") and not _is_known(type(item)) for item in everything):
        return NotImplemented
    name = ufunc.__name__
    function = _ours("", _METHODS[method].get(name, "") if method in _METHODS else name)
    if function is None or method == "reduceat":
        return NotImplemented
    if method == "outer":
        first, second = (beside(item, x) for item in inputs)
        inputs = first[(..., *[None] * second.ndim)], second
    if method in ("reduce", "accumulate"):
        options.setdefault("axis", 0)
    (out,) = options.pop("out", (None,))
    where = options.pop("where", True) if method != "reduce" else True
    options = {
        k: v for k, v in options.items() if k not in _IDLE and (k, v is None) != ("dtype", True)
    }
    return delivered(function(*inputs, **options), out, where)


@cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # older NumPy's built-in functions have none
        return {}


def _is_default(value: object, parameter: inspect.Parameter | None) -> bool:
    default = parameter.default if parameter else None
    return value is default or (type(value) is type(default) and value == default)


def array_function(
    x: Array,
    func: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    function = (
        _ours(func.__module__, func.__name__) if func.__module__.startswith("numpy") else None
    )
    if function is None or not all(map(_is_known, types)):
        return NotImplemented
    theirs, ours = _parameters(func), _parameters(function)
    values, options = list(args), dict(kwargs)
    for own, name in list(zip(ours.values(), theirs, strict=False))[len(args) :]:
        if own.kind is own.POSITIONAL_ONLY and name in options:
            values.append(options.pop(name))
    options = {
        _RENAMED.get(name, name): value
        for name, value in options.items()
        if name not in _IDLE and not _is_default(value, theirs.get(name))
    }
    if "order" not in ours:  # of memory, which arrays choose for themselves
        options.pop("order", None)
    if "device" in ours and not any(map(is_array, values)):  # x came as `like`
        options.setdefault("device", x.device)
    return function(*values, **options)
