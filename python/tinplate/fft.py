"""Discrete Fourier transforms: the Array API standard's functions, and NumPy's of two axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _device, _dtypes
from ._adapter import adapt
from ._arguments import ArrayLike, Axes, as_axes, as_tuple, axis_from_zero, delivered
from ._convert import beside
from ._device import DeviceLike

if TYPE_CHECKING:
    from ._array import Array

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Sizes: TypeAlias = Sequence[int] | None
_Transform: TypeAlias = Callable[[ArrayLike, Sequence[int], Sequence[int], int], "Array"]
_Out: TypeAlias = "Array | None"
_NORMS = ("backward", "ortho", "forward")  # in the order of tp_fft_norm


def _over(
    transform: _Transform, x: ArrayLike, s: _Sizes, axes: _Sizes, norm: _Norm, out: _Out
) -> Array:
    if norm is not None and norm not in _NORMS:
        raise ValueError(f"norm must be one of {_NORMS}, not {norm!r}")
    x = beside(x)
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else as_tuple(axes)
    lengths = (-1,) * len(axes) if s is None else as_tuple(s)
    if len(lengths) != len(axes):
        raise ValueError(f"the lengths {lengths} and the axes {axes} do not pair up")
    if s is not None:  # -1 is the input's length, even where the default is not
        pairs = zip(lengths, axes, strict=True)
        lengths = tuple(x.shape[axis_from_zero(at, x.ndim)] if n == -1 else n for n, at in pairs)
    if not axes and transform in (_core.fft, _core.ifft):
        return x
    result = transform(x, axes, lengths, _NORMS.index(norm or "backward"))
    if x.dtype == np.float16 and result.dtype.kind == "f" and len(axes) == 1 and out is None:
        return result.astype(np.float16)  # no step has made it complex
    if out is not None and np.shape(out) != result.shape:
        raise ValueError(f"`out` must have the shape {result.shape}, not {np.shape(out)}")
    return delivered(result, out)


def _along(
    transform: _Transform, x: ArrayLike, n: int | None, axis: int, norm: _Norm, out: _Out
) -> Array:
    if n is not None and n < 1:
        raise ValueError(f"the length must be at least 1, not {n}")
    return _over(transform, x, None if n is None else (n,), (axis,), norm, out)


def fft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The transform along an axis, which is cut or padded with zeros to length n."""
    return _along(_core.fft, x, n, axis, norm, out)


def ifft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The inverse of `fft`."""
    return _along(_core.ifft, x, n, axis, norm, out)


def rfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The first n // 2 + 1 values of the transform of n reals."""
    return _along(_core.rfft, x, n, axis, norm, out)


def irfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The n reals whose `rfft` is x. By default, n is even."""
    return _along(_core.irfft, x, n, axis, norm, out)


def hfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The real transform of the Hermitian signal of length n whose first half is x."""
    return _along(_core.hfft, x, n, axis, norm, out)


def ihfft(
    x: ArrayLike,
    /,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The inverse of `hfft`."""
    return _along(_core.ihfft, x, n, axis, norm, out)


def fftn(
    x: ArrayLike,
    /,
    s: _Sizes = None,
    axes: _Sizes = None,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """`fft` along several axes, of lengths s. By default they are the last len(s), or all."""
    return _over(_core.fft, x, s, axes, norm, out)


def ifftn(
    x: ArrayLike,
    /,
    s: _Sizes = None,
    axes: _Sizes = None,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The inverse of `fftn`."""
    return _over(_core.ifft, x, s, axes, norm, out)


def rfftn(
    x: ArrayLike,
    /,
    s: _Sizes = None,
    axes: _Sizes = None,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return _over(_core.rfft, x, s, axes, norm, out)


def irfftn(
    x: ArrayLike,
    /,
    s: _Sizes = None,
    axes: _Sizes = None,
    norm: _Norm = "backward",
    out: _Out = None,
) -> Array:
    """The inverse of `rfftn`."""
    return _over(_core.irfft, x, s, axes, norm, out)


def fft2(
    x: ArrayLike, /, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: _Norm = None, out: _Out = None
) -> Array:
    """`fftn` of the last two axes."""
    return fftn(x, s, axes, norm, out)


def ifft2(
    x: ArrayLike, /, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: _Norm = None, out: _Out = None
) -> Array:
    """`ifftn` of the last two axes."""
    return ifftn(x, s, axes, norm, out)


def rfft2(
    x: ArrayLike, /, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: _Norm = None, out: _Out = None
) -> Array:
    """`rfftn` of the last two axes."""
    return rfftn(x, s, axes, norm, out)


def irfft2(
    x: ArrayLike, /, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: _Norm = None, out: _Out = None
) -> Array:
    """`irfftn` of the last two axes."""
    return irfftn(x, s, axes, norm, out)


def fftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """The frequency of each value of `fft`, for n samples that lie d apart."""
    return _core.fftfreq(_device.handle_of(device), _dtypes.to_code(dtype), n, d)


def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """The frequency of each value of `rfft`, for n samples that lie d apart."""
    return _core.rfftfreq(_device.handle_of(device), _dtypes.to_code(dtype), n, d)


def fftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """Moves frequency 0 to the middle of some axes, or of all."""
    return _core.fftshift(x, as_axes(axes))


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """The inverse of `fftshift`."""
    return _core.ifftshift(x, as_axes(axes))


def __dir__() -> list[str]:
    return __all__


adapt(globals(), np.fft)
