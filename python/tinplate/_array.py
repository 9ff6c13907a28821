"""The array class."""

from __future__ import annotations

import operator
import pickle
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import (
    _adapter,
    _convert,
    _core,
    _creation,
    _cuda_interface,
    _device,
    _dispatch,
    _dtypes,
    _editing,
    _elementwise,
    _exchange,
    _joining,
    _layout,
    _products,
    _reductions,
    _searching,
    _ufuncs,
    _views,
    _xarray,
)
from ._arguments import ArrayLike, Axes, Casting, Shape, as_tuple, check_cast, delivered
from ._convert import to_numpy
from ._device import Device, DeviceLike
from ._flags import Flags

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _spread(args: tuple[Any, ...]) -> tuple[int, ...]:
    """The sizes of f(2, 3), or of f((2, 3))."""
    return as_tuple(args[0]) if len(args) == 1 else args


# It applies the strides that it is given to `asarray` of its argument, and offers no hook.
_AS_STRIDED = np.lib.stride_tricks.as_strided.__code__


class Array(_core.ArrayBase):
    """An array on a device, with NumPy's views, broadcasting and types.

    Work on it is recorded, and runs as fused kernels when a value is needed.
    """

    __slots__ = ("__weakref__",)
    __module__ = "tinplate"

    def __new__(
        cls,
        shape: Shape,
        dtype: DTypeLike | None = None,
        buffer: None = None,
        offset: int = 0,
        strides: None = None,
        order: str | None = None,
    ) -> Array:
        """As `empty`. NumPy's programs call it as `ndarray(shape, dtype)`."""
        if cls is not Array:
            raise TypeError(f"only tinplate.Array itself can be made by a call, not {cls}")
        if buffer is not None or offset or strides is not None:
            raise TypeError("an Array takes no buffer, offset or strides; use tinplate.from_dlpack")
        return _creation.empty(shape, dtype, order or "C")

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return _dtypes.from_code(self._code)

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return _device._named(self._device_id)

    @property
    def itemsize(self) -> int:
        """The bytes in an element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that its elements would take in a copy."""
        return self.size * self.itemsize

    @property
    def flags(self) -> Flags:
        """Facts about its memory."""
        return Flags(self)

    # Views and copies

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order."""
        return _core.matrix_transpose(self) if self.ndim == 2 else _views.transpose(self)

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return _core.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return _core.real(self)

    @real.setter
    def real(self, value: ArrayLike) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts. A real array's are zeros, which cannot be written to."""
        return _core.imag(self)

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        if self.dtype.kind != "c":
            raise TypeError("an array of reals has no imaginary parts to set")
        self.imag[...] = value

    def transpose(self, *axes: Axes) -> Array:
        """A view with the axes in the order given, or by default in reverse."""
        return _views.transpose(self, _spread(axes) if axes and axes[0] is not None else None)

    def reshape(self, *shape: Shape, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements in another shape: a view if the strides allow, or else a copy."""
        if order == "C" and copy is None:  # the usual call, whose time would be mostly Python's
            return _core.reshape(self, _spread(shape))
        return _views.reshape(self, _spread(shape), order, copy=copy)

    def flatten(self, order: str = "C") -> Array:
        """A copy with one axis."""
        return _core.copy(_views.ravel(self, order))

    @property
    def flat(self) -> _editing.flatiter:
        """The elements in row-major order, to read, write or go through."""
        return _editing.flatiter(self)

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        self.flat[:] = values

    def setflags(self, write: bool | None = None, align: None = None, uic: None = None) -> None:
        """Allows or forbids writes through this array."""
        if write is not None:
            self.flags.writeable = bool(write)

    def resize(self, *shape: Shape, refcheck: bool = True) -> None:
        """Changes the shape in place. Zeros follow the elements, if it grows."""
        sizes = _spread(shape) if shape and shape[0] is not None else self.shape
        order = "F" if self.flags.fnc else "C"
        if not self.flags.forc:
            raise ValueError("resize needs an array that is row-major or column-major")
        is_alone = sys.getrefcount(self) <= 3  # the caller's name, `self` and that argument
        result = _creation.zeros_like(self, shape=sizes, order=order)
        if result.size == self.size:
            result = self.reshape(sizes, order=order)
        elif self.base is not None or (refcheck and not is_alone):
            raise ValueError("an array that shares its memory cannot be resized; use `resize`")
        else:
            kept = min(self.size, result.size)
            result.ravel(order)[:kept] = self.ravel(order)[:kept]
        _core.rebind(self, result, self._is_writable, is_alone)

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Casting = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """A copy as another type; without `copy`, itself if it has that type and order already."""
        try:
            code = _dtypes.to_code(self.device._default_float if dtype is None else dtype)
        except _dtypes.HostOnly:  # text, dates and objects are NumPy's to hold
            return cast("Array", to_numpy(self).astype(dtype, casting=casting))
        if casting != "unsafe":
            check_cast(self.dtype, _dtypes.from_code(code), casting, "the dtype")
        if code == self._code and not copy:
            return _layout.in_order(self, order)
        result = _core.astype(_convert.without_imaginary(self, code), code)
        return _layout.modelled_on(self, result, order)

    def copy(self, order: str = "C") -> Array:
        """A copy, which is row-major unless `order` says otherwise."""
        return _core.copy(self) if order == "C" else _views.copy(self, order)

    def conj(self) -> Array:
        """The complex conjugates. A real array is its own."""
        return _core.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def view(self, dtype: DTypeLike | None = None, type: type | None = None) -> Array:
        """The same bytes, as another type. If that is NumPy's to hold, it is a read-only copy."""
        if type not in (None, Array):
            return cast("Array", _adapter.call_numpy(lambda x: x.view(type=type), self.view(dtype)))
        try:
            code = 0 if dtype is Array else _dtypes.to_code(dtype)
        except _dtypes.HostOnly:
            return cast("Array", _adapter.call_numpy(lambda x: x.view(dtype), self))
        return (
            self[...] if code in (0, self._code) else _views.view_as(self, _dtypes.from_code(code))
        )

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Array:
        """The array on another device, or itself if it is there already."""
        if stream is not None:
            raise ValueError("a move keeps in order by itself, and takes no stream")
        return _convert.asarray(self, device=_device.device(device))

    def fill(self, value: ArrayLike) -> None:
        """Sets every element to one number."""
        if np.ndim(value):
            raise ValueError("fill takes one number, not a sequence")
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sorts along an axis, in place."""
        self[...] = _searching.sort(self, operator.index(axis), kind, stable=stable)

    def partition(self, kth: Shape, axis: int = -1, kind: str = "introselect") -> None:
        """Partitions along an axis, in place."""
        self[...] = _searching.partition(self, kth, operator.index(axis), kind)

    def compress(
        self, condition: ArrayLike, axis: int | None = None, out: Array | None = None
    ) -> Array:
        """The positions of an axis at which a vector is true."""
        return _searching.compress(condition, self, axis, out)

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __reversed__(self) -> Iterator[Array]:
        return (self[i] for i in reversed(range(len(self))))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool((self == value).any())

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return _ufuncs.floor_divide(other, self), _ufuncs.remainder(other, self)

    def __copy__(self) -> Array:
        return _views.copy(self)

    def __deepcopy__(self, memo: object) -> Array:
        return _views.copy(self)

    # Functions that are methods too

    diagonal = _views.diagonal
    ravel = _views.ravel
    squeeze = _views.squeeze
    swapaxes = _views.swapaxes
    clip = _elementwise.clip
    round = _elementwise.round
    all = _reductions.all
    any = _reductions.any
    argmax = _reductions.argmax
    argmin = _reductions.argmin
    cumprod = _reductions.cumprod
    cumsum = _reductions.cumsum
    max = _reductions.max
    mean = _reductions.mean
    min = _reductions.min
    prod = _reductions.prod
    std = _reductions.std
    sum = _reductions.sum
    var = _reductions.var
    argpartition = _searching.argpartition
    argsort = _searching.argsort
    choose = _editing.choose
    put = _editing.put
    nonzero = _searching.nonzero
    searchsorted = _searching.searchsorted
    take = _searching.take
    repeat = _joining.repeat
    dot = _products.dot
    trace = _products.trace
    __round__ = _elementwise.round

    # Values on the host

    def item(self, *index: int) -> Any:
        """One element as a Python number: the only one, or that at an index."""
        if len(index) not in (0, 1, self.ndim):
            raise ValueError(f"item takes one index or {self.ndim}, not {len(index)}")
        if index:
            return (self if len(index) > 1 else self.reshape(-1))[index].item()
        return _core.item(self)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return to_numpy(self).tolist()

    def tobytes(self, order: str = "C") -> bytes:
        """The elements' bytes, by default in row-major order."""
        return to_numpy(self.T if _layout.by_columns(order, self) else self).tobytes()

    def byteswap(self, inplace: bool = False) -> Array:
        """With each number's bytes in reverse."""
        return delivered(_core.byteswap(self), self if inplace else None)

    def __bytes__(self) -> bytes:
        return self.tobytes()

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Writes the elements' bytes to a file; or with `sep`, their text."""
        to_numpy(self).tofile(fid, sep, format)

    @property
    def data(self) -> memoryview:
        """The memory of a copy on the host. It is read-only, so that no write is lost."""
        return to_numpy(self).data.toreadonly()

    def dumps(self) -> bytes:
        """Its pickle."""
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Writes its pickle to a path or an open file."""
        with nullcontext(file) if hasattr(file, "write") else open(file, "wb") as opened:
            pickle.dump(self, opened)

    def __complex__(self) -> complex:
        return complex(self.item())

    def _without_gradient(self) -> Array:
        """Values that may go to the host while a function is being differentiated."""
        return _core.stop_gradient(self) if _core.has_gradient(self) else self

    def _text(self, separator: str, prefix: str) -> str:
        """As NumPy prints it. Of a large array, only the edges that are shown are fetched."""
        options, shown = np.get_printoptions(), self._without_gradient()
        edge, is_cut = options["edgeitems"], self.size > options["threshold"]
        for axis, size in enumerate(self.shape):
            if is_cut and size > 2 * edge:
                shown = shown.take([*range(edge + 1), *range(size - edge, size)], axis)
        threshold = 0 if is_cut else None
        return np.array2string(
            to_numpy(shown), separator=separator, prefix=prefix, threshold=threshold
        )

    def __repr__(self) -> str:
        hides_shape = self.size > np.get_printoptions()["threshold"] or (
            not self.size and self.ndim > 1
        )
        shape = f"shape={self.shape}, " if hides_shape else ""
        values = self._text(", ", "Array(")
        return f"Array({values}, {shape}dtype={self.dtype}, device='{self._device_id}')"

    def __str__(self) -> str:
        return self._text(" ", "") if self.ndim else str(to_numpy(self._without_gradient()))

    def __format__(self, spec: str) -> str:
        return format(to_numpy(self._without_gradient()), spec) if spec else str(self)

    # Protocols

    __array_priority__ = 10.0  # above NumPy's arrays, and below those that wrap others, as Dask's
    __array_function__ = _xarray.Watched(_dispatch.array_function)
    __cuda_array_interface__ = property(_cuda_interface.exported)
    __dlpack__ = _exchange.to_dlpack
    __dlpack_device__ = _exchange.dlpack_device

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tinplate array reaches NumPy as a copy, or by numpy.from_dlpack")
        host = np.asarray(to_numpy(self), dtype)
        if sys._getframe().f_back.f_code is _AS_STRIDED:  # type: ignore[union-attr]
            if not self._is_row_major:
                raise TypeError("NumPy's as_strided would misread a copy; use tinplate's own")
            host.flags.writeable = False
        return host

    @_xarray.Watched
    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(f"the standard's versions are {API_VERSIONS}, not {api_version!r}")
        return sys.modules["tinplate"]

    def __dask_tokenize__(self) -> object:
        from . import _dask

        return _dask.token(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """An array on the default device opens on the default device, and any other on its own."""
        device = None if self.device == _device.device() else self._device_id
        host = to_numpy(self.T).T if self.flags.f_contiguous else to_numpy(self)
        return partial(sys.modules["tinplate"].asarray, device=device), (host,)
