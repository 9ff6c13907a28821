"""Bits and bytes. Eight truth values pack into a byte; unpacked, they are one word of 64 bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from . import _core
from ._arguments import ArrayLike, check_choice
from ._convert import beside
from ._creation import zeros, zeros_like
from ._layout import moved_back

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["packbits", "unpackbits"]


_EACH_BYTE = 0x0101010101010101
# Each byte of these words has one bit set: the highest first, or the lowest.
_PLACES = {"big": 0x0102040810204080, "little": 0x8040201008040201}


def _last(x: Array, axis: int | None) -> Array:
    return x.reshape(-1) if axis is None or not x.ndim else _core.moveaxis(x, (axis,), (-1,))


def packbits(x: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Whether each integer is not zero, as bits along an axis. Zeros fill the last byte."""
    x = beside(x)
    if x.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or bool, not {x.dtype}")
    check_choice("bitorder", bitorder, tuple(_PLACES))
    lines = _last(x, axis).astype(bool, copy=False)
    *others, count = lines.shape
    if count % 8:
        lines = _core.concat([lines, zeros((*others, -count % 8), bool, device=x.device)], -1)
    packed = _core.as_bits(lines, bitorder == "big").reshape(*others, lines.shape[-1] // 8)
    return moved_back(packed, -1, axis or 0)


def unpackbits(
    x: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of bytes along an axis: `count` of them, or if that is negative, so many fewer."""
    x = beside(x)
    if x.dtype != np.uint8:
        raise TypeError(f"unpackbits takes uint8, not {x.dtype}")
    check_choice("bitorder", bitorder, tuple(_PLACES))
    lines = _last(x, axis)
    *others, size = lines.shape
    picked = lines.astype(np.uint64, order="C") * _EACH_BYTE & _PLACES[bitorder]
    bits = ((picked + 127 * _EACH_BYTE) >> 7 & _EACH_BYTE).view(np.uint8)
    if count is not None and count < -8 * size:
        raise ValueError(f"a count of {count} takes more than all {8 * size} bits")
    if count is not None and count > 8 * size:
        bits = _core.concat([bits, zeros_like(x, shape=(*others, count - 8 * size))], -1)
    return moved_back(bits[..., :count], -1, axis or 0)
