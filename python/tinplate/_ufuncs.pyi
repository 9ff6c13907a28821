from typing import Any, Protocol

from numpy.typing import DTypeLike

from ._arguments import ArrayLike, Axes, Casting
from ._array import Array

class _Unary(Protocol):
    def __call__(
        self,
        x: ArrayLike,
        /,
        out: Array | None = None,
        *,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Casting = "same_kind",
        order: str = "K",
    ) -> Array: ...

class _Binary(Protocol):
    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Array | None = None,
        *,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Casting = "same_kind",
        order: str = "K",
    ) -> Array: ...
    def outer(self, x1: ArrayLike, x2: ArrayLike, /, **options: Any) -> Array: ...
    def reduce(self, array: ArrayLike, axis: Axes = 0, *others: Any, **options: Any) -> Array: ...
    def accumulate(
        self, array: ArrayLike, axis: int = 0, *others: Any, **options: Any
    ) -> Array: ...
    def reduceat(
        self, array: ArrayLike, indices: ArrayLike, axis: int = 0, *others: Any, **options: Any
    ) -> Array: ...
    def at(self, x: Array, indices: Any, values: ArrayLike, /) -> None: ...

bitwise_count: _Unary
cbrt: _Unary
deg2rad: _Unary
degrees: _Unary
exp2: _Unary
fabs: _Unary
rad2deg: _Unary
radians: _Unary
rint: _Unary
spacing: _Unary
float_power: _Binary
fmax: _Binary
fmin: _Binary
fmod: _Binary
gcd: _Binary
heaviside: _Binary
lcm: _Binary
ldexp: _Binary
logaddexp2: _Binary
abs: _Unary
absolute: _Unary
acos: _Unary
acosh: _Unary
arccos: _Unary
arccosh: _Unary
arcsin: _Unary
arcsinh: _Unary
arctan: _Unary
arctanh: _Unary
asin: _Unary
asinh: _Unary
atan: _Unary
atanh: _Unary
bitwise_invert: _Unary
bitwise_not: _Unary
ceil: _Unary
cos: _Unary
cosh: _Unary
erf: _Unary
exp: _Unary
expm1: _Unary
fix: _Unary
floor: _Unary
invert: _Unary
isfinite: _Unary
isinf: _Unary
isnan: _Unary
log: _Unary
log10: _Unary
log1p: _Unary
log2: _Unary
logical_not: _Unary
negative: _Unary
positive: _Unary
reciprocal: _Unary
sign: _Unary
signbit: _Unary
sin: _Unary
sinh: _Unary
sqrt: _Unary
square: _Unary
tan: _Unary
tanh: _Unary
trunc: _Unary

add: _Binary
arctan2: _Binary
atan2: _Binary
bitwise_and: _Binary
bitwise_left_shift: _Binary
bitwise_or: _Binary
bitwise_right_shift: _Binary
bitwise_xor: _Binary
copysign: _Binary
divide: _Binary
equal: _Binary
floor_divide: _Binary
greater: _Binary
greater_equal: _Binary
hypot: _Binary
left_shift: _Binary
less: _Binary
less_equal: _Binary
logaddexp: _Binary
logical_and: _Binary
logical_or: _Binary
logical_xor: _Binary
maximum: _Binary
minimum: _Binary
mod: _Binary
multiply: _Binary
nextafter: _Binary
not_equal: _Binary
pow: _Binary
power: _Binary
remainder: _Binary
right_shift: _Binary
subtract: _Binary
true_divide: _Binary
