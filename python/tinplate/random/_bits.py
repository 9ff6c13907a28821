"""The stream of random bits, its seeds, and its saved state."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import SeedSequence

from .. import _core
from .._arguments import ArrayLike, Shape, is_array
from .._array import Array
from .._device import handle_of
from .._dtypes import to_code
from ._parameters import shape_for, sized

Seed: TypeAlias = (
    "ArrayLike | SeedSequence | np.random.BitGenerator | np.random.Generator"
    " | np.random.RandomState | None"
)

NAME = "Philox4x32"
# 2**64 over the golden ratio. It is odd, so no two numbers of jumps end at the same key.
_JUMP = 0x9E3779B97F4A7C15


def _word(name: str, value: Any) -> int:
    if not 0 <= (number := operator.index(value)) < 2**64:
        raise ValueError(f"the {name} must be from 0 to below 2**64, not {number}")
    return number


def _key_and_sequence(seed: Seed) -> tuple[int, SeedSequence]:
    """A number of 64 bits is its own key. NumPy makes one of any other seed that it takes."""
    given: Any = seed.tolist() if is_array(seed) else seed
    if isinstance(given, int | np.integer) and 0 <= given < 2**64:
        return int(given), SeedSequence(int(given))
    theirs = np.random.default_rng(given)
    key, sequence = int(theirs.integers(2**64, dtype=np.uint64)), theirs.bit_generator.seed_seq
    return key, sequence if isinstance(sequence, SeedSequence) else SeedSequence(key)


class BitGenerator:
    """The base of `Philox`, which is the only kind that runs on a device."""

    seed_seq: SeedSequence
    _words: np.ndarray[Any, np.dtype[np.uint64]]  # a tp_generator: the key, and the counter

    def __init__(self, seed: Seed = None) -> None:
        raise NotImplementedError("BitGenerator is a base class; use Philox")

    @property
    def _state_words(self) -> np.ndarray[Any, np.dtype[np.uint64]]:
        """The words, for anything but a draw, which alone `jit` can replay."""
        _core.jit_note_generator_state()
        return self._words

    @property
    def state(self) -> dict[str, Any]:
        """The key and the counter, as plain numbers. Assign it to go back there."""
        key, counter = self._state_words.tolist()
        return {"bit_generator": NAME, "state": {"key": key, "counter": counter}}

    @state.setter
    def state(self, saved: Mapping[str, Any]) -> None:
        if not isinstance(saved, Mapping):
            raise TypeError(f"a state must be a dict, not {type(saved)}")
        if saved.get("bit_generator") != NAME:
            raise ValueError(f"the state must be of {NAME}, not of {saved.get('bit_generator')}")
        self._state_words[:] = [_word(name, saved["state"][name]) for name in ("key", "counter")]

    def spawn(self, n_children: int) -> list[Self]:
        """Independent streams, from the children of `seed_seq`."""
        _core.jit_note_generator_state()
        return [type(self)(child) for child in self.seed_seq.spawn(n_children)]

    def random_raw(self, size: Shape | None = None, output: bool = True) -> Array | None:
        """Words of 64 random bits, on the default device. Without `output`, it only moves on."""
        words = _core.random_integers(
            self._words, handle_of(None), to_code(np.uint64), shape_for(size), 0, 2**64 - 1
        )
        return sized(words, size) if output else None


class Philox(BitGenerator):
    """Philox4x32-10, with a key and a counter of 64 bits each. NumPy's is the wider 4x64."""

    def __init__(
        self, seed: Seed = None, counter: int | None = None, key: int | None = None
    ) -> None:
        if seed is not None and key is not None:
            raise ValueError("give a seed or a key, not both")
        start, self.seed_seq = _key_and_sequence(seed if key is None else _word("key", key))
        self._words = np.array([start, _word("counter", counter or 0)], np.uint64)

    def advance(self, delta: int) -> Self:
        """Moves on by so many blocks of 128 bits."""
        self._state_words[1] = (int(self._words[1]) + operator.index(delta)) % 2**64
        return self

    def jumped(self, jumps: int = 1) -> Self:
        """A stream that never meets this one. A jump changes the key."""
        key, counter = self._state_words.tolist()
        return type(self)(key=(key + operator.index(jumps) * _JUMP) % 2**64, counter=counter)
