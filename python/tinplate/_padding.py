"""Extending an array at its edges."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _quantiles, _reductions
from ._arguments import (
    ArrayLike,
    axis_from_zero,
    check_choice,
)
from ._convert import beside, value_for
from ._creation import linspace
from ._dtypes import HostOnly

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["pad"]

_COPYING = ("constant", "edge", "reflect", "symmetric", "wrap")  # in the order of tp_pad_mode
_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": _reductions.max,
    "minimum": _reductions.min,
    "mean": _reductions.mean,
    "median": _quantiles.median,
}
# The option that each mode takes.
_OPTIONS = dict.fromkeys(_STATISTICS, "stat_length") | {
    "constant": "constant_values", "edge": None, "empty": None, "linear_ramp": "end_values",
    "reflect": "reflect_type", "symmetric": "reflect_type", "wrap": None,
}  # fmt: skip


def _pairs(values: Any, rank: int) -> list[list[Any]]:
    """Two values for each axis."""
    pairs: list[list[Any]] = np.broadcast_to(np.asarray(values, object), (rank, 2)).tolist()
    return pairs


def _widths(pad_width: Any, rank: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        own = {axis_from_zero(axis, rank): width for axis, width in pad_width.items()}
        pad_width = [_pairs(own.get(axis, 0), 1)[0] for axis in range(rank)]
    widths = [[operator.index(n) for n in pair] for pair in _pairs(pad_width, rank)]
    if any(n < 0 for pair in widths for n in pair):
        raise ValueError("pad: each axis needs two widths of 0 or more")
    return widths


# ---- The border before the first axis, for each mode that computes one ----


def _statistic(mode: str, lines: Array, length: int | None, side: int) -> Array:
    if length is not None and length < 0:
        raise ValueError("stat_length must not be negative")
    length = len(lines) if length is None else min(length, len(lines))
    near = lines[len(lines) - length :] if side else lines[:length]
    value = _STATISTICS[mode](near, 0, keepdims=True)
    return _core.round(value) if lines.dtype.kind in "iu" else value


def _ramp(lines: Array, width: int, end: Any) -> Array:
    ramp: Array = linspace(beside(end, lines), lines[0], width, False, dtype=lines.dtype)
    return ramp


def _mirrored(lines: Array, width: int, skipped: int) -> Array:
    """Through the edge's value. A wide border is mirrored again in its own edge."""
    if len(lines) == 1:
        return _core.broadcast_to(lines, (width, *lines.shape[1:]))
    whole, period = lines, len(lines) - skipped
    while (left := width - (len(whole) - len(lines))) > 0:
        chunk = whole[skipped : skipped + min(period, left)][::-1]
        whole = _core.concat([(2 * whole[:1] - chunk).astype(lines.dtype), whole], 0)
    return whole[:width]


def _with_borders(x: Array, widths: list[list[int]], mode: str, option: Any) -> Array:
    settings = _pairs(option, x.ndim)
    for axis, (before, after) in enumerate(widths):
        lines = x.swapaxes(0, axis)
        if not len(lines) and before + after:
            raise ValueError("pad: only a constant can extend an empty axis")
        parts, value = [lines], None
        for side, width in ((0, before), (1, after)):
            if not width:
                continue
            own, setting = lines[::-1] if side else lines, settings[axis][side]
            if mode in _STATISTICS:
                if value is None or settings[axis] != [None, None]:
                    value = _statistic(mode, lines, setting, side)
                border = _core.broadcast_to(value, (width, *lines.shape[1:]))
            elif mode == "linear_ramp":
                border = _ramp(own, width, setting or 0)
            else:
                border = _mirrored(own, width, mode == "reflect")
            border = border.astype(x.dtype)
            parts = [*parts, border[::-1]] if side else [border, *parts]
        x = _core.concat([part.swapaxes(0, axis) for part in parts], axis)
    return x if widths else _core.copy(x)


def pad(x: ArrayLike, /, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    """Extends each axis by a constant, by its own elements, or by values that follow from those.

    The modes and their options are NumPy's. A function as the mode is called on the host.
    """
    if callable(mode):
        raise HostOnly("a function as the mode needs the host")
    check_choice("the mode", mode, tuple(_OPTIONS))
    option = options.pop(_OPTIONS[mode] or "", None)
    if options:
        raise ValueError(f"the mode {mode!r} takes no {', '.join(options)}")
    x = beside(x)
    widths = _widths(pad_width, x.ndim)
    if mode not in (*_COPYING, "empty") or (mode != "constant" and option == "odd"):
        return _with_borders(x, widths, mode, option)
    before, after = ([pair[end] for pair in widths] for end in (0, 1))
    values = option if mode == "constant" and option is not None else 0
    one_value = not np.ndim(values)
    values = value_for(values, x) if type(values) is float else values
    code = _COPYING.index(mode) if mode in _COPYING else 0
    result = _core.pad(x, before, after, code, values if one_value else 0)
    if not one_value:
        for axis, (first, last) in enumerate(_pairs(values, x.ndim)):
            lines = result.swapaxes(0, axis)
            lines[: before[axis]], lines[len(lines) - after[axis] :] = first, last
    return result
