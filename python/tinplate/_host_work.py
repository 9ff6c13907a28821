"""NumPy's own functions that need more than the plain adapter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ._adapter import call_numpy, on_host
from ._arguments import is_array

__all__ = ["frombuffer", "frompyfunc", "nditer", "vectorize"]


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


class _Walk:
    """An iterator whose elements are views of our arrays. NumPy's, over blanks, keeps the place."""

    def __init__(self, operands: list[Any], flags: list[Any], *others: Any, **options: Any) -> None:
        self.operands = tuple(operands)
        blanks = [np.empty(x.shape, x.dtype) if is_array(x) else x for x in operands]
        self._places = np.nditer(blanks, [*flags, "multi_index"], *others, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._places, name)

    def __getitem__(self, number: int) -> Any:
        x = self.operands[number]
        if not is_array(x):
            return self._places[number]
        own = self._places.multi_index[self._places.ndim - x.ndim :]
        return x[(*(i % size for i, size in zip(own, x.shape, strict=True)), ...)]

    def __setitem__(self, number: int, value: Any) -> None:
        self[number][...] = value

    @property
    def value(self) -> Any:
        items = tuple(self[i] for i in range(len(self.operands)))
        return items if len(items) > 1 else items[0]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        next(self._places)
        return self.value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._places.close()


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *others: Any, **options: Any) -> Any:
    """NumPy's iterator. One that writes to our arrays takes single elements, and no new axes."""
    operands = list(op) if isinstance(op, list | tuple) else [op]
    writes = "write" in str(op_flags) and any(map(is_array, operands))
    is_plain = not (others or options.keys() - {"order"} or any(x is None for x in operands))
    if writes and is_plain and not {"buffered", "external_loop"} & set(flags or ()):
        return _Walk(operands, list(flags or ()), op_flags, **options)
    return call_numpy(np.nditer, operands, flags, op_flags, *others, **options)


class vectorize(np.vectorize):
    """Calls a Python function for each element, on the host."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return call_numpy(super().__call__, *args, **options)
