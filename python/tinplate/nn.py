"""The functions that neural networks are made of. Each has a gradient, and runs on every device.

Floats keep their type, and 16-bit floats are computed and added up in float32. An image is
`[n, *space, c]`, with one to three axes of space. A size, a stride, a padding or a dilation is one
number, or one for each of those axes.
"""

from __future__ import annotations

from typing import Literal

from . import _core
from ._arguments import ArrayLike, Axes, Shape, as_axes, as_tuple, check_choice
from ._array import Array
from ._convert import beside
from ._quantized import Quantized, dequantize, quantize

__all__ = [
    "Quantized", "attention", "avg_pool", "conv", "cross_entropy", "dequantize", "gelu",
    "layer_norm", "log_softmax", "max_pool", "quantize", "relu", "rms_norm", "rope", "sigmoid",
    "silu", "softmax", "top_k",
]  # fmt: skip

_REDUCTIONS = ("mean", "sum", "none")  # in the order of tp_loss_reduction


def _each_axis(x: Array, name: str, given: Shape, least: int = 1) -> tuple[int, ...]:
    """The library would take a 0 for the default."""
    if isinstance(given, str):
        raise TypeError(f"the {name} must be a number, or one for each axis, not {given!r}")
    sizes, count = as_tuple(given), x.ndim - 2
    if len(sizes) not in (1, count) and 1 <= count <= 3:
        raise ValueError(f"the {name} {sizes} does not suit an image of shape {x.shape}")
    if min(sizes, default=least) < least:
        raise ValueError(f"the {name} must be at least {least}, not {given}")
    return sizes * count if len(sizes) == 1 else sizes


def conv(
    x: ArrayLike,
    taps: ArrayLike,
    stride: Shape = 1,
    padding: Shape = 0,
    dilation: Shape = 1,
    groups: int = 1,
) -> Array:
    """Slides `taps`, of shape `[*size, c / groups, out]`, over an image. They are not flipped."""
    x = beside(x, taps)
    if groups < 1:
        raise ValueError(f"groups must be at least 1, not {groups}")
    strides, dilations = _each_axis(x, "stride", stride), _each_axis(x, "dilation", dilation)
    return _core.conv(x, taps, strides, _each_axis(x, "padding", padding, 0), dilations, groups)


def _windows(x: Array, size: Shape, stride: Shape | None, padding: Shape) -> list[tuple[int, ...]]:
    sizes = _each_axis(x, "size", size)
    strides = sizes if stride is None else _each_axis(x, "stride", stride)
    return [sizes, strides, _each_axis(x, "padding", padding, 0)]


def max_pool(x: ArrayLike, size: Shape, stride: Shape | None = None, padding: Shape = 0) -> Array:
    """The greatest in each window of an image. The stride is the size, unless it is given."""
    x = beside(x)
    return _core.max_pool(x, *_windows(x, size, stride, padding))


def avg_pool(x: ArrayLike, size: Shape, stride: Shape | None = None, padding: Shape = 0) -> Array:
    """The mean of each window of an image, in which padding counts as zeros."""
    x = beside(x)
    return _core.avg_pool(x, *_windows(x, size, stride, padding))


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    causal: bool = False,
    mask: ArrayLike | None = None,
    scale: float | None = None,
    length: ArrayLike | None = None,
) -> Array:
    """`softmax(scale * q @ k.mT) @ v`, for `[..., heads, tokens, d]`, with no array of scores.

    If `k` and `v` have fewer heads, each serves a run of `q`'s. `scale` is `d**-0.5` by default.
    `length`, integers that broadcast to `[...]`, counts the keys in use. If `causal`, the last
    query sees the last of those, and each earlier one a key less. `mask` broadcasts to
    `[..., heads, queries, keys]`: bools say which are seen, and floats are added to the scores.
    A query that sees no key gives zeros.
    """
    if scale == 0:  # which the library would take for the default
        q, scale = beside(q, k) * 0, 1
    return _core.attention(q, k, v, causal, mask, scale or 0, length)


def rope(
    x: ArrayLike,
    positions: ArrayLike | None = None,
    base: float = 10000.0,
    interleaved: bool = False,
) -> Array:
    """Rotary positions, for `[..., tokens, d]`. Pair i turns by `position / base**(2 * i / d)`.

    `positions` is the first token's, as a number or at rank 0, or else an array of each token's.
    A pair is elements i and i + d / 2, or if `interleaved`, two neighbours.
    """
    if base <= 0:
        raise ValueError(f"the base must be positive, not {base}")
    return _core.rope(x, positions, base, interleaved)


def top_k(x: ArrayLike, k: int, axis: int = -1) -> tuple[Array, Array]:
    """The k greatest along an axis, in descending order, and their positions."""
    values, indices = _core.top_k(x, k, axis)
    return values, indices


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """`(x - mean) / sqrt(var + eps) * weight + bias` along the last axis, in x's type."""
    return _core.layer_norm(x, weight, bias, eps)


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-5) -> Array:
    """`x / sqrt(mean(x**2) + eps) * weight` along the last axis, in x's type."""
    return _core.rms_norm(x, weight, None, eps)


def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`exp(x)` over its sum along an axis."""
    return _core.softmax(x, as_axes(axis))


def log_softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`log(softmax(x))`, which stays finite where that is 0."""
    return _core.log_softmax(x, as_axes(axis))


def cross_entropy(
    logits: ArrayLike, labels: ArrayLike, reduction: Literal["mean", "sum", "none"] = "mean"
) -> Array:
    """`-log_softmax(logits)` at each row's label, as at least float32. The last axis is the class.

    Labels are integers, of which a negative one leaves its row out. Or they are floats in the shape
    of the logits, which give each class's chance.
    """
    check_choice("reduction", reduction, _REDUCTIONS)
    return _core.cross_entropy(logits, labels, _REDUCTIONS.index(reduction))


def relu(x: ArrayLike) -> Array:
    """`maximum(x, 0)`, whose slope at 0 is 0."""
    return _core.relu(x)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _core.sigmoid(x)


def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _core.silu(x)


def gelu(x: ArrayLike, approximate: bool | Literal["none", "tanh"] = False) -> Array:
    """x times the chance that a standard normal value is below it, or that chance's fit by tanh."""
    check_choice("approximate", approximate, (False, True, "none", "tanh"))
    return _core.gelu_tanh(x) if approximate in (True, "tanh") else _core.gelu(x)


def __dir__() -> list[str]:
    return __all__
