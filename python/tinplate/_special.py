"""The special function that NumPy has too."""

from . import _core
from ._arguments import ArrayLike
from ._array import Array


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    return _core.i0(x)[...]
