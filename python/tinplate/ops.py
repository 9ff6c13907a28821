"""Vector and matrix operations on float32 NumPy arrays: one call each, NumPy in and NumPy out."""

import numpy as np
from numpy.typing import NDArray

from . import _core, _device, _host
from ._device import DeviceLike

__all__ = ["MatrixOps", "VectorOps", "is_available"]

Floats = NDArray[np.float32]


def is_available(device: DeviceLike = None) -> bool:
    """Whether a device, by default the best, can be used."""
    try:
        _device.handle_of(device)
    except _core.DeviceError:
        return False
    return True


def _checked(x: Floats, rank: int) -> Floats:
    if not isinstance(x, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(x)}")
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array's mask would be ignored; fill it first")
    if x.dtype.name != "float32":
        raise TypeError(f"expected a float32 array, not {x.dtype}")
    if x.ndim != rank:
        raise ValueError(f"expected a {rank}D array, not a {x.ndim}D one of shape {x.shape}")
    return np.require(x, np.float32, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


class _Ops:
    _rank: int

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = _device.device(device)

    def _run(
        self, name: str, a: Floats, b: Floats, sizes: tuple[int, ...], shape: tuple[int, ...]
    ) -> Floats:
        result = _host.empty(shape, a.dtype)
        _core.host_op(name, self.device._handle, sizes, *map(_host.bytes_of, (a, b, result)))
        return result

    def _pair(self, name: str, a: Floats, b: Floats, *, to_number: bool = False) -> Floats:
        a, b = _checked(a, self._rank), _checked(b, self._rank)
        if a.shape != b.shape:
            raise ValueError(f"the arrays must have the same shape, not {a.shape} and {b.shape}")
        return self._run(name, a, b, a.shape, () if to_number else a.shape)

    def _scale(self, name: str, a: Floats, scalar: float) -> Floats:
        a = _checked(a, self._rank)
        if isinstance(scalar, str | bytes | np.ma.MaskedArray) or np.iscomplexobj(scalar):
            raise TypeError(f"expected a real number to scale by, not {type(scalar)}")
        return self._run(name, a, np.array(float(scalar), np.float32), a.shape, a.shape)


class VectorOps(_Ops):
    """Operations on 1D arrays, on one device."""

    _rank = 1

    def add(self, a: Floats, b: Floats) -> Floats:
        """a + b"""
        return self._pair("vector_add", a, b)

    def subtract(self, a: Floats, b: Floats) -> Floats:
        """a - b"""
        return self._pair("vector_subtract", a, b)

    def multiply(self, a: Floats, b: Floats) -> Floats:
        """a * b, for each element"""
        return self._pair("vector_multiply", a, b)

    def scale(self, a: Floats, scalar: float) -> Floats:
        """a * scalar"""
        return self._scale("vector_scale", a, scalar)

    def dot(self, a: Floats, b: Floats) -> float:
        """The sum of a * b."""
        return float(self._pair("vector_dot", a, b, to_number=True))


class MatrixOps(_Ops):
    """Operations on 2D arrays, on one device."""

    _rank = 2

    def matvec(self, A: Floats, x: Floats) -> Floats:
        """A @ x, for a vector x"""
        return self._product("matvec", _checked(A, 2), _checked(x, 1))

    def matmul(self, A: Floats, B: Floats) -> Floats:
        """A @ B"""
        return self._product("matmul", _checked(A, 2), _checked(B, 2))

    def transpose(self, A: Floats) -> Floats:
        """A.T, as a new row-major array"""
        A = _checked(A, 2)
        return self._run("transpose", A, A, A.shape, A.shape[::-1])

    def add(self, A: Floats, B: Floats) -> Floats:
        """A + B"""
        return self._pair("matrix_add", A, B)

    def scale(self, A: Floats, scalar: float) -> Floats:
        """A * scalar"""
        return self._scale("matrix_scale", A, scalar)

    def _product(self, name: str, a: Floats, b: Floats) -> Floats:
        if a.shape[1] != b.shape[0]:
            raise ValueError(
                f"the shapes {a.shape} and {b.shape} are incompatible: "
                "the columns of the first must match the length of the second"
            )
        return self._run(name, a, b, a.shape + b.shape[1:], a.shape[:1] + b.shape[1:])


def __dir__() -> list[str]:
    return __all__
