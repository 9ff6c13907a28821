"""Other libraries' arrays as a kernel's arguments. ext/foreign.c has a quicker way for some.

Where we can ask a library for its current stream, the array is *lent*: each use is in order with
that stream, and the host never waits. Any other library's is shared, as by `asarray`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _dtypes
from ._creation import empty
from ._cuda_interface import imported
from ._exchange import from_dlpack

if TYPE_CHECKING:
    from ._array import Array

_NO_WAIT = -1  # DLPack's word for a consumer that sees to the order itself


def check_tensor(tensor: Any) -> None:
    """Refuses a tensor of PyTorch's whose memory alone would lose something."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            "a kernel would lose this tensor's gradient; call it within a "
            "torch.autograd.Function or torch.no_grad(), or pass tensor.detach()"
        )
    if tensor.is_neg() or tensor.is_conj():
        raise TypeError(
            "this tensor's memory does not hold its values; "
            "pass tensor.resolve_conj().resolve_neg()"
        )


def _capsule(x: Any, stream: int | None) -> object:
    try:
        return x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # it is older than DLPack 1
        return x.__dlpack__(stream=stream)


def _from_numpy(x: Any) -> Array:
    try:
        return _core.from_dlpack(_capsule(x, None))
    except BufferError as error:
        raise TypeError(f"a kernel cannot use this array of {x.dtype} in place: {error}") from None


def _from_masked(x: Any) -> Array:
    raise TypeError("a kernel would not see a masked array's mask; pass its `data` or `filled()`")


def _from_torch(tensor: Any) -> Array:
    check_tensor(tensor)
    if not tensor.is_cuda:
        return _core.from_dlpack(_capsule(tensor.detach(), None))
    stream = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    return _core.from_dlpack(_capsule(tensor.detach(), _NO_WAIT), stream)


def _from_cupy(x: Any) -> Array:
    stream = sys.modules["cupy"].cuda.get_current_stream(x.data.device_id).ptr
    return _core.from_dlpack(_capsule(x, _NO_WAIT), stream)


_WAYS: tuple[tuple[str, str, Callable[[Any], Array]], ...] = (
    ("numpy.ma", "MaskedArray", _from_masked),
    ("torch", "Tensor", _from_torch),
    ("cupy", "ndarray", _from_cupy),
)


def _find_way(kind: type) -> Callable[[Any], Array] | None:
    for module, name, way in _WAYS:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return way
    if issubclass(kind, np.ndarray):
        return _from_numpy
    if hasattr(kind, "__dlpack__"):
        return from_dlpack
    return imported if hasattr(kind, "__cuda_array_interface__") else None


# For a type of array, what gives one of ours over the same memory. For any other type, None.
way_to_take: Callable[[type], Callable[[Any], Array] | None] = lru_cache(64)(_find_way)


@lru_cache
def _torch_dtype(code: int) -> object:
    return getattr(sys.modules["torch"], _dtypes.from_code(code).name)


def empty_beside(model: Any, code: int, shape: tuple[int, ...]) -> Any:
    """A new array on the model's device, from its library if that is one that we know."""
    take = way_to_take(type(model))
    if take is _from_torch:
        return model.new_empty(shape, dtype=_torch_dtype(code))
    dtype = _dtypes.from_code(code)
    if take is _from_numpy:
        return np.empty(shape, dtype)
    if take is _from_cupy:
        with model.device:
            return sys.modules["cupy"].empty(shape, dtype)
    _, (ours,) = _core.kernel_arguments((model,))
    return empty(shape, dtype, device=ours.device)
