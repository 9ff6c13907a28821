"""Indices that come from the host, such as lists. Those out of range are refused at once."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import check_unmasked, is_array
from ._convert import asarray, beside, first_item

if TYPE_CHECKING:
    from ._array import Array


def _read(obj: Any) -> Any:
    """One item of an index, with any list as an array of NumPy's or ours."""
    if isinstance(obj, np.integer):
        return int(obj)
    if obj is None or obj is ... or isinstance(obj, slice | int) or is_array(obj):
        return obj
    if isinstance(obj, list | tuple | range) or hasattr(obj, "__array__"):
        if is_array(first_item(obj)):
            return asarray(obj)
        check_unmasked(obj)
        host = np.asarray(obj)
        if host.dtype.kind in "biu":
            return host
        if not host.size:
            return host.astype(int)
    elif hasattr(obj, "__index__"):
        return operator.index(obj)
    raise IndexError(f"an index may hold integers, slices, arrays, ... and None, not {type(obj)}")


def _axes_taken(item: Any) -> int:
    if item is None or item is ... or isinstance(item, bool):
        return 0
    is_mask = hasattr(item, "dtype") and item.dtype == bool
    return item.ndim if is_mask else 1


def _check_bounds(item: Any, size: int) -> None:
    if isinstance(item, np.ndarray) and item.size and item.dtype != bool:
        few = item.ravel().tolist() if item.size <= 32 else [int(item.min()), int(item.max())]
        for index in (min(few), max(few)):
            if not -size <= index < size:
                raise IndexError(f"index {index} is out of bounds for an axis of size {size}")


def _placed(item: Any, x: Array) -> Any:
    return asarray(item, device=x.device) if isinstance(item, np.ndarray) else item


def plain_index(index: Any, x: Array) -> tuple[Any, ...]:
    """The items of x[index], as the extension takes them: with each list as an array of ours."""
    items = [_read(item) for item in (index if isinstance(index, tuple) else (index,))]
    if not any(isinstance(item, np.ndarray) for item in items):
        return tuple(items)
    axis, spare = 0, max(x.ndim - sum(map(_axes_taken, items)), 0)
    for item in items:
        if axis < x.ndim:
            _check_bounds(item, x.shape[axis])
        axis += spare if item is ... else _axes_taken(item)
    return tuple(_placed(item, x) for item in items)


def positions_in(obj: Any, x: Array, axis: int | None) -> Array:
    """An array of positions along an axis of x. With no axis, they may be out of range."""
    item = _read(obj)
    item = np.asarray(item) if isinstance(item, int) else item
    if axis is not None:
        _check_bounds(item, x.shape[axis])
    return beside(item, x)
