"""Truth values, packed eight to a byte."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from . import _core
from ._arguments import (
    ArrayLike,
    check_choice,
)
from ._convert import beside
from ._creation import arange, zeros, zeros_like

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["packbits", "unpackbits"]


def _shifts(x: Array, bitorder: str) -> Array:
    check_choice("bitorder", bitorder, ("big", "little"))
    places = arange(8, dtype=np.uint8, device=x.device)
    return places if bitorder == "little" else places[::-1]


def _last(x: Array, axis: int | None) -> Array:
    return x.reshape(-1) if axis is None or not x.ndim else _core.moveaxis(x, (axis,), (-1,))


def _back(lines: Array, axis: int | None) -> Array:
    moved = lines if axis is None else _core.moveaxis(lines, (-1,), (axis,))
    return _core.owned(_core.ascontiguousarray(moved))


def packbits(x: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Whether each integer is not zero, as bits along an axis. Zeros fill the last byte."""
    x = beside(x)
    if x.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or bool, not {x.dtype}")
    lines, shifts = _last(x, axis).astype(bool), _shifts(x, bitorder)
    *others, count = lines.shape
    if count % 8:
        lines = _core.concat([lines, zeros((*others, -count % 8), bool, device=x.device)], -1)
    bits = lines.astype(np.uint8).reshape(*others, -(-count // 8), 8)
    packed = bits[..., 0] << shifts[0]
    for i in range(1, 8):
        packed = packed | bits[..., i] << shifts[i]
    return _back(packed, axis)


def unpackbits(
    x: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of bytes along an axis: `count` of them, or if that is negative, so many fewer."""
    x = beside(x)
    if x.dtype != np.uint8:
        raise TypeError(f"unpackbits takes uint8, not {x.dtype}")
    lines = _last(x, axis)
    *others, size = lines.shape
    bits = (lines[..., None] >> _shifts(x, bitorder) & 1).reshape(*others, 8 * size)
    if count is not None and count < -8 * size:
        raise ValueError(f"a count of {count} takes more than all {8 * size} bits")
    if count is not None and count > 8 * size:
        bits = _core.concat([bits, zeros_like(x, shape=(*others, count - 8 * size))], -1)
    return _back(bits[..., :count], axis)
