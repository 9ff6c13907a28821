"""The .npy format in Python's file objects. Plain paths go to the C library instead.

NumPy reads and writes the headers, and all of an array whose type tinplate lacks.
"""

from __future__ import annotations

import io
import math
import tokenize
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from . import _core, _dtypes, _host
from ._arguments import check_unmasked, is_array
from ._convert import to_numpy
from ._device import Device

if TYPE_CHECKING:
    from ._array import Array

MAGIC = b"\x93NUMPY"
# The bytes that the host holds at once. A larger read would get fresh pages from the system.
_READ_PIECE, _WRITTEN_PIECE = 256 << 10, 4 << 20
_LONGEST_HEADER = 1 << 20


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    size: int  # in the file, with the magic

    @property
    def is_ours(self) -> bool:
        return self.dtype.kind in "biufc" and self.dtype.name in _dtypes._NAMES

    def check_length(self, file_size: int) -> None:
        needed, left = math.prod(self.shape) * self.dtype.itemsize, file_size - self.size
        if left < needed and not self.dtype.hasobject:
            raise ValueError(
                f"it is cut short: the shape {self.shape} needs {needed} bytes of data, "
                f"but it has {left}"
            )


def _take(file: IO[bytes], size: int) -> bytes:
    """A raw file or a pipe may give less than is asked for, though it has more."""
    data = b""
    while len(data) < size:
        more = file.read(size - len(data))
        if not more:
            raise ValueError("it is cut short")
        data += more
    return data


def read_header(file: IO[bytes], longest: int | None) -> Header:
    """The header of a file whose magic has been read."""
    version = _take(file, 2)[0]
    if not 1 <= version <= 3:
        raise ValueError(f"it has version {version} of the .npy format; 1 to 3 are known")
    length_bytes = _take(file, 2 if version == 1 else 4)
    length = int.from_bytes(length_bytes, "little")
    if length > (longest or _LONGEST_HEADER):
        raise ValueError(f"its header claims {length} bytes, which is over `max_header_size`")
    # Version 3 differs from 2 only in how it spells the names of fields, and NumPy reads those.
    text = io.BytesIO(length.to_bytes(4, "little") + _take(file, length))
    try:
        shape, fortran_order, dtype = npy.read_array_header_2_0(text, max_header_size=length)
    except (ValueError, TypeError, SyntaxError, IndexError, tokenize.TokenError) as error:
        raise ValueError(f"its header is damaged: {error}") from None
    if min(shape, default=0) < 0:
        raise ValueError(f"its header is damaged: the shape {shape} has a negative size")
    return Header(shape, fortran_order, dtype, len(MAGIC) + 2 + len(length_bytes) + length)


def _pieces(file: IO[bytes], header: Header) -> Iterator[Any]:
    """The data, in the host's order of bytes."""
    dtype, size = header.dtype, math.prod(header.shape) * header.dtype.itemsize
    for start in range(0, size, _READ_PIECE):
        piece = _take(file, min(_READ_PIECE, size - start))
        yield piece if dtype.isnative else np.frombuffer(piece, dtype).byteswap()


def read_data(file: IO[bytes], header: Header, device: Device, pickling: dict[str, Any]) -> Any:
    """The array that follows a header. `pickling` has the options of NumPy's `read_array`."""
    if not header.is_ours:
        file.seek(-header.size, io.SEEK_CUR)
        return npy.read_array(file, max_header_size=header.size, **pickling)
    shape = header.shape[::-1] if header.fortran_order else header.shape
    code = _dtypes.to_code(header.dtype.newbyteorder("="))
    x = _core.from_pieces(device._handle, code, shape, _pieces(file, header))
    return _core.owned(x.T) if header.fortran_order and x.ndim > 1 else x


def savable(obj: object) -> Array | np.ndarray[Any, Any]:
    """An array of ours or of NumPy's, if the format can hold all that it means."""
    check_unmasked(obj)
    x = obj if is_array(obj) else np.asarray(obj)
    if _dtypes.is_from_ml_dtypes(x.dtype):
        raise TypeError(
            f"a .npy file cannot hold {x.dtype}; cast the array to float32, or use save_safetensors"
        )
    return x


def write(file: IO[bytes], x: Array | np.ndarray[Any, Any], allow_pickle: bool) -> None:
    if isinstance(x, np.ndarray):
        npy.write_array(file, x, allow_pickle=allow_pickle)
        return
    flat, step = x.reshape(-1), _WRITTEN_PIECE // x.itemsize
    _core.eval(flat)
    header = {"descr": x.dtype.str, "fortran_order": False, "shape": x.shape}
    npy.write_array_header_1_0(file, header)
    for start in range(0, x.size, step):
        file.write(_host.bytes_of(to_numpy(flat[start : start + step])).data)
