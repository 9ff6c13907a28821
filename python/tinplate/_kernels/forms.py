"""Functions of NumPy's and of Python's, written in terms of those that the translator knows.

They are never run. The translator inlines each in place of the library's function of that name, or
with `python_` before the name, in place of the built-in one.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import tinplate as tp

# ---- Types ----


def _floating(x: Any) -> Any:
    return np.exp(np.zeros_like(x)).dtype


def _as_floats(x: Any) -> Any:
    return np.asarray(x).astype(_floating(x))


def _widened(x: Any, dtype: Any = None) -> Any:
    wide = np.promote_types(_floating(x) if dtype is None else dtype, np.float32)
    return np.asarray(x).astype(wide, copy=False)


def _count(x: Any, axis: Any) -> Any:
    if axis is None:
        return np.size(x)
    return math.prod([x.shape[a] for a in (axis if isinstance(axis, tuple) else (axis,))])


# ---- Elementwise ----


def rint(x: Any) -> Any:
    return np.round(_as_floats(x))


def fabs(x: Any) -> Any:
    return np.abs(_as_floats(x))


def deg2rad(x: Any) -> Any:
    return _as_floats(x) * (math.pi / 180)


def rad2deg(x: Any) -> Any:
    return _as_floats(x) * (180 / math.pi)


def reciprocal(x: Any) -> Any:
    return np.divide(1, x).astype(np.square(x).dtype)


def cbrt(x: Any) -> Any:
    wide = _widened(x)
    root = np.copysign(np.abs(wide) ** (1 / 3), wide)
    better = root - (root - wide / (root * root)) / 3
    return np.where(np.isfinite(better), better, root).astype(_floating(x))


def fmax(x1: Any, x2: Any) -> Any:
    return np.where(np.greater_equal(x1, x2) | np.isnan(x2), x1, x2)


def fmin(x1: Any, x2: Any) -> Any:
    return np.where(np.less_equal(x1, x2) | np.isnan(x2), x1, x2)


def fmod(x1: Any, x2: Any) -> Any:
    rest = np.remainder(x1, x2)
    if np.issubdtype(rest.dtype, np.integer):
        return np.where((rest != 0) & (np.less(x1, 0) != np.less(x2, 0)), rest - x2, rest)
    first, second = np.asarray(x1).astype(rest.dtype), np.asarray(x2).astype(rest.dtype)
    return np.copysign(np.abs(first) % np.abs(second), first)


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    result = np.copy(x) if min is None else np.maximum(x, min)
    return result if max is None else np.minimum(result, max)


def heaviside(x1: Any, x2: Any) -> Any:
    step = np.where(np.isnan(x1), x1, np.where(np.equal(x1, 0), x2, np.greater(x1, 0)))
    return step.astype(np.hypot(x1, x2).dtype)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return ((np.abs(a - b * 1.0) <= atol + rtol * np.abs(b)) & np.isfinite(b)) | np.equal(a, b)


def nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    if np.issubdtype(x.dtype, np.integer):
        return np.copy(x)
    most = float(tp.finfo(x.dtype).max)
    return np.where(np.isnan(x), nan, np.clip(x, -most, most))


def relu(x: Any) -> Any:
    return np.maximum(x, 0)


def sigmoid(x: Any) -> Any:
    return (1 / (1 + np.exp(-_widened(x)))).astype(_floating(x))


def silu(x: Any) -> Any:
    wide = _widened(x)
    return (wide * sigmoid(wide)).astype(_floating(x))


def gelu(x: Any, approximate: Any = False) -> Any:
    wide = _widened(x)
    if approximate in (True, "tanh"):
        chance = sigmoid(math.sqrt(8 / math.pi) * (wide + 0.044715 * wide**3))
    else:
        chance = 0.5 + 0.5 * tp.erf(wide * math.sqrt(0.5))
    return (wide * chance).astype(_floating(x))


# ---- Reductions ----


def mean(x: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    result = np.divide(np.zeros_like(x), 1).dtype if dtype is None else dtype
    total = np.sum(_widened(x, result), axis, keepdims=keepdims)
    return (total / _count(x, axis)).astype(result)


def var(x: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    result = mean(x, axis).dtype
    wide = _widened(x, result)
    total = np.sum(np.square(wide - mean(wide, axis, keepdims=True)), axis, keepdims=keepdims)
    return (total / max(_count(x, axis) - ddof, 0)).astype(result)


def std(x: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


def count_nonzero(x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.not_equal(x, 0), axis, keepdims=keepdims)


def norm(x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sqrt(np.sum(np.square(np.divide(x, 1)), axis, keepdims=keepdims))


def softmax(x: Any, axis: Any = -1) -> Any:
    wide = _widened(x)
    weights = np.exp(wide - np.max(wide, axis, keepdims=True))
    return (weights / np.sum(weights, axis, keepdims=True)).astype(_floating(x))


def log_softmax(x: Any, axis: Any = -1) -> Any:
    wide = _widened(x)
    shifted = wide - np.max(wide, axis, keepdims=True)
    return (shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))).astype(_floating(x))


def logsumexp(x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    wide = _widened(x)
    top = np.max(wide, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    total = np.log(np.sum(np.exp(wide - top), axis, keepdims=True)) + top
    return np.sum(total, axis, keepdims=keepdims).astype(_floating(x))


def rms_norm(x: Any, weight: Any = None, eps: Any = 1e-5) -> Any:
    wide = _widened(x, x.dtype)
    normal = wide / np.sqrt(mean(wide * wide, -1, keepdims=True) + eps)
    return (normal if weight is None else normal * weight).astype(x.dtype)


def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Any:
    wide = _widened(x, x.dtype)
    normal = rms_norm(wide - mean(wide, -1, keepdims=True), weight, eps)
    return (normal if bias is None else normal + bias).astype(x.dtype)


def ptp(x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(x, axis, keepdims=keepdims) - np.min(x, axis, keepdims=keepdims)


def cumulative_sum(x: Any, *, axis: Any = None, dtype: Any = None) -> Any:
    assert axis is not None or np.ndim(x) < 2, "cumulative_sum needs an axis"
    return np.cumsum(x, axis, dtype)


# ---- Products, parts and shapes ----


def _on_axis(x: Any, axis: Any, key: Any) -> Any:
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (key,)]


def expand_dims(x: Any, axis: Any = 0) -> Any:
    return np.asarray(x)[(slice(None),) * normalize_axis_index(axis, np.ndim(x) + 1) + (None,)]


def swapaxes(x: Any, axis1: Any, axis2: Any) -> Any:
    a, b = normalize_axis_index(axis1, x.ndim), normalize_axis_index(axis2, x.ndim)
    return np.transpose(x, [a + b - at if at in (a, b) else at for at in range(x.ndim)])


def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


def flip(x: Any, axis: Any = None) -> Any:
    if axis is None:
        return x[(slice(None, None, -1),) * x.ndim] if np.ndim(x) else x
    return _on_axis(x, axis, slice(None, None, -1))


def stack(arrays: Any, axis: Any = 0) -> Any:
    return np.concat([expand_dims(array, axis) for array in arrays], axis)


def as_array(members: Any, dtype: Any = None) -> Any:
    return np.asarray(members, dtype)


def diff(x: Any, *, axis: Any = -1) -> Any:
    later, earlier = _on_axis(x, axis, slice(1, None)), _on_axis(x, axis, slice(-1))
    return later != earlier if x.dtype == np.bool else later - earlier


def take(x: Any, indices: Any, axis: Any = None) -> Any:
    return np.copy(np.ravel(x)[indices] if axis is None else _on_axis(x, axis, indices))


def take_along_axis(x: Any, indices: Any, axis: Any = -1) -> Any:
    places = [np.arange(n)[(...,) + (None,) * (x.ndim - 1 - at)] for at, n in enumerate(x.shape)]
    axis = normalize_axis_index(axis, x.ndim)
    return x[(*places[:axis], indices, *places[axis + 1 :])]


def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    ones = np.arange(n)[:, None] + k == np.arange(n if m is None else m)
    return ones * 1.0 if dtype is None else ones.astype(dtype)


def tril(x: Any, k: Any = 0) -> Any:
    return np.where(np.arange(x.shape[-2])[:, None] + k >= np.arange(x.shape[-1]), x, False)


def triu(x: Any, k: Any = 0) -> Any:
    return np.where(np.arange(x.shape[-2])[:, None] + k <= np.arange(x.shape[-1]), x, False)


def outer(x1: Any, x2: Any) -> Any:
    return np.ravel(x1)[:, None] * np.ravel(x2)


def vecdot(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    products = np.multiply(x1, x2)
    return np.sum(products, axis, products.dtype)


def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    assert np.ndim(b) <= 2, "in a kernel, dot's second array has one or two axes"
    return a @ b


def roll(x: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(np.ravel(x), shift, 0).reshape(x.shape).copy()
    return _on_axis(x, axis, (np.arange(x.shape[axis]) - shift) % max(x.shape[axis], 1))


def ravel(x: Any) -> Any:
    return x if np.ndim(x) == 1 else np.reshape(x, -1)


def flatten(x: Any) -> Any:
    return np.copy(x).reshape(-1).copy()


def fill(x: Any, value: Any) -> None:
    x[...] = value


def fill_in_parts(x: Any, value: Any) -> None:
    for row in np.ndindex(x.shape[:-1]):
        for part in tp.tiles(x.shape[-1], 256):
            x[row][part] = value


# ---- Python's own, over an iterable ----


def python_sum(iterable: Any, start: Any = 0) -> Any:
    for member in iterable:
        start = start + member
    return start


def python_prod(iterable: Any, *, start: Any = 1) -> Any:
    for member in iterable:
        start = start * member
    return start


def python_contains(iterable: Any, wanted: Any) -> bool:
    for member in iterable:  # noqa: SIM110
        if member == wanted:
            return True
    return False


def python_any(iterable: Any) -> bool:
    for member in iterable:  # noqa: SIM110
        if member:
            return True
    return False


def python_all(iterable: Any) -> bool:
    for member in iterable:  # noqa: SIM110
        if not member:
            return False
    return True


def python_max(iterable: Any) -> Any:
    for at, member in enumerate(iterable):
        best = member if at == 0 else max(best, member)  # type: ignore[has-type]  # noqa: F821
    return best


def python_min(iterable: Any) -> Any:
    for at, member in enumerate(iterable):
        best = member if at == 0 else min(best, member)  # type: ignore[has-type]  # noqa: F821
    return best
