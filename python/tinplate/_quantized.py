"""Weights that are kept as small integers, for `tinplate.nn`."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _dtypes
from ._arguments import ArrayLike
from ._array import Array
from ._convert import asarray, beside
from ._device import Device, DeviceLike

_PARTS = "codes", "scales", "offsets"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Quantized:
    """Weights, each of which is `offset + code * scale`. `quantize` makes them.

    `@` takes them on either side, and an index picks rows. Each `group` neighbours in a row have
    one of `scales` and of `offsets`. `codes` has a row of bytes for each row of `columns` weights,
    padded to whole groups. If a byte has two codes, the first is in its low bits.
    """

    __module__ = "tinplate.nn"
    __array_ufunc__ = None  # so that NumPy's `@` leaves the work to ours

    codes: Array
    scales: Array
    offsets: Array
    columns: int
    group: int = 64
    bits: int = 4
    is_transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the weights."""
        *rows, _ = self.codes.shape
        if self.is_transposed:
            return *rows[:-1], self.columns, rows[-1]
        return *rows, self.columns

    @property
    def ndim(self) -> int:
        """How many axes the weights have."""
        return self.codes.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the weights, the scales and the offsets."""
        return self.scales.dtype

    @property
    def device(self) -> Device:
        """Where they are."""
        return self.codes.device

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return self.codes.nbytes + self.scales.nbytes + self.offsets.nbytes

    @property
    def mT(self) -> Quantized:
        """With the last two axes swapped. Nothing is copied."""
        if self.ndim < 2:
            raise ValueError(f"weights of shape {self.shape} have no two axes to swap")
        flipped = not self.is_transposed
        return Quantized(*self._fields(), flipped)

    @property
    def T(self) -> Quantized:
        """The transpose of a matrix. Nothing is copied."""
        if self.ndim > 2:
            raise ValueError(f"T is for one matrix; for weights of shape {self.shape}, use mT")
        return self.mT if self.ndim == 2 else self

    def to_device(self, device: DeviceLike, /) -> Quantized:
        """The same weights on another device."""
        return self._with_parts([asarray(part, device=device) for part in self._parts()])

    def to_dict(self, name: str) -> dict[str, Array]:
        """Four arrays, whose keys start with `name`, for `save_safetensors`."""
        format = [self.columns, self.group, self.bits, int(self.is_transposed)]
        arrays = *self._parts(), asarray(format, device="cpu")
        return {f"{name}.{key}": x for key, x in zip((*_PARTS, "format"), arrays, strict=True)}

    @staticmethod
    def from_dict(arrays: Mapping[str, Array], name: str) -> Quantized:
        """The weights that `to_dict` gave these arrays for. They may be among others."""
        format = arrays[f"{name}.format"]
        if format.shape != (4,) or format.dtype.kind != "i":
            raise ValueError(f"{name}.format must be four integers, as `to_dict` makes it")
        columns, group, bits, is_transposed = format.tolist()
        codes, scales, offsets = (arrays[f"{name}.{part}"] for part in _PARTS)
        return Quantized(codes, scales, offsets, columns, group, bits, bool(is_transposed))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Quantized:
        key = key if isinstance(key, tuple) else (key,)
        if key and key[-1] is Ellipsis:
            key = key[:-1]
        if self.is_transposed or any(index is Ellipsis for index in key):
            raise IndexError("quantised weights are indexed by whole rows, before any transpose")
        try:
            return self._with_parts([part[(*key, slice(None))] for part in self._parts()])
        except IndexError as error:
            raise IndexError(f"quantised weights are indexed by whole rows: {error}") from None

    def __rmatmul__(self, x: ArrayLike) -> Array:
        if self.is_transposed:
            return _core.quantized_matmul(x, *self._fields())
        return beside(x, self.codes) @ dequantize(self)

    def __matmul__(self, x: ArrayLike) -> Array:
        x = beside(x, self.codes)
        if self.is_transposed or self.ndim < 2:
            return dequantize(self) @ x
        return (x.mT @ self.mT).mT if x.ndim > 1 else x @ self.mT

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("quantised weights are no array; use `@` or nn.dequantize")

    def __repr__(self) -> str:
        format = f"dtype={self.dtype}, bits={self.bits}, group={self.group}"
        return f"Quantized(shape={self.shape}, {format}, device={self.device.id!r})"

    def _parts(self) -> tuple[Array, Array, Array]:
        return self.codes, self.scales, self.offsets

    def _fields(self) -> tuple[Array, Array, Array, int, int, int]:
        return self.codes, self.scales, self.offsets, self.columns, self.group, self.bits

    def _with_parts(self, parts: list[Array]) -> Quantized:
        codes, scales, offsets = parts
        return Quantized(codes, scales, offsets, *self._fields()[3:], self.is_transposed)


def quantize(w: ArrayLike, bits: int = 4, group: int = 64) -> Quantized:
    """Weights of 4 or 8 bits each, for `x @ q.T`. A group is so many neighbours on the last axis.

    Each weight is rounded to the nearest of `2**bits` values, which are evenly spaced from the
    least in its group to the greatest. A group that has an infinity or a NaN gives NaNs.
    """
    w, bits, group = beside(w), operator.index(bits), operator.index(group)
    if not bits or not group:  # which the library would take for the defaults
        raise ValueError(f"quantize: neither bits nor group can be 0, but they are {bits}, {group}")
    codes, scales, offsets = _core.quantize_to_parts(w, bits, group)
    return Quantized(codes, scales, offsets, w.shape[-1], group, bits)


def dequantize(q: Quantized, dtype: DTypeLike | None = None) -> Array:
    """The weights as an array, of their own type unless another float is given."""
    if not isinstance(q, Quantized):
        raise TypeError(f"dequantize takes what quantize gives, not {type(q).__name__}")
    weights = _core.dequantize(*q._fields(), _dtypes.to_code(dtype))
    return weights.mT if q.is_transposed else weights
