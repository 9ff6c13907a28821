"""The library's table of elementwise functions, under the standard's names and NumPy's."""

from . import _core
from ._ufunc_options import ufunc
from ._ufunc_type import Ufunc

# NumPy's names for some of them.
_ALIASES = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "bitwise_not": "bitwise_invert",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
    "mod": "remainder",
    "power": "pow",
    "true_divide": "divide",
    "fix": "trunc",
    "degrees": "rad2deg",
    "radians": "deg2rad",
}

_TABLE = {name: Ufunc(getattr(_core, name), 1) for name in _core.unary_names.split()}
_TABLE |= {name: Ufunc(getattr(_core, name), 2) for name in _core.binary_names.split()}
_TABLE |= {name: ufunc(getattr(_core, name), 1) for name in _core.compound_unary_names.split()}
_TABLE |= {name: ufunc(getattr(_core, name), 2) for name in _core.compound_binary_names.split()}
_TABLE |= {alias: _TABLE[name] for alias, name in _ALIASES.items()}
del _TABLE["round"], _TABLE["sinc"]  # which are no ufuncs in NumPy
globals().update(_TABLE)
__all__ = list(_TABLE)
