"""What kernels call, as it works with no decorator. That is also what it means in a kernel."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from .. import _kernel
from .._array import Array
from .._convert import asarray, to_numpy
from .._views import broadcast_arrays

__all__ = [
    "associative_reduce", "associative_scan", "atomic_add", "atomic_and",
    "atomic_compare_exchange", "atomic_exchange", "atomic_max", "atomic_min", "atomic_mul",
    "atomic_or", "atomic_xor", "fast_exp2", "fma", "grid", "random_bits",
    "random_normal", "random_uniform", "tiles",
]  # fmt: skip

# ---- Loops ----


class _Tiles(Iterator[slice]):
    def __init__(self, starts: range, size: int, stop: int) -> None:
        self._starts, self._size, self._stop = starts, size, stop

    def __next__(self) -> slice:
        if not self._starts:
            raise StopIteration
        start, self._starts = self._starts[0], self._starts[1:]
        return slice(start, min(start + self._size, self._stop))

    def __reversed__(self) -> _Tiles:
        return _Tiles(self._starts[::-1], self._size, self._stop)


def tiles(
    first: SupportsIndex, second: SupportsIndex, third: SupportsIndex | None = None, /
) -> Iterator[slice]:
    """`tiles(stop, size)` or `tiles(start, stop, size)`: slices, the last one cut short."""
    given = (0, first, second) if third is None else (first, second, third)
    start, stop, size = map(operator.index, given)
    if size < 1:
        raise ValueError("a tile's size must be positive")
    return _Tiles(range(start, stop, size), size, stop)


def grid(
    *shape: Any, tile: int | Sequence[int | None] | None = None, independent: bool = False
) -> Iterator[Any]:
    """A kernel's parallel loop, whose trips must not depend on their order.

    It gives integers, or slices on the axes that `tile` has a size for. For several axes, or a
    shape that is a tuple, it gives tuples of those. `independent=True` promises that the order
    makes no difference, where the compiler cannot show it.
    """
    gives_tuples = len(shape) != 1 or isinstance(shape[0], tuple | list)
    lengths = shape[0] if len(shape) == 1 and gives_tuples else shape
    sizes = tile if isinstance(tile, Sequence) else [tile] * len(lengths)
    if len(sizes) != len(lengths):
        raise ValueError(f"a grid of {len(lengths)} axes has {len(sizes)} sizes of tile")
    pairs = zip(lengths, sizes, strict=True)
    axes = [range(length) if size is None else tiles(length, size) for length, size in pairs]
    return itertools.product(*axes) if gives_tuples else iter(axes[0])


# ---- Atomics ----


def _on_host(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_on_host, value))
    return to_numpy(value) if isinstance(value, Array) else value


def _update(combine: Callable[..., Any], array: Any, index: Any, *values: Any) -> Any:
    """Updates the elements one at a time, so that one which is named twice is updated twice."""
    shape, dtype, key = array.shape, array.dtype, _on_host(index)
    every = [np.broadcast_to(axis, shape) for axis in np.indices(shape, sparse=True)]
    places = tuple(np.asarray(axis[key]) for axis in every)
    old = np.array(_on_host(array[index]))
    operands = []
    for value in map(_on_host, values):
        if dtype.kind in "biu" and np.asarray(value).dtype.kind not in "biu":
            raise TypeError(f"an atomic cannot put a float in an array of {dtype}")
        converted = dtype.type(value) if type(value) is int else np.asarray(value).astype(dtype)
        operands.append(np.broadcast_to(converted, old.shape))
    latest: dict[tuple[int, ...], Any] = {}
    with np.errstate(all="ignore"):
        for at in np.ndindex(old.shape):
            place = tuple(int(axis[at]) for axis in places)
            old[at] = latest.get(place, old[at])
            latest[place] = combine(old[at], *(operand[at] for operand in operands))
    for place, value in latest.items():
        array[place] = value
    return (asarray(old, device=array.device) if isinstance(array, Array) else old)[()]


def _atomic(name: str, combine: Callable[[Any, Any], Any], what: str) -> Callable[..., Any]:
    def atomic(array: Any, index: Any, value: Any) -> Any:
        return _update(combine, array, index, value)

    atomic.__name__ = atomic.__qualname__ = name
    atomic.__doc__ = f"Replaces `array[index]` by {what}, in one step, and gives the old value."
    return atomic


atomic_add = _atomic("atomic_add", np.add, "its sum with the value")
atomic_mul = _atomic("atomic_mul", np.multiply, "its product with the value")
atomic_min = _atomic("atomic_min", np.minimum, "the lesser of it and the value")
atomic_max = _atomic("atomic_max", np.maximum, "the greater of it and the value")
atomic_and = _atomic("atomic_and", np.bitwise_and, "its `&` with the value")
atomic_or = _atomic("atomic_or", np.bitwise_or, "its `|` with the value")
atomic_xor = _atomic("atomic_xor", np.bitwise_xor, "its `^` with the value")
atomic_exchange = _atomic("atomic_exchange", lambda old, new: new, "the value")


def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Stores the value at `array[index]` if that has the expected bits, and gives the old value."""

    def swap(old: Any, wanted: Any, new: Any) -> Any:
        return new if old.tobytes() == wanted.tobytes() else old

    return _update(swap, array, index, expected, value)


# ---- Scans and reductions by a function ----


def _scanned(combine: Callable[[Any, Any], Any], arrays: Any, axis: int) -> list[Any]:
    """With that axis first. Each round combines elements twice as far apart as the last did."""
    in_tuples = isinstance(arrays, tuple | list)
    given = arrays if in_tuples else [arrays]
    parts = [np.moveaxis(array, axis, 0).copy() for array in np.broadcast_arrays(*given)]
    distance = 1
    while distance < len(parts[0]):
        sides = [
            tuple(part[cut] for part in parts) for cut in (slice(-distance), slice(distance, None))
        ]
        results = combine(*sides) if in_tuples else [combine(sides[0][0], sides[1][0])]
        parts = [part.copy() for part in parts]
        for part, result in zip(parts, results, strict=True):
            part[distance:] = result
        distance *= 2
    return parts


def associative_scan(combine: Callable[[Any, Any], Any], arrays: Any, axis: int = 0) -> Any:
    """The running results of `combine(earlier, later)` along an axis.

    The function is associative and elementwise. If `arrays` is a tuple, it takes and gives tuples.
    """
    parts = [np.moveaxis(part, 0, axis) for part in _scanned(combine, arrays, axis)]
    return tuple(parts) if isinstance(arrays, tuple | list) else parts[0]


def associative_reduce(combine: Callable[[Any, Any], Any], arrays: Any, axis: int = 0) -> Any:
    """The last of `associative_scan`'s results, without that axis."""
    parts = _scanned(combine, arrays, axis)
    if not len(parts[0]):
        raise ValueError("an empty array has no reduction")
    return tuple(part[-1] for part in parts) if isinstance(arrays, tuple | list) else parts[0][-1]


# ---- Built-ins of the tile language ----


@cache
def _applying(call: str, count: int) -> _kernel.Kernel:
    tensors = "".join(f"x{at}: S[n], " for at in range(count))
    values = [f"load(x{at}[i])" for at in range(count)]
    return _kernel.kernel(
        f"kernel apply<S, T>({tensors}out y: T[n]) grid(n) "
        f"{{ let i = program_id(0); store(y[i], {call.format(*values)}); }}"
    )


def _apply(call: str, values: Sequence[Any], source: DTypeLike, dtype: DTypeLike) -> Any:
    """Runs tile text on each element. The result is NumPy's unless one of the values is ours."""
    ours = [value.device for value in values if isinstance(value, Array)]
    where = ours[0] if ours else "cpu"
    arrays = broadcast_arrays(*(asarray(value, source, device=where) for value in values))
    result = _applying(call, len(arrays))(*(array.reshape(-1) for array in arrays), T=dtype)
    return (result if ours else to_numpy(result)).reshape(arrays[0].shape)[()]


def fast_exp2(x: Any, /) -> Any:
    """`exp2` for a softmax. In a kernel its error grows with `x`, and a subnormal may be 0."""
    return np.exp2(x)


def fma(x1: Any, x2: Any, x3: Any, /) -> Any:
    """`x1 * x2 + x3`, rounded once. A kernel never contracts those two operations by itself."""
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in (x1, x2, x3)))
    return _apply("fma({}, {}, {})", (x1, x2, x3), dtype, dtype)


def _draw(call: str, seed: Any, counter: Any, dtype: DTypeLike) -> Any:
    if any(np.result_type(getattr(x, "dtype", x)).kind not in "iu" for x in (seed, counter)):
        raise TypeError("a seed and a counter are integers")
    return _apply(call, (seed, counter), np.int64, dtype)


def _float_type(dtype: DTypeLike) -> DTypeLike:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError("random numbers are float32 or float64")
    return dtype


def random_bits(seed: Any, counter: Any, /) -> Any:
    """A random `uint32` for each counter. The same seed and counter always give the same one."""
    return _draw("random_bits({}, {})", seed, counter, np.uint32)


def random_uniform(seed: Any, counter: Any, /, dtype: DTypeLike = np.float32) -> Any:
    """As `random_bits`, for a float from 0 up to 1."""
    return _draw("random_uniform({}, {}, T)", seed, counter, _float_type(dtype))


def random_normal(seed: Any, counter: Any, /, dtype: DTypeLike = np.float32) -> Any:
    """As `random_bits`, for a standard normal value."""
    return _draw("random_normal({}, {}, T)", seed, counter, _float_type(dtype))
