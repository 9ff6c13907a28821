"""Special functions of real arrays, under the names of `scipy.special`.

Floats keep their type, and integers give the device's default float.
"""

from __future__ import annotations

from typing import Any

from . import _core
from ._arguments import ArrayLike, Axes, as_axes, is_array
from ._array import Array
from ._convert import beside
from ._ufunc_options import apply
from ._ufunc_type import Ufunc
from ._ufuncs import erf, expm1, log1p

__all__ = [
    "beta", "betaln", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "expit",
    "expm1", "gamma", "gammaln", "gammasgn", "i0", "i0e", "log1p", "log_expit", "log_ndtr",
    "log_softmax", "logit", "logsumexp", "ndtr", "ndtri", "psi", "softmax", "xlog1py", "xlogy",
]  # fmt: skip


class _Special(Ufunc):
    """An elementwise function that pickles by its name in this module."""

    def __reduce__(self) -> Any:
        return self.__name__


def _elementwise(name: str, doc: str, arity: int = 1) -> Ufunc:
    function = getattr(_core, name)
    twin = "tanh" if arity == 1 else "hypot"  # NumPy's functions that take the same types

    def call(*values: Any, **options: Any) -> Any:
        if len(values) <= arity and not options:
            return function(*values)
        return apply(twin, function, values[:arity], *values[arity:], **options)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = doc
    return _Special(call, arity)


gamma = _elementwise("gamma", "The gamma function, which at a whole number n is (n - 1)!.")
gammaln = _elementwise("gammaln", "log(abs(gamma(x))).")
gammasgn = _elementwise("gammasgn", "The sign of gamma(x).")
digamma = psi = _elementwise("digamma", "The derivative of gammaln.")
beta = _elementwise("beta", "gamma(a) * gamma(b) / gamma(a + b).", 2)
betaln = _elementwise("betaln", "log(abs(beta(a, b))).", 2)
erfc = _elementwise("erfc", "1 - erf(x).")
erfcx = _elementwise("erfcx", "exp(x**2) * erfc(x).")
erfinv = _elementwise("erfinv", "The inverse of erf.")
erfcinv = _elementwise("erfcinv", "The inverse of erfc.")
ndtr = _elementwise("ndtr", "The chance that a standard normal value is below x.")
log_ndtr = _elementwise("log_ndtr", "log(ndtr(x)).")
ndtri = _elementwise("ndtri", "The inverse of ndtr.")
expit = _elementwise("expit", "The logistic function, 1 / (1 + exp(-x)).")
log_expit = _elementwise("log_expit", "log(expit(x)).")
logit = _elementwise("logit", "The inverse of expit, log(p / (1 - p)).")
entr = _elementwise("entr", "-x * log(x), which is 0 at 0, and -inf below.")
xlogy = _elementwise("xlogy", "x * log(y), which is 0 where x is.", 2)
xlog1py = _elementwise("xlog1py", "x * log1p(y), which is 0 where x is.", 2)
i0 = _elementwise("i0", "The modified Bessel function of the first kind, of order 0.")
i0e = _elementwise("i0e", "exp(-abs(x)) * i0(x).")


def logsumexp(
    a: ArrayLike,
    axis: Axes = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b * exp(a))), with no overflow. `return_sign` gives the sum's sign apart."""
    x = beside(a, b if is_array(b) else None)
    x = x if x.ndim else x[None]
    found = _core.signed_logsumexp(x, 1 if b is None else b, as_axes(axis), keepdims, return_sign)
    return tuple(found) if return_sign else found[0]


def softmax(x: ArrayLike, axis: Axes = None) -> Array:
    """exp(x) over its sum along some axes, or all."""
    return _core.softmax(x, as_axes(axis))


def log_softmax(x: ArrayLike, axis: Axes = None) -> Array:
    """log(softmax(x)), which stays finite where that is 0."""
    return _core.log_softmax(x, as_axes(axis))


def __dir__() -> list[str]:
    return __all__
