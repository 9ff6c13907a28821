"""NumPy's functions for .npy and .npz files."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from . import _core, _device, _npy
from ._arguments import check_choice, is_array
from ._device import Device, DeviceLike
from ._exchange import from_dlpack

__all__ = ["load", "save", "savez", "savez_compressed"]

File = str | bytes | os.PathLike[str] | IO[bytes]

_MODES = {"readonly": "r", "readwrite": "r+", "copyonwrite": "c"}
_BACKENDS = ("cpu", "cuda", "metal", "opencl", "webgpu")
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")  # the second is an empty archive's


class EmptyFile(ValueError, EOFError):
    """NumPy's programs catch the second, and our other damaged files raise the first."""


def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    max_header_size: int | None = None,
    device: DeviceLike = None,
) -> Any:
    """The array in a .npy file, or for a .npz a mapping that reads each array when asked for it.

    Text, dates, records and objects come as NumPy's arrays. Nothing is unpickled without
    `allow_pickle`. With `mmap_mode` it gives NumPy's `memmap`, or with `device="cpu"` too, an
    array over that.
    """
    if device is None and str(mmap_mode).partition(":")[0] in _BACKENDS:  # load(file, device)
        device, mmap_mode = mmap_mode, None
    mode = _MODES.get(str(mmap_mode), mmap_mode or None)
    check_choice("mmap_mode", mode, (None, "r", "r+", "c"))
    check_choice("encoding", encoding, ("ASCII", "latin1", "bytes"))
    there = _device.device(device)
    if mode and device is not None and there.backend != "cpu":
        raise ValueError(f"mmap_mode cannot map a file to {there}; leave out it or the device")
    pickle_options = {"fix_imports": fix_imports, "encoding": encoding}
    pickling = {"allow_pickle": allow_pickle, "pickle_kwargs": pickle_options}
    if not isinstance(file, str | bytes | os.PathLike):
        if mode:
            raise ValueError("mmap_mode needs a file's path, not an open file")
        return _load(file, None, None, there, max_header_size, pickling)
    path = os.fsdecode(file)
    if not mode and not os.path.isfile(path):  # a pipe can be opened only once
        return _core.load(there._handle, os.fsencode(path))
    with open(path, "rb") as opened:
        x = _load(opened, path, mode, there, max_header_size, pickling)
    return _shared(x) if isinstance(x, np.memmap) and device is not None else x


def _shared(mapped: np.memmap[Any, Any]) -> Any:
    try:
        return from_dlpack(mapped)
    except BufferError as error:
        message = f"mmap_mode cannot make a tinplate array of {mapped.filename}: {error}"
        raise ValueError(message) from None


def _load(
    file: IO[bytes],
    path: str | None,
    mode: Any,
    device: Device,
    longest: int | None,
    pickling: dict[str, Any],
) -> Any:
    name = path or str(getattr(file, "name", "the file"))
    start = file.read(len(_npy.MAGIC))
    if isinstance(start, str):
        raise TypeError(f"{name} is open for text; open it with the mode 'rb'")
    if not start:
        raise EmptyFile(f"cannot load {name}: it has no data left, or is cut short")
    if start.startswith(_ZIP_STARTS):
        from ._npz import NpzFile  # zipfile would slow every program's start

        if mode == "r+":
            raise ValueError(f"mmap_mode 'r+' cannot write to the arrays in the archive {name}")
        return NpzFile(path or file, name, device, longest, pickling)
    if start != _npy.MAGIC:
        if not pickling["allow_pickle"]:
            raise ValueError(
                f"cannot load {name}: it is not a .npy or a .npz file. Safetensors need "
                "load_safetensors, and a pickle that you trust needs allow_pickle=True"
            )
        file.seek(-len(start), io.SEEK_CUR)
        return np.load(file, allow_pickle=True, **pickling["pickle_kwargs"])
    try:
        header = _npy.read_header(file, longest)
        if path:  # else a mapping that can be written would pad a cut file with zeros
            header.check_length(os.fstat(file.fileno()).st_size)
        if path and mode:
            return np.lib.format.open_memmap(path, mode, max_header_size=header.size)
        if not (path and header.is_ours):
            return _npy.read_data(file, header, device, pickling)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    return _core.load(device._handle, os.fsencode(path))


def _with_suffix(path: str | bytes | os.PathLike[str], suffix: bytes) -> bytes:
    return os.fsencode(path).removesuffix(suffix) + suffix


def _write(file: File, suffix: bytes, write: Callable[[IO[bytes]], None]) -> None:
    def write_to(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as opened:
            write(opened)

    if isinstance(file, str | bytes | os.PathLike):
        _core.save_with(_with_suffix(file, suffix), write_to)
    elif isinstance(file, io.RawIOBase):  # whose `write` may take only a part
        buffered = io.BufferedWriter(file)
        try:
            write(buffered)
        finally:
            buffered.detach()
    else:
        write(file)


def save(file: File, arr: object, allow_pickle: bool = True) -> None:
    """Writes an array to an open file, or to a path, which gets the suffix .npy if it lacks it.

    With a path, a failure leaves any old file whole.
    """
    x = _npy.savable(arr)
    if is_array(x) and isinstance(file, str | bytes | os.PathLike):
        _core.save(_with_suffix(file, b".npy"), x)
    else:
        _write(file, b".npy", lambda opened: _npy.write(opened, x, allow_pickle))


def _save_archive(
    file: File, args: tuple[object, ...], named: dict[str, object], compressed: bool, pickle: bool
) -> None:
    from . import _npz

    for number, x in enumerate(args):
        if f"arr_{number}" in named:
            raise ValueError(f"the keyword arr_{number} is the name of an array given by position")
        named[f"arr_{number}"] = x
    if any("\0" in name for name in named):
        raise ValueError("the name of an array in an archive cannot hold a NUL")
    arrays = {name: _npy.savable(x) for name, x in named.items()}
    _write(file, b".npz", lambda opened: _npz.write(opened, arrays, compressed, pickle))


def savez(file: File, *args: object, allow_pickle: bool = True, **kwds: object) -> None:
    """Writes arrays to a .npz archive, under their keywords or as arr_0, arr_1 and so on.

    A path gets the suffix .npz if it lacks it, and a failure leaves any old file there whole.
    """
    _save_archive(file, args, kwds, False, allow_pickle)


def savez_compressed(file: File, *args: object, allow_pickle: bool = True, **kwds: object) -> None:
    """As `savez`, with each array compressed."""
    _save_archive(file, args, kwds, True, allow_pickle)
