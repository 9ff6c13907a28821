"""NumPy's `order`, where it means the layout of a result in memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core

if TYPE_CHECKING:
    from ._array import Array


def has_layout(x: Array, columns: bool) -> bool:
    """Whether x is column-major, or else row-major. A vector is both."""
    return x._is_column_major if columns else x._is_row_major


def _is_only_column_major(x: Array) -> bool:
    return x._is_column_major and not x._is_row_major


def by_columns(order: str | None, *models: Array) -> bool:
    """Whether a result is to be column-major. "A" and "K" follow the arrays it is made from."""
    if order in ("C", "c", None):
        return False
    if order in ("K", "k", "A", "a") and models:
        return all(map(_is_only_column_major, models))
    if order not in ("F", "f"):
        choices = "'C', 'F', 'A' or 'K'" if models else "'C' or 'F'"
        raise ValueError(f"order must be {choices}, not {order!r}")
    return True


def laid_out(x: Array, columns: bool) -> Array:
    """x if it has a layout, or else a copy that does."""
    if has_layout(x, columns):
        return x
    return _core.owned(_core.copy(x.T).T) if columns else _core.copy(x)


def new_in_order(x: Array, columns: bool) -> Array:
    """As `laid_out`, for a new array. Axes of size 1 get NumPy's strides too."""
    if columns and x.ndim > 1 and x._is_row_major and x._is_column_major:
        return _core.owned(_core.reshape(x, x.shape[::-1]).T)
    return laid_out(x, columns)


def in_order(x: Array, order: str | None) -> Array:
    """x itself, unless it lacks a layout that `order` names."""
    return x if order in (None, "A", "K") else laid_out(x, by_columns(order, x))


def modelled_on(model: Array, result: Array, order: str | None) -> Array:
    """A new row-major result, in some order. With "K" its axes lie as those of the model do."""
    if order in ("K", "k"):
        return _core.laid_out_as(result, model) if model.ndim == result.ndim else result
    return new_in_order(result, by_columns(order, model))


def moved_back(x: Array, source: int, axis: int) -> Array:
    """A result that was worked out along another axis, as a row-major array of its own."""
    return _core.owned(_core.ascontiguousarray(_core.moveaxis(x, (source,), (axis,))))
