"""Safetensors files, in which models' weights are published."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Self

from . import _core, _device
from ._arguments import ArrayLike, is_array
from ._convert import asarray
from ._device import DeviceLike, listed

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["SafetensorsFile", "load_safetensors", "save_safetensors"]

Path = str | bytes | os.PathLike[str]


class SafetensorsFile(Mapping[str, "Array"]):
    """An open file, as a mapping that reads a tensor to the device each time that it is asked for.

    `metadata` is a dict of its strings. It closes at the end of a `with`, or once it is dropped.
    """

    __module__ = "tinplate"

    def __init__(self, path: Path, device: DeviceLike = None) -> None:
        self._path, self._device = os.fsdecode(path), _device.device(device)
        self._handle: object = _core.safetensors_open(os.fsencode(path))
        self._names = dict.fromkeys(listed(partial(_core.safetensors_name, self._handle)))
        self.metadata = dict(listed(partial(_core.safetensors_metadata, self._handle)))

    def __getitem__(self, name: str) -> Array:
        handle = self._handle  # which another thread's `close` cannot take away
        if name not in self._names:
            raise KeyError(f"{self._path} has no tensor {name!r}")
        if handle is None:
            raise ValueError(f"{self._path} has been closed")
        return _core.safetensors_load(handle, self._device._handle, name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the file. Arrays that have been read do not need it."""
        self._handle = None


def load_safetensors(path: Path, device: DeviceLike = None) -> dict[str, Array]:
    """All of a file's tensors, by name. `SafetensorsFile` gives some of them, and the metadata."""
    with SafetensorsFile(path, device) as file:
        return dict(file)


def save_safetensors(
    path: Path, arrays: Mapping[str, ArrayLike], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes arrays under their names, at exactly this path. A failure leaves an old file whole."""
    names, texts = tuple(arrays), tuple(chain.from_iterable((metadata or {}).items()))
    for text in names + texts:
        if not isinstance(text, str):
            raise TypeError(f"the names and metadata of safetensors are strings, not {text!r}")
    values = tuple(x if is_array(x) else asarray(x, device="cpu") for x in arrays.values())
    _core.safetensors_save(os.fsencode(path), names, values, texts)
