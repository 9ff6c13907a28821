"""The special function that NumPy has too."""

from . import _core
from ._arguments import ArrayLike
from ._array import Array


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    y = _core.i0(x)
    return y if y.ndim else _core.copy(y)  # NumPy gives no scalar here
