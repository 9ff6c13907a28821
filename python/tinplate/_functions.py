"""Views, casts and reductions as functions, with the Array API standard's names."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from . import _core
from ._array import Array, Axes, Shape, as_tuple

_PRECISIONS = ("default", "float32", "tf32")  # in the order of tp_precision


def _checked(x: Array) -> Array:
    if not isinstance(x, Array):
        raise TypeError(f"expected a tinplate array, not {type(x)}; make one with tinplate.asarray")
    return x


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    """x as another type. A float that is cast to an integer saturates, and NaN gives 0."""
    return _checked(x).astype(dtype, copy=copy)


def reshape(x: Array, /, shape: Shape) -> Array:
    """A view with another shape, or a copy where the strides allow no view."""
    return _core.reshape(x, as_tuple(shape))


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """A view whose axis i is x's axis `axes[i]`."""
    return _core.permute_dims(x, axes)


def transpose(x: Array, /, axes: Sequence[int] | None = None) -> Array:
    """As `permute_dims`; by default the axes are reversed."""
    return _checked(x).transpose(axes)


def expand_dims(x: Array, /, axis: int = 0) -> Array:
    """A view with a new axis of size 1."""
    return _core.expand_dims(x, axis)


def broadcast_to(x: Array, /, shape: Shape) -> Array:
    """A read-only view that repeats x."""
    return _core.broadcast_to(x, as_tuple(shape))


def matmul(x1: Array, x2: Array, /, *, precision: str = "default") -> Array:
    """The product of vectors, matrices or batches of them.

    For float32, `precision` may be "float32" for plain float32 arithmetic, or "tf32" to let a GPU
    keep only 11 bits of each element. The default is as accurate as "float32", and can be faster.
    """
    if precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {_PRECISIONS}, not {precision!r}")
    return _core.matmul(x1, x2, _PRECISIONS.index(precision))


def sum(
    x: Array, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The sum over some axes, or all. It is added up as a tree, so it does not drift."""
    return _checked(x).sum(axis, dtype, keepdims=keepdims)


def prod(
    x: Array, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The product over some axes, or all."""
    return _checked(x).prod(axis, dtype, keepdims=keepdims)


def mean(
    x: Array, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The mean over some axes, or all."""
    return _checked(x).mean(axis, dtype, keepdims=keepdims)


def max(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element over some axes, or all; NaN if there is one."""
    return _checked(x).max(axis, keepdims=keepdims)


def min(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest element over some axes, or all; NaN if there is one."""
    return _checked(x).min(axis, keepdims=keepdims)


def argmax(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The first position of `max`, counted through the reduced axes in row-major order."""
    return _checked(x).argmax(axis, keepdims=keepdims)


def argmin(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The first position of `min`, counted through the reduced axes in row-major order."""
    return _checked(x).argmin(axis, keepdims=keepdims)


def any(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether any element is true, over some axes or all."""
    return _checked(x).any(axis, keepdims=keepdims)


def all(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether every element is true, over some axes or all."""
    return _checked(x).all(axis, keepdims=keepdims)
