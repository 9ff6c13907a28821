"""NumPy's `Generator`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from .._arguments import ArrayLike, Shape, axis_from_zero, delivered, is_array
from .._array import Array
from .._device import DeviceLike
from ._basic import Basic
from ._bits import BitGenerator, Philox, Seed
from ._distributions import Distributions
from ._parameters import host_or_device, shape_for, whole


class Generator(Distributions):
    """Makes random arrays on one device. It takes a bit generator, or a seed for a new one."""

    def __init__(
        self, bit_generator: Seed | BitGenerator | Basic = None, *, device: DeviceLike = None
    ) -> None:
        super().__init__(bit_generator, device)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_state" in state:  # as release 0.1.0 stored it
            key, counter = state.pop("_state").tolist()
            state["_bit_generator"] = Philox(key=key, counter=counter)
        vars(self).update(state)

    @property
    def bit_generator(self) -> BitGenerator:
        """The stream of bits, which holds the state."""
        return self._bit_generator

    def spawn(self, n_children: int) -> list[Generator]:
        """Independent generators, on the same device."""
        children = self._bit_generator.spawn(n_children)
        return [Generator(child, device=self._device) for child in children]

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Array:
        """From `low` up to `high`, or from 0 up to `low`. The end is left out unless `endpoint`."""
        return self._integers(low, high, size, dtype, endpoint)

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Array | None = None) -> Array:
        """A copy with each line along an axis in an order of its own, or with all shuffled."""
        given = self._array(x)
        if axis is None:
            mixed = self.permutation(given.reshape(-1)).reshape(given.shape)
        elif is_array(given):
            mixed = _core.random_permuted(
                self._bit_generator._words, given, axis_from_zero(axis, given.ndim)
            )
        else:
            places = self.permuted(np.arange(given.size).reshape(given.shape), axis=axis)
            mixed = given.take(np.asarray(places))
        return delivered(mixed, out, casting="safe")

    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: int, size: Shape | None = None, method: str = "marginals"
    ) -> Array:
        """How many of each colour a sample without replacement has. Both methods are marginals."""
        if method not in ("marginals", "count"):
            raise ValueError(f'method must be "marginals" or "count", not {method!r}')
        counts, taken = host_or_device(colors), host_or_device(nsample)
        if counts.ndim != 1 or (counts.size and counts.dtype.kind not in "iu"):
            raise ValueError("colors must be a vector of integers")
        if taken.ndim or taken.dtype.kind not in "iu":
            raise ValueError("nsample must be an integer")
        shape = *shape_for(size), len(counts)
        return self._sample("multivariate_hypergeometric", shape, whole(colors), whole(taken))


def default_rng(
    seed: Seed | BitGenerator | Basic = None, *, device: DeviceLike = None
) -> Generator:
    """A generator; with no seed, one from the system's entropy.

    A generator stands for itself. With a device, its stream goes on there.
    """
    if isinstance(seed, Generator) and device is None:
        return seed
    return Generator(seed, device=device)
