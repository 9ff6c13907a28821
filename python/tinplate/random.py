"""Random arrays. A seed gives the same stream of bits on every device, though not NumPy's.

`Generator` has the methods of NumPy's. The functions use one that `seed` starts.
"""

from __future__ import annotations

import copy
import math
import operator
import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _parameters
from ._arguments import ArrayLike, Shape, axis_from_zero, is_array, kind_of
from ._array import Array
from ._convert import asarray
from ._device import DeviceLike, handle_of
from ._device import device as device_named
from ._dtypes import from_code, to_code
from ._parameters import placed, real, shape_for, working_type

__all__ = [
    "Generator", "choice", "default_rng", "normal", "permutation", "rand", "randint", "randn",
    "random", "seed", "shuffle", "standard_normal", "uniform",
]  # fmt: skip


Seed: TypeAlias = (
    "ArrayLike | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None"
)


def _key_for(seed: Seed) -> int:
    """A number of 64 bits is its own key. NumPy makes one of any other seed that it takes."""
    if seed is None:
        return int.from_bytes(os.urandom(8))
    given: Any = seed.tolist() if is_array(seed) else seed
    if isinstance(given, int | np.integer) and 0 <= given < 2**64:
        return int(given)
    return int(np.random.default_rng(given).integers(2**64, dtype=np.uint64))


def _count_in(x: Any) -> int | None:
    """The number, where x is one and not an array to choose from."""
    if isinstance(x, list | tuple | range) or np.ndim(x):
        return None
    try:
        return operator.index(x)
    except TypeError:
        raise ValueError(f"expected an integer or an array with an axis, not {x!r}") from None


class Generator:
    """A stream of random bits, from Philox4x32-10, that makes arrays on one device."""

    def __init__(self, seed: Seed = None, *, device: DeviceLike = None) -> None:
        self._device = device
        self._state = np.zeros(2, np.uint64)  # a tp_generator
        self._start(seed)

    def _start(self, seed: Seed) -> None:
        self._state[:] = _key_for(seed), 0

    def _floats(self, draw: Any, size: Shape | None, dtype: DTypeLike | None, out: Any) -> Array:
        if out is None:
            result = draw(self._state, handle_of(self._device), to_code(dtype), shape_for(size))
            return _sized(result, size)
        if not is_array(out) or out.dtype != self._float_type(dtype):
            raise TypeError(f"`out` must be a tinplate array of {self._float_type(dtype)}")
        if size is not None and shape_for(size) != out.shape:
            raise ValueError(f"the size {size} is not the shape of `out`, {out.shape}")
        out[...] = self._floats(draw, out.shape, dtype, None)
        return out

    def _float_type(self, dtype: DTypeLike | None) -> np.dtype[Any]:
        if dtype is None:
            return device_named(self._device)._default_float
        wanted = from_code(to_code(dtype))
        if kind_of(wanted) != "f":
            raise TypeError(f"random: the type must be a float, not {wanted}")
        return wanted

    def random(
        self, size: Shape | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """Uniform in [0, 1)."""
        return self._floats(_core.random_uniform, size, dtype, out)

    def standard_normal(
        self, size: Shape | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """Normal, with mean 0 and deviation 1."""
        return self._floats(_core.random_normal, size, dtype, out)

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """Uniform in [low, high)."""
        low, high, wanted = real(low), real(high), self._float_type(dtype)
        span = _parameters.interval(low, high, wanted)
        share = self.random(shape_for(size, low, high), working_type(wanted))
        least, end, start, width, stretch = (placed(x, share) for x in span)
        values = ((share * width + start) * stretch).astype(wanted, copy=False)
        # Rounding gives `end` half the chance of one value, which is what it takes from `least`.
        values = _core.where(values < end, values, least)
        return _sized(values.astype(wanted, copy=False), size)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """Normal, with this mean and deviation."""
        loc, scale, wanted = real(loc), real(scale), self._float_type(dtype)
        negative = scale < 0
        if negative if isinstance(scale, float) else negative.any():
            raise ValueError("normal: the scale is negative")
        unit = self.standard_normal(shape_for(size, loc, scale), working_type(wanted))
        values = unit * placed(scale, unit) + placed(loc, unit)
        return _sized(values.astype(wanted, copy=False), size)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Array:
        """From `low` up to `high`, or from 0 up to `low`. The end is left out unless `endpoint`."""
        if high is None:
            low, high = 0, low
        code = to_code(np.int64 if dtype is None else dtype)
        wanted, shape, place = (
            from_code(code),
            shape_for(size, low, high),
            device_named(self._device),
        )
        if kind_of(wanted) not in "biu":
            raise TypeError(f"random integers cannot be {wanted}")
        if not math.prod(shape):
            return _core.empty(place._handle, code, shape)
        least = _parameters.integer_bound(low, 0, wanted, place)
        most = _parameters.integer_bound(high, 0 if endpoint else 1, wanted, place)
        return _sized(
            _core.random_integers(self._state, place._handle, code, shape, least, most), size
        )

    def permutation(self, x: int | ArrayLike, axis: int = 0) -> Array:
        """The integers below x in a random order, or a shuffled copy of an array."""
        if (count := _count_in(x)) is not None:
            return _core.random_permutation(self._state, handle_of(self._device), max(count, 0))
        x = self._array(x)
        count = x.shape[axis_from_zero(axis, x.ndim)]
        return x.take(_core.random_permutation(self._state, x.device._handle, count), axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        """Shuffles an array in place."""
        if not is_array(x) or not x.ndim:
            raise TypeError(f"shuffle needs a tinplate array with an axis, not {type(x)}")
        x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: int | ArrayLike,
        size: Shape | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Samples of the integers below `a`, or along an axis of an array, with chances `p`.

        They are in a random order even without `shuffle`.
        """
        # Host data stays on the CPU, where it keeps its precision.
        chances = 1 if p is None else asarray(p, device=p.device if is_array(p) else "cpu")

        def positions(count: int, device: DeviceLike) -> Array:
            if count >= 2**63:
                raise ValueError(f"choice: {count} is beyond int64")
            place, shape = handle_of(device), shape_for(size)
            return _core.random_choice(self._state, place, shape, count, chances, not replace)

        if (count := _count_in(a)) is not None:
            return _sized(positions(count, self._device), size)
        a = self._array(a)
        count = a.shape[axis_from_zero(axis, a.ndim)]
        return _sized(a.take(positions(count, a.device), axis), size)

    def _array(self, x: ArrayLike) -> Array:
        return x if is_array(x) else asarray(x, device=self._device)


def _sized(result: Array, size: Shape | None) -> Array:
    """At rank 0, it is a scalar unless a size was given."""
    if result.ndim:
        return result
    return result[()] if size is None else result[...]


def default_rng(seed: Seed | Generator = None, *, device: DeviceLike = None) -> Generator:
    """A generator; with no seed, one from the system's entropy.

    A generator stands for itself. With a device, its stream goes on there.
    """
    if not isinstance(seed, Generator):
        return Generator(seed, device=device)
    if device is None:
        return seed
    moved = copy.copy(seed)
    moved._device = device
    return moved


_shared = Generator()
random = _shared.random
standard_normal = _shared.standard_normal
normal = _shared.normal
randint = _shared.integers
permutation = _shared.permutation
shuffle = _shared.shuffle
choice = _shared.choice


def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: Shape | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Uniform from `low` up to `high`. Unlike a generator's, it can also go down."""
    low, high = real(low), real(high)
    if isinstance(low, float) and isinstance(high, float) and low <= high:
        return _shared.uniform(low, high, size, dtype)
    low, high = _parameters.on_one_side(low, high)
    return _shared.uniform(np.minimum(low, high), np.maximum(low, high), size, dtype)


def seed(seed: Seed = None) -> None:
    """Starts the functions' generator again."""
    _shared._start(seed)


def rand(*shape: int) -> Array:
    """As `random`, with the sizes as arguments."""
    return random(shape or None)


def randn(*shape: int) -> Array:
    """As `standard_normal`, with the sizes as arguments."""
    return standard_normal(shape or None)


def __dir__() -> list[str]:
    return __all__
