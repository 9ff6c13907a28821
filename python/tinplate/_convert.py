"""Host data to arrays, and back."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _device, _dtypes, _host
from ._arguments import is_array
from ._device import DeviceLike

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["array", "asanyarray", "asarray", "to_numpy"]

_NUMBERS = (bool, int, float, complex)


def to_numpy(x: Array, /) -> NDArray[Any]:
    """A copy of an array, on the host. It waits for the array's value."""
    if not is_array(x):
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
    """An array with the values of `obj`. Host data is always copied; `from_dlpack` shares it.

    With no device, a tinplate array stays where it is, and anything else goes to the default one.
    """
    code = _dtypes.to_code(dtype)
    if is_array(obj):
        x = _converted(obj, code, _device.device(device or obj.device))
        if x is obj and isinstance(obj, Number):  # a scalar, which cannot be written to
            x = _core.copy(obj)
        if copy is False and x is not obj:
            raise ValueError("this array must be copied to change its type or device")
        return _core.copy(x) if copy and x is obj else x
    if copy is False:
        raise ValueError("host data must be copied to a device")
    first = _first_item(obj)
    if is_array(first) and isinstance(obj, list | tuple):
        place = device or first.device
        return _core.stack([asarray(item, dtype, device=place) for item in obj], 0)
    host = np.asarray(obj, _dtypes.from_code(code) if code else None)
    if not code and host.dtype.kind in "fc" and type(first) in _NUMBERS:
        there = _device.device(device)
        default = there._default_float if host.dtype.kind == "f" else there._default_complex
        host = host.astype(default, copy=False)
    code = _dtypes.to_code(host.dtype)
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return asarray(host.T, device=device).T
    data = _host.bytes_of(np.asarray(host, _dtypes.from_code(code), order="C"))
    return _core.from_host(_device.handle_of(device), code, host.shape, data)


asarray.__module__ = "tinplate"  # pickles name it
asanyarray = asarray


def array(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = True,
    ndmin: int = 0,
) -> Array:
    """As `asarray`, but a copy by default, and with at least `ndmin` axes."""
    x = asarray(obj, dtype, device=device, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _converted(x: Array, code: int, device: _device.Device) -> Array:
    """The cast comes first if only the old device has the old type."""
    if code not in (0, x._code) and not device._dtype_mask >> x._code & 1:
        x = _core.astype(x, code)
    if device.id != x._device_id:
        x = _core.to_device(x, device._handle)
    return x if code in (0, x._code) else _core.astype(x, code)


def _first_item(obj: object) -> object:
    """What nested lists hold. Empty ones count as holding Python's floats."""
    while isinstance(obj, list | tuple):
        obj = obj[0] if obj else 0.0
    return obj


def beside(obj: object, partner: object = None) -> Array:
    """An array as it is, or host data on the device of `partner`, if that is an array."""
    if is_array(obj):
        return obj
    made = operand(obj, partner)
    if made is None:
        raise TypeError(f"expected a tinplate array, not {type(obj)}; make one with asarray")
    return made


def together(objects: Iterable[object], dtype: DTypeLike | None = None) -> list[Array]:
    """Arrays for them all, with host data on the device of the first that is one already."""
    objects = list(objects)
    partner = next(filter(is_array, objects), None)
    made = [beside(x, partner) for x in objects]
    return made if dtype is None else [x.astype(dtype, copy=False) for x in made]


def operand(obj: object, partner: object) -> Array | None:
    """An array for what meets `partner` in an operation, or None if it cannot be one."""
    device = partner.device if is_array(partner) else None
    if isinstance(obj, np.generic) and obj.dtype.kind in "biufc":
        return _core.full(_device.handle_of(device), _dtypes.to_code(obj.dtype), (), obj.item())
    if isinstance(obj, (np.ndarray, np.generic, list, tuple, range, *_NUMBERS)):
        return asarray(obj, device=device)
    return None


def key(obj: Any, x: Array) -> int | Array:
    """One item of an index, as an int or an array."""
    if is_array(obj):
        return obj
    if isinstance(obj, np.ndarray | np.bool | list | tuple | range):
        if is_array(_first_item(obj)):
            return asarray(obj, device=x.device)
        host = np.asarray(obj)
        if host.dtype.kind in "biu" or not host.size:
            return asarray(host, None if host.dtype.kind in "biu" else int, device=x.device)
    elif hasattr(obj, "__index__"):
        return operator.index(obj)
    raise IndexError(f"an index may hold integers, slices, arrays, ... and None, not {type(obj)}")
