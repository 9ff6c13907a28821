"""NumPy's `RandomState`. It draws what a `Generator` of the same seed does."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import ArrayLike, Shape
from .._array import Array
from .._device import DeviceLike
from ._basic import Basic
from ._bits import NAME, BitGenerator, Philox, Seed
from ._distributions import Distributions
from ._parameters import on_one_side, real


class RandomState(Distributions):
    """Makes random arrays on one device, under NumPy's older names."""

    def __init__(
        self, seed: Seed | BitGenerator | Basic = None, *, device: DeviceLike = None
    ) -> None:
        super().__init__(seed, device)

    def seed(self, seed: Seed = None) -> None:
        """Starts the stream again."""
        fresh = Philox(seed)
        self._bit_generator.state, self._bit_generator.seed_seq = fresh.state, fresh.seed_seq

    def get_state(self, legacy: bool = True) -> Any:
        """What `set_state` takes: a tuple of the form of NumPy's, or else a dict."""
        if legacy:
            return NAME, self._bit_generator._state_words.copy(), 0, 0, 0.0
        return self._bit_generator.state

    def set_state(self, state: Any) -> None:
        """Goes back to where `get_state` was called."""
        if isinstance(state, tuple | list):
            words = dict(zip(("key", "counter"), state[1], strict=False))
            state = {"bit_generator": state[0], "state": words}
        self._bit_generator.state = state

    def random_sample(self, size: Shape | None = None) -> Array:
        """Uniform in [0, 1)."""
        return self.random(size)

    def rand(self, *shape: int) -> Array:
        """As `random`, with the sizes as arguments."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Array:
        """As `standard_normal`, with the sizes as arguments."""
        return self.standard_normal(shape or None)

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """Uniform from `low` up to `high`. Unlike a generator's, it can also go down."""
        low, high = real(low), real(high)
        if isinstance(low, float) and isinstance(high, float) and low <= high:
            return super().uniform(low, high, size, dtype)
        low, high = on_one_side(low, high)
        return super().uniform(np.minimum(low, high), np.maximum(low, high), size, dtype)

    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """From `low` to below `high`, or from 0 to below `low`."""
        return self._integers(low, high, size, dtype, False)

    def random_integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Shape | None = None
    ) -> Array:
        """From `low` to `high`, or from 1 to `low`, with both ends. NumPy deprecates it."""
        warnings.warn(
            "random_integers is deprecated; use randint", DeprecationWarning, stacklevel=2
        )
        if high is None:
            low, high = 1, low
        return self._integers(low, high, size, None, True)

    def tomaxint(self, size: Shape | None = None) -> Array:
        """From 0 to the greatest int64."""
        return self._integers(0, 2**63, size, None, False)
