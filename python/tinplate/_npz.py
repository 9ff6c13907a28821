"""NumPy's .npz files, which are zip archives of .npy files."""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from . import _npy
from ._device import Device

_ENCRYPTED = 1  # among a member's flags


class DamagedArchive(ValueError, zipfile.BadZipFile):
    """NumPy's programs catch the second, and our other damaged files raise the first."""


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        message = f"cannot load {what}: the zip archive is damaged or cut short ({error})"
        raise DamagedArchive(message) from None
    except ValueError as error:
        raise ValueError(f"cannot load {what}: {error}") from None


class NpzFile(np.lib.npyio.NpzFile):
    """NumPy's mapping from names to arrays, each of which is read to a device when asked for."""

    def __init__(
        self, file: Any, name: str, device: Device, longest: int | None, pickling: dict[str, Any]
    ) -> None:
        self._name, self._device, self._longest, self._pickling = name, device, longest, pickling
        with _reading(name):
            super().__init__(file, **pickling)

    def __getitem__(self, key: str) -> Any:
        if self.zip is None:
            raise ValueError(f"{self._name} has been closed")
        try:
            info = self.zip.getinfo(key if key in self.zip.NameToInfo else f"{key}.npy")
        except KeyError:
            raise KeyError(f"{key} is not a file in the archive") from None
        with _reading(f"{key!r} from {self._name}"):
            return self._read(self.zip, info)

    def _read(self, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Any:
        if info.header_offset < 0:
            raise zipfile.BadZipFile("a member lies before its start")
        if info.flag_bits & _ENCRYPTED:
            raise ValueError("it is encrypted")
        with archive.open(info) as member:
            start = member.read(len(_npy.MAGIC))
            if start != _npy.MAGIC:
                return start + member.read()
            header = _npy.read_header(member, self._longest)
            header.check_length(info.file_size)
            x = _npy.read_data(member, header, self._device, self._pickling)
            while member.read(1 << 20):  # the checksum is compared at the end
                pass
        return x


def write(file: IO[bytes], arrays: Mapping[str, Any], compressed: bool, allow_pickle: bool) -> None:
    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, x in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _npy.write(member, x, allow_pickle)
