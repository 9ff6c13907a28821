"""Keeps xarray from losing writes to our arrays, or making them in the wrong place.

For an array that follows the Array API, xarray assigns by pairing lists that it means to cross, and
`values` is a copy that takes writes in vain. It has no hooks for these, so its methods are wrapped.
Neither package imports the other: that is done when xarray looks for an array's protocols.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

import numpy as np

from ._core import ArrayBase


def _index_like_numpy(indexing: Any, name: str) -> None:
    usual = getattr(indexing.ArrayApiIndexingAdapter, name)

    def method(self: Any, *args: Any) -> Any:
        if isinstance(self.array, ArrayBase):
            return getattr(indexing.NdArrayLikeIndexingAdapter(self.array), name)(*args)
        return usual(self, *args)

    setattr(indexing.ArrayApiIndexingAdapter, name, method)


def _take_scalars_as_indices(variable: Any) -> None:
    """xarray drops an axis only for an index that is an int, or NumPy's."""
    usual = variable._broadcast_indexes

    def plain(index: Any) -> Any:
        if getattr(index, "ndim", None) != 0:
            return index
        data = index if isinstance(index, ArrayBase) else getattr(index, "data", None)
        return np.asarray(data) if isinstance(data, ArrayBase) else index

    def method(self: Any, key: Any) -> Any:
        key = self._item_key_to_tuple(key)
        return usual(self, tuple(map(plain, key)) if isinstance(key, tuple) else plain(key))

    variable._broadcast_indexes = method


def _protect_values(variable: Any) -> None:
    usual = variable.values

    def values(self: Any) -> Any:
        host = usual.fget(self)
        if isinstance(self._data, ArrayBase):
            host.flags.writeable = False
        return host

    variable.values = property(values, usual.fset, doc=usual.__doc__)


@cache
def _adapt(xarray: Any) -> None:
    indexing = sys.modules.get("xarray.core.indexing")
    for name in ("__getitem__", "_oindex_set", "_vindex_get", "_vindex_set"):
        if hasattr(getattr(indexing, "ArrayApiIndexingAdapter", None), name):
            _index_like_numpy(indexing, name)
    if all(hasattr(xarray.Variable, name) for name in ("_broadcast_indexes", "_item_key_to_tuple")):
        _take_scalars_as_indices(xarray.Variable)
    _protect_values(xarray.Variable)


class Watched:
    """A method that adapts xarray, if that has been imported, when it is looked up."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, x: ArrayBase | None, owner: type) -> Any:
        xarray = sys.modules.get("xarray")
        if xarray and hasattr(xarray, "Variable"):
            _adapt(xarray)
        return self._method.__get__(x, owner)
