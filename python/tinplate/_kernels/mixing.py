"""Values that have one type on some paths and another on others, as `min(x[i], 200)` has.

A kernel gives such a value one type that holds them all. That changes the result only where an
integer would wrap in one type and not in the other, or where a float cannot hold an integer. So the
value notes its other types, and those cases are refused or checked.
"""

import math

from . import promotion
from .context import Context
from .integers import Integer
from .promotion import REAL, WHOLE, bits, is_weak, kind
from .scalars import text_as
from .values import Number, Others, Refusal, Value

_CAN_WRAP = """add subtract multiply negative square pow bitwise_invert bitwise_left_shift fma"""


def _others_of(value: Value) -> Others:
    return value.others if isinstance(value, Number) else Others()


def constant_of(value: Value) -> int | None:
    """The value, on the paths where it is a Python int, if that is known."""
    return value if isinstance(value, int) else _others_of(value).constant


def _is_narrow(dtype: str) -> bool:
    return kind(dtype) != REAL and bits(dtype) < 32


def joined_type(ctx: Context, values: list[Value], widens: bool = False) -> tuple[str, Others]:
    """A Python int that is no constant must fit the type, unless that `widens` to hold it."""
    dtype, constants = ctx.types.common(values), [v for v in values if type(v) is int]
    if kind(dtype) == WHOLE:
        low, high = promotion.limits(dtype)
        is_unsure = widens and _is_narrow(dtype) and any(isinstance(v, Integer) for v in values)
        if is_unsure or not all(low <= value <= high for value in constants):
            dtype = "i64"
    elif not all(promotion.is_exact(value, dtype) for value in constants):
        dtype = ctx.types.real
    for wider in ("f32", ctx.types.real):
        reals = [value for value in values if type(value) is float and math.isfinite(value)]
        if any(promotion.literal(value, dtype).endswith(("inf)", "nan)")) for value in reals):
            dtype = wider
    own = {_others_of(v).narrower or ctx.types.of(v) for v in values if not is_weak(v)} - {dtype}
    narrower = min(filter(_is_narrow, own), key=promotion.NAMES.index, default=None)
    wraps_soon = kind(dtype) == WHOLE and (bits(dtype) < 32 or dtype == "u32")
    may_be_int = wraps_soon and any(is_weak(v) or _others_of(v).may_be_int for v in values)
    ints = {constant_of(v) for v in values if is_weak(v) or _others_of(v).may_be_int}
    return dtype, Others(
        narrower, may_be_int, ints.pop() if may_be_int and len(ints) == 1 else None
    )


def joined_text(ctx: Context, value: Value, dtype: str) -> str:
    text, own = text_as(ctx, value, dtype), ctx.types.of(value)
    is_scalar = isinstance(value, Number) and not value.axes
    if is_scalar and kind(own) == WHOLE and kind(dtype) == REAL and bits(own) >= bits(dtype):
        message = " would be rounded, as on other paths this is a float; use one type"
        ctx.check(f"{own}({text}) == {value.text}", ValueError, value, message)
    return text


def with_other_types(values: list[Value]) -> tuple[list[Value], list[Value]] | None:
    """Stand-ins for operands with their narrower types, and for those that are Python's ints."""
    others = [_others_of(value) for value in values]
    if all(own == Others() for own in others):
        return None
    pairs = list(zip(values, others, strict=True))
    narrow = [Number("", own.narrower) if own.narrower else value for value, own in pairs]
    return narrow, [0 if own.may_be_int else value for value, own in pairs]


def check_narrower(name: str, narrower: str, dtype: str) -> str | None:
    """Gives the result's narrower type."""
    if narrower == dtype or not _is_narrow(narrower):
        return None
    if name in _CAN_WRAP.split():
        types = " on some paths and ".join(str(promotion.numpy_type(t)) for t in (narrower, dtype))
        raise Refusal(f"this is {types} on others, which would matter; give it one type")
    return narrower


def check_no_wrap(ctx: Context, name: str, result: Number, exact: str) -> None:
    """For an operation that on some paths is on Python's ints. `exact` is its text in 64 bits."""
    if name in _CAN_WRAP.split():
        dtype = promotion.numpy_type(result.dtype)
        message = f"this wraps as {dtype}, but on some paths it is a Python int; give it one type"
        ctx.check(f"i64({result.text}) == {ctx.let(exact)}", ValueError, message)
