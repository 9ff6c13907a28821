"""Tile kernels."""

from typing import Any

import numpy as np

from . import _core, _dtypes
from ._array import Array
from ._device import DeviceLike, device, entered
from ._foreign import empty_beside, way_to_take
from ._tuning import Trial, Tune, Tuning, listed
from ._tuning import tuned_names as tuned_names

_ARG_DTYPE = 5  # in tp_arg_kind
_AS_THEY_ARE = Array, int, float


def argument(value: object) -> object:
    """A tile kernel's argument, as the extension takes it. It is no other library's array."""
    if value is None or isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, np.generic):
        return argument(value.item())
    if isinstance(value, type | np.dtype | str):
        return _ARG_DTYPE, _dtypes.to_code(value)
    if way_to_take(type(value)):
        raise TypeError(
            f"only a direct call takes {type(value)}; here, pass it through tinplate.asarray"
        )
    raise TypeError(f"a kernel takes arrays, numbers and types, not {type(value)}")


def _called_with(value: object, only_arrays: bool = False) -> object:
    take = way_to_take(type(value))
    if take:
        return take(value)
    return value if only_arrays else argument(value)


def _entered_device() -> object:
    return device()._handle if entered.get() else None


_core.set_kernel_helpers(_called_with, _entered_device, empty_beside)


class Kernel:
    """A tile kernel, made by `kernel`. Calling it launches it where its arrays are.

    Tensors and scalars go by position or by name; types, consts and dimensions go by name. The
    call returns the `out` tensors, allocating any that were left out: None, one, or a tuple.
    PyTorch's, CuPy's and NumPy's arrays are used in place, in order with the current stream. The
    first array's library allocates the outputs.
    """

    __module__ = "tinplate"

    def __init__(self, handle: object, device_handle: object = None) -> None:
        self._handle = handle
        self._place = device_handle

    @property
    def name(self) -> str:
        """Its name in the source."""
        return _core.kernel_name(self._handle)

    @property
    def tuning(self) -> Tuning | None:
        """How the consts of its latest tuned call were chosen, or None before there is one."""
        found = _core.kernel_tuning(self._handle)
        if found is None:
            return None
        where, rows, was_cached, is_inconclusive = found
        trials = [Trial(consts, None if why else seconds, why) for consts, seconds, why in rows]
        return Tuning(where, trials, bool(was_cached), bool(is_inconclusive))

    def __call__(self, /, *args: object, **named: object) -> Any:
        return _core.kernel_call(self._handle, self._place, *args, **named)

    def on(self, where: DeviceLike, /) -> "Kernel":
        """The same kernel tied to a device, for calls that pass no array."""
        return Kernel(self._handle, device(where)._handle)

    def emit(self, target: str, /, **named: object) -> str:
        """Its code as "ir", "c", "cuda", "opencl", "msl" or "wgsl", for these consts and sizes."""
        values = [argument(value) for value in named.values()]
        return _core.kernel_emit(self._handle, target, values, list(named))

    def __repr__(self) -> str:
        return f"<tinplate.Kernel {self.name}>"

    def _call(self, commands: object, args: tuple[object, ...], named: dict[str, object]) -> Any:
        """Records a call. A list may outlast another library's stream, so it takes our arrays."""
        for value in (*args, *named.values()):
            argument(value)
        return _core.kernel_call(self._handle, commands, *args, **named)


def _steered(handle: object, tune: Tune) -> object:
    if tune is True:
        return _core.kernel_with_search(handle, None)
    members = listed(tune)
    if members and isinstance(members[0], str):
        return _core.kernel_with_search(handle, [name.encode() for name in members])
    rows = [([argument(value) for value in one.values()], list(one)) for one in members]
    return _core.kernel_with_configurations(handle, rows)


def kernel(
    text: str, name: str | None = None, *, file: str | None = None, tune: Tune = None
) -> Kernel:
    """Parses a kernel in the tile language.

    `name` picks one if the text has several, and `file` is what error messages call the text.
    `tune` says which consts to time: `{"B": (64, 128)}` for every combination, a list of dicts for
    whole configurations, names for a search around their defaults, or True to search tiles' sizes.
    """
    handle = _core.kernel_new(text, name, file)
    return Kernel(handle if tune is None or tune is False else _steered(handle, tune))
