"""An array's `flags`. Dask copies a small slice that does not own its data, to free the rest."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._array import Array

_KEYS = {"C": "C_CONTIGUOUS", "F": "F_CONTIGUOUS", "O": "OWNDATA", "W": "WRITEABLE"}


class Flags:
    """Facts about an array's memory, under NumPy's names. They cannot be set."""

    __slots__ = ("_x",)

    def __init__(self, x: Array) -> None:
        self._x = x

    def _has_no_gaps(self, axes_from_fastest: Iterable[int]) -> bool:
        x, step = self._x, self._x.itemsize
        for axis in axes_from_fastest:
            if x.shape[axis] > 1 and x.strides[axis] != step:
                return x.size == 0
            step *= x.shape[axis]
        return True

    @property
    def c_contiguous(self) -> bool:
        """Whether it is row-major."""
        return self._has_no_gaps(reversed(range(self._x.ndim)))

    @property
    def f_contiguous(self) -> bool:
        """Whether it is column-major."""
        return self._has_no_gaps(range(self._x.ndim))

    @property
    def owndata(self) -> bool:
        """Whether it is no view of another array."""
        return self._x.base is None

    @property
    def writeable(self) -> bool:
        """Whether it can be written to."""
        try:
            self._x[None][:0] = False
        except ValueError:
            return False
        return not isinstance(self._x, numbers.Number)  # the write went to a scalar's copy

    def __getitem__(self, key: str) -> bool:
        name = _KEYS.get(key, key)
        if name not in _KEYS.values():
            raise KeyError(f"an array has no flag {key!r}")
        return bool(getattr(self, name.lower()))

    def __repr__(self) -> str:
        return "\n".join(f"  {name} : {self[name]}" for name in _KEYS.values())
