"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _ufuncs
from ._arguments import ArrayLike, Casting, Shape, as_tuple, delivered, is_array, kind_of
from ._convert import beside, cast_all, together
from ._layout import by_columns, laid_out
from ._sampled import difference
from ._types import result_type
from ._ufunc_options import as_asked

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "corrcoef", "cov", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace",
    "vdot", "vecdot",
]  # fmt: skip

_PRECISIONS = ("default", "float32", "tf32")  # in the order of tp_precision


def matmul(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, precision: str = "default"
) -> Array:
    """The product of vectors, matrices or batches of them.

    For float32, `precision` may be "float32" for plain float32 arithmetic, or "tf32" to let a GPU
    keep only 11 bits of each element. The default is as accurate as "float32", and can be faster.
    """
    if precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {_PRECISIONS}, not {precision!r}")
    result = _core.matmul_with(x1, x2, _PRECISIONS.index(precision))
    return result if out is None else as_asked(result, (), out, True, "same_kind", "K")


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Shape] = 2) -> Array:
    """Sums products over x1's last axes and x2's first, or over two lists of axes."""
    if not np.iterable(axes):
        count = operator.index(axes)
        axes = range(-count, 0), range(count)
    first, second = map(as_tuple, axes)
    if len(first) != len(second):
        raise ValueError(f"tensordot: the axes {first} and {second} do not pair up")
    return _core.ascontiguousarray(_core.tensordot(x1, x2, first, second))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The sum of conj(x1) * x2 along an axis."""
    return _core.vecdot(x1, x2, axis)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """`vecdot` of the flattened arrays."""
    return vecdot(beside(a, b).reshape(-1), beside(b, a).reshape(-1))


def dot(a: ArrayLike, b: ArrayLike, /, out: Array | None = None) -> Array:
    """Sums products over a's last axis and b's second to last, or only, one."""
    if isinstance(a, _core.ArrayBase) and type(b) is type(a) and a.ndim and 0 < b.ndim < 3:
        return a @ b if out is None else delivered(a @ b, out)  # the usual call, with less Python
    x, y = beside(a, b), beside(b, a)
    if not (x.ndim and y.ndim):
        return delivered(x * y, out)
    return delivered(x @ y if y.ndim < 3 else tensordot(x, y, (-1, -2)), out)


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Sums products over the last axis of each."""
    x, y = beside(a, b), beside(b, a)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


def outer(a: ArrayLike, b: ArrayLike, /, out: Array | None = None) -> Array:
    """The matrix of the products of each element of a with each of b."""
    result = beside(a, b).reshape(-1, 1) * beside(b, a).reshape(-1)
    return as_asked(result, (), out, True, "same_kind", "K")


def kron(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The blocks that are b times each element of a."""
    x, y = beside(a, b), beside(b, a)
    rank = max(x.ndim, y.ndim)
    outer, inner = ((1,) * (rank - z.ndim) + z.shape for z in (x, y))
    blocks = x.reshape([n for m in outer for n in (m, 1)]) * y.reshape(
        [n for m in inner for n in (1, m)]
    )
    return blocks.reshape([m * n for m, n in zip(outer, inner, strict=True)])


def trace(
    x: ArrayLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The sum of a diagonal."""
    return _core.diagonal(x, offset, axis1, axis2).sum(-1, dtype, out)


def _centred(m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike | None) -> Array:
    """A row for each variable, less its mean."""
    parts = together([m] if y is None else [m, y])
    if any(x.ndim > 2 for x in parts):
        raise ValueError(f"cov takes vectors and matrices, not {[x.shape for x in parts]}")
    rows = [x.reshape(1, -1) if x.ndim < 2 else x if rowvar else x.T for x in parts]
    x = rows[0] if y is None else _core.concat(rows, 0)
    wide = x.device._default_complex if x.dtype.kind == "c" else x.device._default_float
    if dtype is None and x.dtype.kind in "iu" and x.size:
        x = difference(x, x[:, :1])  # which changes no covariance, and leaves less to round
    x = x.astype(wide if dtype is None else dtype, copy=False)
    if kind_of(x.dtype) not in "fc":
        raise TypeError(f"cov cannot be computed in the dtype {x.dtype}")
    return x - x.mean(1, keepdims=True)


def _covariances(centred: Array, lost: float) -> Array:
    freedom = max(centred.shape[1] - lost, 0)
    return _core.owned((centred @ centred.T.conj() / freedom).squeeze())


def cov(
    m: ArrayLike,
    /,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariances of the rows of m and y, or without `rowvar` of their columns."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be a whole number, not {ddof}")
    return _covariances(_centred(m, y, rowvar, dtype), (not bias) if ddof is None else ddof)


def corrcoef(
    x: ArrayLike,
    /,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Pearson's correlations of the same rows or columns as `cov` takes."""
    rows = _centred(x, y, rowvar, dtype)
    if rows.size and rows.real.itemsize < 8:  # scaled so that their squares stay within the type
        rows = rows / abs(rows).max(1, keepdims=True)
    c = _covariances(rows, 1)
    if not c.ndim:
        return c / c
    spread = _ufuncs.sqrt(c.diagonal().real)
    r = c / spread / spread[:, None]
    return r if r.dtype.kind == "c" else r.clip(-1, 1)


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: Casting = "safe",
    optimize: Any = False,
) -> Array:
    """Sums of products, as in "bij,bjk->bik"; or each operand followed by a list of numbers.

    It always chooses which product comes first, whatever `optimize` is.
    """
    if not isinstance(subscripts, str):
        items = (subscripts, *operands)
        operands = items[:-1:2]
        subscripts = ",".join(map(_letters, items[1::2]))
        subscripts += "->" + _letters(items[-1]) if len(items) % 2 else ""
    if not operands:
        raise ValueError("einsum needs an operand")
    arrays = together(operands)
    if dtype is None and is_array(out):  # whose type NumPy computes in, if that is wider
        dtype = result_type(out, *arrays)
    arrays = cast_all(arrays, dtype, casting)
    result = _core.einsum(arrays[0], subscripts, arrays)  # which may be a view of the first
    if order != "K":
        result = laid_out(result, by_columns(order, *arrays))
    return delivered(result, out, casting=casting)


def _letters(numbers: Sequence[Any]) -> str:
    alphabet = ascii_uppercase + ascii_lowercase
    return "".join("..." if n is Ellipsis else alphabet[n] for n in numbers)
