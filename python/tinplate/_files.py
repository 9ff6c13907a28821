"""Reading and writing .npy files."""

from __future__ import annotations

import os
from typing import IO, TYPE_CHECKING

import numpy as np

from . import _core
from ._arguments import ArrayLike, is_array
from ._convert import asarray, to_numpy
from ._device import DeviceLike, handle_of

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["load", "save"]

File = str | bytes | os.PathLike[str] | IO[bytes]


def load(
    path: File, device: DeviceLike = None, *, mmap_mode: None = None, allow_pickle: bool = False
) -> Array:
    """The array in a .npy file, by its path or open. It never unpickles: no array holds objects."""
    if mmap_mode is not None:
        raise ValueError("load copies the file to a device, so it takes no mmap_mode")
    if isinstance(path, str | bytes | os.PathLike):
        return _core.load(handle_of(device), os.fsencode(path))
    return asarray(np.lib.format.read_array(path), device=device)


def save(path: File, x: ArrayLike, allow_pickle: bool = True) -> None:
    """Writes an array to an open file, or to a path, which gets the suffix .npy if it lacks it.

    With a path, a failure leaves any old file whole.
    """
    x = x if is_array(x) else asarray(x, device="cpu")
    if isinstance(path, str | bytes | os.PathLike):
        _core.save(os.fsencode(path).removesuffix(b".npy") + b".npy", x)
    elif x.dtype.name == "bfloat16":
        raise TypeError("a .npy file cannot hold bfloat16; cast the array to float32 first")
    else:
        np.save(path, to_numpy(x))
