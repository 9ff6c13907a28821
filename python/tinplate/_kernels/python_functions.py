"""Python's built-in functions, and those of `math`. They give Python's own numbers."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from . import arithmetic, iterators, mixing, promotion, shapes
from .access import read
from .arithmetic import operate
from .code import Role, quoted
from .context import Context
from .integers import Integer
from .scalars import integer, is_whole, text_as, unchecked_integer, untyped
from .values import List, Number, Outside, Refusal, Text, Trips, Value, describe, is_array, is_known

Handler = Callable[..., Value]

# What is outside the domain of each of math's functions. NaN never is.
_DOMAINS = {
    "sqrt": "{0} < 0",
    "log1p": "{0} <= -1",
    "acosh": "{0} < 1",
    "atanh": "abs({0}) >= 1",
    "fmod": "(isinf({0}) && !isnan({1})) || ({1} == 0 && !isnan({0}))",
    "pow": arithmetic.HAS_NO_REAL_POWER,
    **dict.fromkeys(("log", "log2", "log10"), "{0} <= 0"),
    **dict.fromkeys(("acos", "asin"), "abs({0}) > 1"),
    **dict.fromkeys(("cos", "sin", "tan"), "isinf({0})"),
}
_OVERFLOWING = "cosh", "exp", "exp2", "expm1", "pow", "sinh"


def scalar(ctx: Context, value: Value) -> Value:
    value = read(ctx, value)
    ctx.types.of(value)
    if is_array(value):
        raise Refusal("expected a number, but this is an array", TypeError)
    return value


def _real(ctx: Context, x: Value, /) -> Number:
    return Number(text_as(ctx, scalar(ctx, x), ctx.types.real), ctx.types.real, is_weak=True)


def _rounded(how: str, ctx: Context, x: Value, /) -> Value:
    """`int`, `round` and their kin in `math`."""
    x = scalar(ctx, x)
    if is_whole(x) or (promotion.is_weak(x) and ctx.types.of(x) == "bool"):
        return unchecked_integer(ctx, x).plain
    whole = arithmetic.elementwise(ctx, how, x)
    if promotion.kind(whole.dtype) == promotion.REAL:
        size = f"abs({text_as(ctx, whole, promotion.wide(whole.dtype))})"
        ctx.check(f"{size} < {2.0**63}", ValueError, whole, " is no integer of 64 bits")
    return ctx.atom(f"i64({whole.text})")


def _extreme(name: str, ctx: Context, first: Value, /, *others: Value) -> Value:
    """Python's `min` and `max` keep the first of equals, and so a NaN only if it comes first."""

    def pick(a: Value, b: Value) -> Value:
        if all(isinstance(value, int | Integer) for value in (a, b)):
            return ctx.prover.extreme(name, integer(ctx, a), integer(ctx, b)).plain
        wins = operate(ctx, "greater" if name == "max" else "less", b, a)
        if is_known(wins):
            return b if wins else a
        dtype, others = mixing.joined_type(ctx, [a, b], widens=True)
        texts = ", ".join(mixing.joined_text(ctx, value, dtype) for value in (b, a))
        result = Number(ctx.let(f"where({wins.text}, {texts})"), dtype, others=others)
        return untyped(ctx, result) if promotion.is_weak(a) and promotion.is_weak(b) else result

    if not others:
        return ctx.call_form(f"python_{name}", first)
    return reduce(pick, (scalar(ctx, value) for value in (first, *others)))


def _length(ctx: Context, value: Value, /) -> Value:
    source = iterators.as_trips(ctx, value)
    if isinstance(value, Trips) and not value.is_range:
        raise Refusal("an iterator has no length", TypeError)
    return (
        len(source) if isinstance(source, tuple) else ctx.prover.at_least_zero(source.count).plain
    )


def _is_instance(ctx: Context, value: Value, kinds: Value, /) -> bool:
    wanted = kinds if isinstance(kinds, tuple) else (kinds,)
    if isinstance(value, Outside):
        value = value.value
    elif promotion.is_weak(value):
        value = {"bool": False, "i64": 0}.get(ctx.types.of(value), 0.0)
    elif not isinstance(value, tuple | slice) and not is_known(value):
        if not set(wanted) <= {tuple, list, slice, str, type(None)}:
            raise Refusal("isinstance cannot tell what kind of array this is")
        return False
    if not is_known(kinds) or (isinstance(value, tuple) and list in wanted and tuple not in wanted):
        raise Refusal("isinstance cannot tell that in a kernel")
    return isinstance(value, kinds)


def message_parts(ctx: Context, value: Value) -> list[str | Number]:
    """What `str` gives, in pieces."""
    if is_known(value):
        return [str(value)]
    if isinstance(value, Text):
        return [part for member in value.parts for part in message_parts(ctx, member)]
    if isinstance(value, tuple | slice):
        is_slice = isinstance(value, slice)
        members = (value.start, value.stop, value.step) if isinstance(value, slice) else value
        parts: list[str | Number] = ["slice(" if is_slice else "("]
        for at, member in enumerate(members):
            parts += [", "] * (at > 0)
            parts += [repr(member)] if isinstance(member, str) else message_parts(ctx, member)
        return [*parts, ",)" if len(members) == 1 else ")"]
    if not promotion.is_number(value):
        raise Refusal(f"a kernel cannot show {describe(value)}")
    value = read(ctx, value)
    dtype = ctx.types.of(value)
    return [Number(text_as(ctx, value, dtype), dtype, getattr(value, "axes", ()))]


def _emit_print(ctx: Context, parts: list[str | Number]) -> None:
    texts = [quoted(part) if isinstance(part, str) else part.text for part in parts if part]
    if texts:
        ctx.emit(f'print({", ".join(texts)}, sep="", end="");', Role.EFFECT)


def _print(
    ctx: Context, /, *values: Value, sep: Value = " ", end: Value = "\n", flush: Value = False
) -> None:
    if not all(isinstance(option, str) for option in (sep, end)):
        raise Refusal("print's `sep` and `end` must be constant strings")
    parts: list[str | Number] = []
    for at, value in enumerate(values):
        parts += [sep] * (at > 0) + message_parts(ctx, value)
    done: list[str | Number] = []
    for part in (*parts, end):
        if isinstance(part, Number) and not all(shapes.is_full(ctx, a) for a in part.axes):
            _emit_print(ctx, done)
            _print_lanes(ctx, part, [])
            done = []
        elif isinstance(part, str) and done and isinstance(done[-1], str):
            done[-1] += part
        else:
            done.append(part)
    _emit_print(ctx, done)


def _print_lanes(ctx: Context, tile: Number, places: list[str]) -> None:
    """A tile with padding goes an element at a time."""
    if len(places) == len(tile.axes):
        _emit_print(ctx, [Number(ctx.let(f"{tile.text}[{', '.join(places)}]"), tile.dtype)])
        return
    place, left = ctx.fresh(), len(tile.axes) - len(places) - 1
    _emit_print(ctx, ["["])
    with ctx.inside(ctx.block(f"for {place} in range({tile.axes[len(places)].length.text})").items):
        with ctx.inside(ctx.block(f"if {place} > 0").items):
            _emit_print(ctx, ["\n" * left + " " * (len(places) + 1 if left else 1)])
        _print_lanes(ctx, tile, [*places, place])
    _emit_print(ctx, ["]"])


def _of_math(name: str, ctx: Context, /, *values: Value) -> Value:
    if len(values) != arithmetic.ARITY.get(name, 2 if name == "fmod" else 1):
        raise Refusal(f"in a kernel, math's {name} cannot take {len(values)} arguments")
    values = tuple(scalar(ctx, value) for value in values)

    def work() -> Number:
        reals = [_real(ctx, value) for value in values]
        return arithmetic.elementwise(ctx, name, *reals)  # type: ignore[no-any-return]

    if name in arithmetic.ARITY:
        result = arithmetic.on_pythons_numbers(ctx, values, work)
    else:
        result = replace(ctx.call_form(name, *(_real(ctx, x) for x in values)), is_weak=True)
    if name in _DOMAINS:
        outside = _DOMAINS[name].format(*(_real(ctx, value).text for value in values))
        ctx.check(f"!({outside})", ValueError, f"math domain error, in {name}")
    if name in _OVERFLOWING:
        arithmetic.check_range(ctx, values, result, f"math range error, in {name}")
    return result


def _logarithm(ctx: Context, x: Value, base: Value = None, /) -> Value:
    natural = _of_math("log", ctx, x)
    return natural if base is None else operate(ctx, "divide", natural, _of_math("log", ctx, base))


def _hypot(ctx: Context, /, *values: Value) -> Value:
    return reduce(partial(_of_math, "hypot", ctx), values if values[1:] else (*values, 0, 0))


def _gcd(ctx: Context, a: Value, b: Value, /) -> Value:
    return untyped(ctx, arithmetic.elementwise(ctx, "gcd", integer(ctx, a), integer(ctx, b)))


def _form(name: str, ctx: Context, /, *args: Value, **named: Value) -> Value:
    return ctx.call_form(name, *args, **named)


BUILT_IN: dict[str, Handler] = {
    "abs": lambda ctx, x, /: operate(ctx, "abs", x),
    "bool": lambda ctx, x, /: arithmetic.truth(ctx, x),
    "divmod": lambda ctx, a, b, /: tuple(
        operate(ctx, n, a, b) for n in ("floor_divide", "remainder")
    ),
    "enumerate": iterators.enumerated,
    "float": _real,
    "int": partial(_rounded, "trunc"),
    "isinstance": _is_instance,
    "len": _length,
    "list": lambda ctx, x, /: List(iterators.members(ctx, x)),
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "pow": lambda ctx, a, b, /: operate(ctx, "pow", a, b),
    "print": _print,
    "range": iterators.counted,
    "reversed": iterators.backwards,
    "round": partial(_rounded, "round"),
    "slice": lambda ctx, first, /, *others: slice(first, *others),
    "tuple": lambda ctx, x, /: tuple(iterators.members(ctx, x)),
    "zip": iterators.zipped,
    **{name: partial(_form, f"python_{name}") for name in ("all", "any", "sum")},
}

_REAL_FUNCTIONS = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf exp exp2
expm1 fabs fmod isfinite isinf isnan log10 log1p log2 pow sin sinh sqrt tan tanh"""
MATH: dict[str, Handler] = {
    **{name: partial(_of_math, name) for name in _REAL_FUNCTIONS.split()},
    **{name: partial(_rounded, name) for name in ("ceil", "floor", "trunc")},
    "degrees": lambda ctx, x, /: operate(ctx, "multiply", _real(ctx, x), 180 / math.pi),
    "radians": lambda ctx, x, /: operate(ctx, "multiply", _real(ctx, x), math.pi / 180),
    "gcd": _gcd,
    "hypot": _hypot,
    "log": _logarithm,
    "prod": partial(_form, "python_prod"),
}
