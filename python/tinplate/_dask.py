"""Our arrays as the chunks of Dask's. Importing this tells Dask about them."""

from __future__ import annotations

import importlib
import math
import weakref
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import backends, dispatch
from dask.base import normalize_token
from dask.sizeof import sizeof

from . import _core
from ._array import Array
from ._convert import asarray, to_numpy
from ._creation import empty
from ._device import Device, device
from .random import Generator, RandomState


def _size_of_chunk(x: Array) -> int:
    """A worker asks this of each result, and then counts the result's inputs as its own to free.

    Pending work would keep them alive, so it is started here.
    """
    _core.eval(x)
    weakref.finalize(x, _give_back, x.device).atexit = False
    return x.itemsize * math.prod(
        n for n, step in zip(x.shape, x.strides, strict=True) if step or not n
    )


def _give_back(owner: Device) -> None:
    """A worker spills until its process shrinks, so the pools must not keep the host's memory."""
    for pooled in {owner, device("cpu")}:
        if pooled.unified_memory:
            pooled.trim()


def token(x: Array) -> object:
    return "tinplate", x._device_id, x.shape, normalize_token(to_numpy(x))


def _let_shards_be_measured() -> None:
    """Peer-to-peer rechunking finds a shard's size by `memoryview`, which a device cannot offer.

    It has no hook for that, so the step before is wrapped, to give a blank of the same size.
    """
    try:
        shuffle: Any = importlib.import_module("distributed.shuffle._core")
        prepare = shuffle._handle_datetime
    except (ImportError, AttributeError):
        return
    shuffle._handle_datetime = lambda shard: (
        np.broadcast_to(np.uint8(0), shard.nbytes) if isinstance(shard, Array) else prepare(shard)
    )


class _Generator(Generator):
    """Dask makes one for each chunk, as if it were NumPy's bit generator."""

    def __init__(self, seed: Any = None) -> None:
        is_spawned = isinstance(seed, np.random.SeedSequence)
        self._seed_seq = seed if is_spawned else np.random.SeedSequence(seed)
        super().__init__(self._seed_seq.generate_state(1, np.uint64).item())


def _created(function: Any, model_name: str, /, *args: Any, **options: Any) -> Any:
    if options.get(model_name) is None:  # as it is when `tri` calls `arange`
        options[model_name] = empty(0)
    with dask.config.set({"array.backend": "numpy"}):
        return function(*args, **options)


class Backend(backends.ArrayBackendEntrypoint):
    """Makes each chunk on the default device of the worker that is given it."""

    RandomState = RandomState
    default_bit_generator = _Generator

    def __init__(self) -> None:
        for name in ("arange", "empty", "full", "ones", "zeros"):
            model_name = "like" if name == "arange" else "meta"
            setattr(self, name, partial(_created, getattr(da, name), model_name))

    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return asarray

    @classmethod
    def to_backend(cls, data: Any, **options: Any) -> Any:
        return data if isinstance(data._meta, Array) else data.map_blocks(asarray, **options)


sizeof.register(Array, _size_of_chunk)
da.register_chunk_type(Array)
dispatch.to_numpy_dispatch.register(Array, to_numpy)
dispatch.percentile_lookup.register(Array, backends.percentile)
_let_shards_be_measured()
