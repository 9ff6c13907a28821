"""Conversions between the kinds of number, as NumPy makes them."""

from __future__ import annotations

import numpy as np

from . import promotion
from .context import Context
from .integers import Integer
from .promotion import BOOL, WHOLE
from .values import Number, Refusal, Value, describe

_MOST_TERMS, _MOST_IN_SIGNATURE = 10, 100  # counting each atom of each term


def is_whole(value: Value) -> bool:
    """Whether it is an integer scalar."""
    if isinstance(value, Number):
        return not value.axes and promotion.kind(value.dtype) == WHOLE
    return isinstance(value, int | np.integer | Integer) and not isinstance(value, bool)


def integer(ctx: Context, value: Value) -> Integer:
    """What Python's `operator.index` gives."""
    if isinstance(value, Integer):
        for test in ctx.overflows.get(value, ()):
            ctx.check(test, OverflowError, "a Python integer does not fit in a kernel's 64 bits")
        return value
    if isinstance(value, int | np.integer):
        return Integer.of(int(value))
    is_flag = isinstance(value, Number) and value.is_weak and value.dtype == "bool"
    if not (is_whole(value) or is_flag):
        raise Refusal(f"expected an integer, but this is {describe(value)}", TypeError)
    if value.whole:
        return value.whole  # type: ignore[no-any-return]
    result = ctx.atom(value.text if value.dtype == "i64" else f"i64({value.text})")
    result.latest.bits = min(promotion.bits(value.dtype), 63)
    if is_flag:
        ctx.prover.learn(result, -result + 1, lasting=True)
    elif value.dtype not in ("i64", "u64"):
        low, high = promotion.limits(value.dtype)
        # The bounds of a wide type would only lead to assumptions that are never true.
        ctx.prover.learn(*[result] * (low == 0), *[-result + high] * (high < 2**16), lasting=True)
    return result


def known_integer(value: Value, what: str) -> int:
    if not isinstance(value, int | np.integer):
        raise Refusal(f"{what} must be a constant integer, but it is {describe(value)}")
    return int(value)


def bounded(ctx: Context, value: Integer) -> Integer | int:
    """A polynomial that has grown long is named, so that the next one stays short."""
    most = _MOST_IN_SIGNATURE if value.in_signature else _MOST_TERMS
    is_long = sum(map(len, value.terms)) > most
    is_large = value.atoms and any(abs(factor) >= 2**63 for factor in value.terms.values())
    if is_large:
        raise Refusal("this integer does not fit in 64 bits", OverflowError)
    return ctx.atom(value.text) if is_long else value.plain


def check_fits(ctx: Context, value: Integer, dtype: str) -> None:
    """NumPy refuses a Python integer that the type cannot hold."""
    low, high = promotion.limits(dtype)
    tests = []
    if low > -(2**63) and not ctx.prover.holds(value - low):
        tests.append(f"{value.text} >= {low}")
    if high < 2**63 - 1 and not ctx.prover.holds(-value + high):
        tests.append(f"{value.text} <= {high}")
    if tests:
        bounds = f" is out of bounds for {promotion.numpy_type(dtype)}"
        ctx.check(" && ".join(tests), OverflowError, "Python integer ", value, bounds)


def text_as(ctx: Context, value: Value, dtype: str) -> str:
    """The text of a scalar, or of a tile's contents, in a type. It needs no brackets."""
    ctx.types.of(value)
    if isinstance(value, Number):
        return value.text if value.dtype == dtype else ctx.let(f"{dtype}({value.text})")
    if not isinstance(value, Integer):
        return promotion.literal(value, dtype)
    integer(ctx, value)
    if promotion.kind(dtype) == WHOLE:
        check_fits(ctx, value, dtype)
    is_typed = any(atom.host or not atom.in_signature for atom in value.atoms)
    return ctx.let(value.text if dtype == "i64" and is_typed else f"{dtype}({value.text})")


def typed(ctx: Context, value: Value) -> Number:
    """Any scalar or tile as one of NumPy's, and not one of Python's."""
    if isinstance(value, Number) and not value.is_weak:
        return value
    dtype = ctx.types.of(value)
    return Number(text_as(ctx, value, dtype), dtype)


def untyped(ctx: Context, value: Value) -> Value:
    """A scalar as one of Python's, as `item` gives it."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, Number) or value.is_weak:
        return value
    kind = promotion.kind(value.dtype)
    if kind == WHOLE:
        return integer(ctx, value)
    dtype = "bool" if kind == BOOL else ctx.types.real
    return Number(text_as(ctx, value, dtype), dtype, is_weak=True)
