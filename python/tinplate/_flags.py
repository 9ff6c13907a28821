"""An array's `flags`. Dask copies a small slice that does not own its data, to free the rest."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING

from . import _core

if TYPE_CHECKING:
    from ._array import Array

_KEYS = {"C": "C_CONTIGUOUS", "F": "F_CONTIGUOUS", "O": "OWNDATA", "W": "WRITEABLE", "A": "ALIGNED"}


class Flags:
    """Facts about an array's memory, under NumPy's names. Only `writeable` can be set."""

    __slots__ = ("_x",)

    def __init__(self, x: Array) -> None:
        self._x = x

    @property
    def c_contiguous(self) -> bool:
        """Whether it is row-major."""
        return self._x._is_row_major

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        """Whether it is column-major."""
        return self._x._is_column_major

    fortran = f_contiguous

    @property
    def forc(self) -> bool:
        """Whether it is either."""
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        """Whether it is only column-major."""
        return self.f_contiguous and not self.c_contiguous

    aligned = True
    writebackifcopy = False

    @property
    def owndata(self) -> bool:
        """Whether it is no view of another array."""
        return self._x.base is None

    @property
    def writeable(self) -> bool:
        """Whether it can be written to."""
        return self._x._is_writable

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        x = self._x
        if allowed == x._is_writable:
            return
        is_view = x.base is not None and not x.base._is_writable
        if allowed and (is_view or isinstance(x, numbers.Number)):
            raise ValueError("a scalar, or a view of a read-only array, cannot be made writable")
        _core.rebind(x, x, allowed, False)

    def __setitem__(self, key: str, value: bool) -> None:
        if _KEYS.get(key, key) != "WRITEABLE":
            raise KeyError(f"the flag {key!r} cannot be set")
        self.writeable = value

    def __getitem__(self, key: str) -> bool:
        name = _KEYS.get(key, key)
        if name.startswith("_") or not hasattr(self, name.lower()):
            raise KeyError(f"an array has no flag {key!r}")
        return bool(getattr(self, name.lower()))

    def __repr__(self) -> str:
        return "\n".join(f"  {name} : {self[name]}" for name in _KEYS.values())
