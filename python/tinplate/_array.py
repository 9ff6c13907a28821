"""The array class, and its way to and from the host."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _device, _dtypes, _host
from ._device import Device, DeviceLike

Axes = int | Sequence[int] | None
Shape = int | Sequence[int]


def as_tuple(sizes: Shape) -> tuple[int, ...]:
    return tuple(sizes) if np.iterable(sizes) else (operator.index(sizes),)


def _axes(axis: Axes) -> tuple[int, ...] | None:
    return None if axis is None else as_tuple(axis)


def _spread(args: tuple[Any, ...]) -> tuple[int, ...]:
    """The sizes of f(2, 3), or of f((2, 3))."""
    return as_tuple(args[0]) if len(args) == 1 else args


class Array(_core.ArrayBase):
    """An array on a device, with NumPy's views, broadcasting and types.

    Work on it is recorded, and runs as fused kernels when a value is needed.
    """

    __slots__ = ()
    __module__ = "tinplate"
    __array_ufunc__ = None  # so that NumPy's operators defer to ours

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtypes.from_code(self._code)

    @property
    def device(self) -> Device:
        return _device.device(self._device_id)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    # Views and copies

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return _core.matrix_transpose(self)

    def transpose(self, *axes: Axes) -> Array:
        given = axes and axes[0] is not None
        return _core.permute_dims(self, _spread(axes) if given else range(self.ndim)[::-1])

    def reshape(self, *shape: Shape) -> Array:
        return _core.reshape(self, _spread(shape))

    def ravel(self) -> Array:
        return _core.ascontiguousarray(self).reshape(-1)

    def copy(self) -> Array:
        return _core.copy(self)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        code = _dtypes.to_code(dtype)
        return self if code == self._code and not copy else _core.astype(self, code)

    def to_device(self, device: DeviceLike, /) -> Array:
        """The array on another device, or itself if it is there already."""
        there = _device.device(device)
        return self if there.id == self._device_id else _core.move(self, there._handle)

    def __getitem__(self, key: object) -> Array:
        keys = key if isinstance(key, tuple) else (key,)
        used = sum(k is not None and k is not Ellipsis for k in keys)
        if used > self.ndim:
            raise IndexError(f"too many indices: {used} for an array of shape {self.shape}")
        if sum(k is Ellipsis for k in keys) > 1:
            raise IndexError("an index can have only one ellipsis")
        view, axis = self, 0
        for k in keys:
            if k is Ellipsis:
                axis += self.ndim - used
            elif k is None:
                view, axis = _core.expand_dims(view, axis), axis + 1
            elif isinstance(k, slice):
                view, axis = _sliced(view, axis, k), axis + 1
            elif isinstance(k, int | np.integer) and not isinstance(k, bool):
                view = _core.pick(view, axis, k)
            else:
                raise IndexError(f"an index may hold integers, slices, ... and None, not {type(k)}")
        return view

    def __setitem__(self, key: object, value: object) -> None:
        _core.assign(self[key], value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    # Reductions

    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return _core.reduce_sum(self, _axes(axis), keepdims, _dtypes.to_code(dtype))

    def prod(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return _core.reduce_prod(self, _axes(axis), keepdims, _dtypes.to_code(dtype))

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return _core.reduce_mean(self, _axes(axis), keepdims, _dtypes.to_code(dtype))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return _core.reduce_max(self, _axes(axis), keepdims, 0)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return _core.reduce_min(self, _axes(axis), keepdims, 0)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return _core.reduce_any(self, _axes(axis), keepdims, 0)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return _core.reduce_all(self, _axes(axis), keepdims, 0)

    def argmax(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return _core.reduce_argmax(self, _axes(axis), keepdims, 0)

    def argmin(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return _core.reduce_argmin(self, _axes(axis), keepdims, 0)

    # Values on the host

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError(f"only an array of one element is a number, not one of {self.shape}")
        return to_numpy(self).item()

    def tolist(self) -> Any:
        return to_numpy(self).tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only an integer array of rank 0 can be an index")
        return int(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tinplate array reaches NumPy only as a copy")
        return np.asarray(to_numpy(self), dtype)

    def __repr__(self) -> str:
        values = np.array2string(to_numpy(self), separator=", ", prefix="Array(")
        return f"Array({values}, dtype={self.dtype}, device='{self._device_id}')"

    def __str__(self) -> str:
        return str(to_numpy(self))

    def __format__(self, spec: str) -> str:
        return format(to_numpy(self), spec)


def _sliced(x: Array, axis: int, key: slice) -> Array:
    size = x.shape[axis]
    start, stop, step = key.indices(size)
    if (start, stop, step) == (0, size, 1):
        return x
    # Here -1 means before the first element, but to the library it would mean the last.
    start, stop = (-size - 1 if end < 0 else end for end in (start, stop))
    return _core.slice(x, axis, start, stop, max(-size - 1, min(step, size + 1)))


def to_numpy(x: Array, /) -> NDArray[Any]:
    """A copy of an array, on the host. It waits for the array's value."""
    if not isinstance(x, Array):
        raise TypeError(f"expected a tinplate array, not {type(x)}")
    result = _host.empty(x.shape, x.dtype)
    _core.to_host(x, _host.bytes_of(result))
    return result


def asarray(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
) -> Array:
    """An array with the values of `obj`. Host data is always copied.

    With no device, a tinplate array stays where it is, and anything else goes to the default one.
    """
    code = _dtypes.to_code(dtype)
    if isinstance(obj, Array):
        x = obj if device is None else obj.to_device(device)
        if code not in (0, x._code) or (copy and x is obj):
            x = _core.astype(x, code or x._code)
        if copy is False and x is not obj:
            raise ValueError("this array must be copied to change its type or device")
        return x
    if copy is False:
        raise ValueError("host data must be copied to a device")
    host = np.asarray(obj, _dtypes.from_code(code) if code else None)
    if not code and host.dtype == np.float64 and not _has_dtype(obj):
        host = host.astype(_device.device(device)._default_float, copy=False)
    code = _dtypes.to_code(host.dtype)
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return asarray(host.T, device=device).T
    data = _host.bytes_of(np.asarray(host, _dtypes.from_code(code), order="C"))
    return _core.from_host(_device.handle_of(device), code, host.shape, data)


def _has_dtype(obj: object) -> bool:
    """Whether data states its own type, as Python's numbers do not."""
    if isinstance(obj, list | tuple):
        return bool(obj) and _has_dtype(obj[0])
    return type(obj) not in (bool, int, float)


def _operand(obj: object, partner: object) -> Array | None:
    """An array for what meets `partner` in an operation, or None if it cannot be one."""
    device = partner.device if isinstance(partner, Array) else None
    if isinstance(obj, np.generic) and obj.dtype.kind in "biuf":
        return _core.full(_device.handle_of(device), _dtypes.to_code(obj.dtype), (), obj.item())
    if isinstance(obj, np.ndarray | np.generic | list | tuple):
        return asarray(obj, device=device)
    return None


_core.set_array_class(Array, _operand)
