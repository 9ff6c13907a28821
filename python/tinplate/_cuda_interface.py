"""Version 3 of the CUDA Array Interface, by which Numba, CuPy and others share a GPU's memory."""

from __future__ import annotations

from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _device, _dtypes
from ._exchange import from_dlpack

if TYPE_CHECKING:
    from ._array import Array

_CUDA = 2  # DLPack's number for it
_DEFAULT_STREAM = 1  # which is in order with all of our queues
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


def exported(x: Array) -> dict[str, Any]:
    """A CUDA array's memory, and the stream on which its value is ready. Other arrays lack this.

    From then on its memory can change unseen, so work that reads it runs at once.
    """
    if x.device.backend != "cuda" or isinstance(x, Number):
        raise AttributeError("only an array on CUDA, and no scalar, has __cuda_array_interface__")
    stream = x.device.native_queue
    address, read_only = _core.array_address(x, stream)
    return {
        "version": 3,
        "shape": x.shape,
        "typestr": x.dtype.str,
        "descr": [("", x.dtype.str)],
        "data": (address if x.size else 0, read_only),
        "strides": None if x.flags.c_contiguous else x.strides,
        "stream": stream,
    }


def imported(obj: Any) -> Array:
    """An array over the memory of an object that has the interface. It keeps the object alive."""
    if hasattr(obj, "__dlpack__"):  # which knows bfloat16, and PyTorch's streams
        return from_dlpack(obj)
    interface = obj.__cuda_array_interface__
    layout = _layout(interface)
    address, stream = interface["data"][0], interface.get("stream")
    if stream == 0:
        raise ValueError("__cuda_array_interface__ forbids the stream 0; the default one is 1")
    device = _device.device()
    if device.backend != "cuda":
        device = _device.device("cuda:0")
    if address:
        device = _device.device(f"cuda:{_core.device_holding(device._handle, address)}")
    if stream not in (None, _DEFAULT_STREAM):
        theirs = _core.queue_from_native(device._handle, stream)
        _core.event_wait(_core.queue_mark(theirs), float("inf"))
    return _core.array_at(_CUDA, _core.dlpack_device(device._handle)[1], *layout, obj)


def _layout(interface: dict[str, Any]) -> tuple[Any, ...]:
    """The address, whether it is read-only, and DLPack's code, bits, shape and strides."""
    if interface["version"] > 3:
        raise ValueError(f"__cuda_array_interface__ has version {interface['version']}; 3 is known")
    if interface.get("mask") is not None:
        raise TypeError("tinplate's arrays have no mask, and __cuda_array_interface__ gives one")
    dtype, shape = np.dtype(interface["typestr"]), interface["shape"]
    if dtype.name not in _dtypes._NAMES:
        raise TypeError(f"tinplate has no type for {dtype}, which __cuda_array_interface__ gives")
    if not dtype.isnative:
        raise TypeError(f"memory of the type {dtype.str} cannot be shared: its bytes are swapped")
    strides = interface.get("strides") or ()
    if strides and (len(strides) != len(shape) or any(step % dtype.itemsize for step in strides)):
        raise ValueError(f"the strides {strides} are not whole elements, one for each of {shape}")
    steps = [step // dtype.itemsize for step in strides]
    return *interface["data"], _DLPACK_CODES[dtype.kind], 8 * dtype.itemsize, shape, steps
