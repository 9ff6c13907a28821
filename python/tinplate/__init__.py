"""Write a kernel or an array expression once, and run it on a GPU or the CPU."""

from numpy import bool, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64, e, inf, nan, newaxis, pi

from . import _core, _dtypes
from ._array import Array, asarray, to_numpy
from ._core import CompileError, DeviceError, Error, abs, acos, acosh, add, ascontiguousarray, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, copy, copysign, cos, cosh, divide, equal, erf, eval, exp, expm1, floor, floor_divide, greater, greater_equal, hypot, isfinite, isinf, isnan, less, less_equal, log, log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or, logical_xor, matmul, matrix_transpose, maximum, minimum, multiply, negative, nextafter, not_equal, positive, pow, reciprocal, remainder, round, sign, signbit, sin, sinh, sqrt, square, subtract, tan, tanh, trunc, where
from ._creation import arange, array, empty, empty_like, full, full_like, load, ones, ones_like, save, zeros, zeros_like
from ._device import Device, configure, device, devices, stats, synchronize
from ._functions import all, any, argmax, argmin, astype, broadcast_to, expand_dims, max, mean, min, permute_dims, prod, reshape, sum, transpose
from ._kernel import Kernel, kernel
from ._native import Local, Module, NativeKernel, compile
from ._queue import Commands, Event, Queue, Timer

__version__ = _core.version

# NumPy's names for some of the standard's functions.
absolute = abs
amax = max
amin = min
power = pow
true_divide = divide
mod = remainder

# fmt: off
__all__ = [
    "Array", "Commands", "CompileError", "Device", "DeviceError", "Error", "Event", "Kernel",
    "Local", "Module", "NativeKernel", "Queue", "Timer", "abs", "absolute", "acos", "acosh", "add",
    "all", "amax", "amin", "any", "arange", "argmax", "argmin", "array", "asarray",
    "ascontiguousarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "bool", "broadcast_to", "ceil", "compile", "configure", "copy", "copysign", "cos", "cosh",
    "device", "devices", "divide", "e", "empty", "empty_like", "equal", "erf", "eval", "exp",
    "expand_dims", "expm1", "float16", "float32", "float64", "floor", "floor_divide", "full",
    "full_like", "greater", "greater_equal", "hypot", "inf", "int16", "int32", "int64", "int8",
    "isfinite", "isinf", "isnan", "kernel", "less", "less_equal", "load", "log", "log10", "log1p",
    "log2", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "matmul",
    "matrix_transpose", "max", "maximum", "mean", "min", "minimum", "mod", "multiply", "nan",
    "negative", "newaxis", "nextafter", "not_equal", "ones", "ones_like", "permute_dims", "pi",
    "positive", "pow", "power", "prod", "reciprocal", "remainder", "reshape", "round", "save",
    "sign", "signbit", "sin", "sinh", "sqrt", "square", "stats", "subtract", "sum", "synchronize",
    "tan", "tanh", "to_numpy", "transpose", "true_divide", "trunc", "uint16", "uint32", "uint64",
    "uint8", "where", "zeros", "zeros_like",
]
# fmt: on


def __getattr__(name: str) -> type:
    if name == "bfloat16":
        return _dtypes.from_code(_dtypes.to_code(name)).type
    raise AttributeError(f"module 'tinplate' has no attribute {name!r}")


configure()
