"""Tile kernels."""

from typing import Any

import numpy as np

from . import _core, _dtypes
from ._array import Array
from ._device import Device, DeviceLike, device, entered

_ARG_DTYPE = 5  # in tp_arg_kind
_AS_THEY_ARE = Array, int, float


def argument(value: object) -> object:
    """A tile kernel's argument, as the extension takes it."""
    if value is None or isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, np.generic):
        return argument(value.item())
    if isinstance(value, type | np.dtype | str):
        return _ARG_DTYPE, _dtypes.to_code(value)
    hint = "; put it on a device with tinplate.asarray" if isinstance(value, np.ndarray) else ""
    raise TypeError(f"a kernel takes tinplate arrays, numbers and types, not {type(value)}{hint}")


class Kernel:
    """A tile kernel, made by `kernel`. Calling it launches it where its arrays are.

    Tensors and scalars go by position or by name; types, consts and dimensions go by name. The
    call returns the `out` tensors, allocating any that were left out: None, one, or a tuple.
    """

    __module__ = "tinplate"

    def __init__(self, handle: object, where: Device | None = None) -> None:
        self._handle = handle
        self._device = where

    @property
    def name(self) -> str:
        """Its name in the source."""
        return _core.kernel_name(self._handle)

    def __call__(self, /, *args: object, **named: object) -> Any:
        return self._call(None, args, named)

    def on(self, where: DeviceLike, /) -> "Kernel":
        """The same kernel tied to a device, for calls that pass no array."""
        return Kernel(self._handle, device(where))

    def emit(self, target: str, /, **named: object) -> str:
        """Its code as "ir", "c", "cuda", "opencl", "msl" or "wgsl", for these consts and sizes."""
        values = [argument(value) for value in named.values()]
        return _core.kernel_emit(self._handle, target, values, list(named))

    def __repr__(self) -> str:
        return f"<tinplate.Kernel {self.name}>"

    def _call(self, commands: object, args: tuple[object, ...], named: dict[str, object]) -> Any:
        values = list(map(argument, (*args, *named.values())))
        where = self._device and self._device._handle
        if entered.get() and not (where or commands or any(isinstance(v, Array) for v in values)):
            where = device()._handle  # C knows nothing of `with` blocks
        outputs = _core.kernel_call(self._handle, values, list(named), where, commands)
        return outputs[0] if len(outputs) == 1 else outputs or None


def kernel(text: str, name: str | None = None, *, file: str | None = None) -> Kernel:
    """Parses a kernel in the tile language.

    `name` picks one if the text has several, and `file` is what error messages call the text.
    """
    return Kernel(_core.kernel_new(text, name, file))
