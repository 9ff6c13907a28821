"""Arithmetic on Python's integers, which in a kernel have 64 bits.

A result that might not fit is noted with the test that it does. Sums, products and bitwise
operations pass such tests on, and a mask drops them, since the low bits are right in any case. Any
other use of the value makes the kernel check them.
"""

import math

from .context import Context
from .integers import ONE, ZERO, Atom, Integer, same
from .promotion import literal
from .scalars import bounded, integer, text_as, unchecked_integer
from .values import Value

_MOST = 2**63 - 1
_MOST_AS_FLOAT = "9.2233e18"
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_KEEP_LOW_BITS = {"add", "subtract", "multiply", "negative", "bitwise_invert", *_BITWISE}


def _bits(ctx: Context, value: Integer) -> float:
    """An estimate of its size, which takes arrays and loops to be of sizes that can be run."""

    def of(atom: Atom) -> int:
        if atom.bits < 63 or not atom.host:
            return min(atom.bits, 63)
        is_small = all(ctx.prover.holds(Integer.of(atom) * sign + 2**31) for sign in (1, -1))
        return 31 if is_small else 63

    terms = value.terms.items()
    return max((math.log2(abs(factor)) + sum(map(of, term)) for term, factor in terms), default=0)


def is_extreme(ctx: Context, value: Integer) -> bool:
    """Whether a small step may take it past 64 bits, as data may be, but a count never is."""
    is_given = any(atom.host and atom.bits == 63 for atom in value.atoms)
    is_large = abs(value.terms.get((), 0)) > 2**62 or any(a.bits == 64 for a in value.atoms)
    return is_large or (is_given and _bits(ctx, value) >= 63)


def _is_bounded(ctx: Context, value: Integer) -> bool:
    return ctx.prover.holds(-value + _MOST) and ctx.prover.holds(value + _MOST)


def _product(ctx: Context, a: Integer, b: Integer) -> tuple[Integer, str | None]:
    may_overflow = _bits(ctx, a * b) > 63 or (-ONE in (a, b) and is_extreme(ctx, a * b))
    test = f"abs(f32({a.text}) * f32({b.text})) < {_MOST_AS_FLOAT}"
    may_overflow = may_overflow and not _is_bounded(ctx, a * b)
    return Integer.of(bounded(ctx, a * b)), test if may_overflow else None


def _sum(ctx: Context, a: Integer, b: Integer, sign: int) -> tuple[Integer, str | None]:
    """`a + sign * b`."""
    prover, result = ctx.prover, a + b * sign
    are_large = all(side.atoms or abs(side.example) > 2**40 for side in (a, b))
    are_large = are_large and min(_bits(ctx, a), _bits(ctx, b)) > 62
    tests = []
    if (are_large or is_extreme(ctx, a) or is_extreme(ctx, b)) and not _is_bounded(ctx, result):
        if sign > 0 and _bits(ctx, b) > _bits(ctx, a):
            a, b = b, a
        up, down = (prover.maximum(b, ZERO), prover.minimum(b, ZERO))[::sign]
        mark = "-" if sign > 0 else "+"
        tests += [f"{a.text} <= i64({_MOST}) {mark} {up.operand}"] * (up != 0)
        tests += [f"{a.text} >= i64({-_MOST - 1}) {mark} {down.operand}"] * (down != 0)
    return Integer.of(bounded(ctx, result)), " && ".join(tests)


def _bitwise(ctx: Context, name: str, a: Integer, b: Integer) -> Integer:
    prover = ctx.prover
    result = ctx.atom(f"i64({a.text}) {_BITWISE[name]} {b.operand}")
    natural = [side for side in (a, b) if prover.follows(side)]
    if name == "bitwise_and" and natural:
        prover.learn(result, *(side - result for side in natural))
        result.latest.bits = math.ceil(min(63, *(_bits(ctx, side) for side in natural)))
        is_low_bits = (b.constant or 0) > 0 and (b.example + 1).bit_count() == 1
        if is_low_bits or b + 1 in ctx.shifted_ones:
            result.meaning(same(result, prover.remainder(a, b + 1)))
    else:
        prover.learn(*[result] * (len(natural) == 2))
        bits = math.ceil(min(63, max(_bits(ctx, a), _bits(ctx, b))))
        result.latest.bits = 64 if is_extreme(ctx, a) or is_extreme(ctx, b) else bits
    return result


def _two_to_the(ctx: Context, count: Integer) -> Integer | None:
    """If the launch knows it, so that it can size a grid, and be followed through subscripts."""
    prover = ctx.prover
    if not (count.atoms and count.on_host and prover.holds(count) and prover.holds(-count + 62)):
        return None
    atom = prover.derive("(1 << {})", "(1 << min({}, 62))", lambda bits: 1 << bits, count)
    atom.bits, power = 63, Integer.of(atom)
    prover.learn(power - 1, lasting=True)
    ctx.shifted_ones.add(power)
    return power


def _by_count(ctx: Context, name: str, a: Integer, b: Integer) -> tuple[Integer, str | None]:
    """Shifts and powers."""
    prover, is_right = ctx.prover, name == "bitwise_right_shift"
    if not prover.holds(b):
        ctx.check(f"{b.text} >= 0", ValueError, "in a kernel, a shift or a power of ints by ", b)
    if name == "pow" and a == 2:
        name, a = "bitwise_left_shift", ONE
    base, count = (text_as(ctx, side.plain, "i64") for side in (a, b))
    if name == "pow":
        test = f"pow(abs(f32({base})), f32({count})) < {_MOST_AS_FLOAT}"
        return ctx.atom(f"pow({base}, {count})"), test
    power = _two_to_the(ctx, b)
    if power and not is_right:
        return _product(ctx, a, power)
    if power and a.on_host:
        return prover.quotient(a, power), None
    result = ctx.atom(f"{base} {'>>' if is_right else '<<'} {count}")
    if power:  # a division would be slower
        result.meaning(same(result, prover.quotient(a, power)))
    return result, None if is_right else f"{result.text} >> {count} == {base}"


def _result(ctx: Context, name: str, a: Integer, b: Integer) -> tuple[Integer, str | None]:
    """With the test that it fits, if it might not."""
    prover = ctx.prover
    if name in ("add", "subtract"):
        return _sum(ctx, a, b, 1 if name == "add" else -1)
    if name == "multiply":
        return _product(ctx, a, b)
    if name in _BITWISE:
        return _bitwise(ctx, name, a, b), None
    if name in ("abs", "negative"):
        negative, test = _sum(ctx, ZERO, a, -1)
        return prover.maximum(a, negative) if name == "abs" else negative, test
    if name in ("positive", "bitwise_invert"):
        return a if name == "positive" else -a - 1, None
    if name not in ("floor_divide", "remainder"):
        return _by_count(ctx, name, a, b)
    check_divisor(ctx, b)
    if name == "remainder":
        return prover.remainder(a, b), None
    may_overflow = is_extreme(ctx, a) and not prover.holds(b)
    return prover.quotient(a, b), f"({a.text} >= {-_MOST} || {b.text} != -1)" * may_overflow


def check_divisor(ctx: Context, divisor: Integer) -> None:
    if not (ctx.prover.holds(divisor - 1) or ctx.prover.holds(-divisor - 1)):
        ctx.check(f"{divisor.text} != 0", ZeroDivisionError, "division by zero")


def _is_mask(name: str, left: Value, right: Value) -> bool:
    """Whether the operation keeps only some low bits of the operand that is not a constant."""
    if name == "remainder":
        return isinstance(right, int) and right > 0 and right.bit_count() == 1
    return name == "bitwise_and" and any(isinstance(v, int) and v >= 0 for v in (left, right))


def operate(ctx: Context, name: str, left: Value, right: Value = 1) -> Integer | int:
    """It takes Python's integers and bools."""
    if isinstance(right, int) and 0 <= right < 63:
        if name == "bitwise_left_shift":
            return operate(ctx, "multiply", left, 2**right)
        if name == "bitwise_right_shift":
            return operate(ctx, "floor_divide", left, 2**right)
        if name == "pow" and right < 5:
            return (
                operate(ctx, "multiply", left, operate(ctx, name, left, right - 1)) if right else 1
            )
    for value in (left, right):
        if isinstance(value, int):
            literal(value, "i64")
    is_mask = _is_mask(name, left, right)

    operand = unchecked_integer if is_mask or name in _KEEP_LOW_BITS else integer
    a, b = operand(ctx, left), operand(ctx, right)
    result, test = _result(ctx, name, a, b)
    tests = [test] if test else []
    if name in _KEEP_LOW_BITS and not is_mask:
        tests += *ctx.overflows.get(a, ()), *ctx.overflows.get(b, ())
    if tests and result.atoms:
        ctx.overflows[result] = tuple(dict.fromkeys(tests))
    return result.plain
