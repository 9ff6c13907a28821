"""The functions of tinplate and NumPy that have a tile form, and the methods of arrays."""

from functools import partial

from .. import _ufuncs
from . import arithmetic, combining, iterators, layout, promotion, reductions, shapes, updates
from .access import read
from .context import Context
from .integers import Integer
from .python_functions import Handler, scalar
from .scalars import untyped
from .values import Refusal, Value, is_known

ALIASES = vars(_ufuncs)["_ALIASES"] | {
    "amax": "max", "amin": "min", "around": "round", "concatenate": "concat", "expit": "sigmoid",
    "permute_dims": "transpose",
}  # fmt: skip


def _elementwise(name: str, ctx: Context, /, *values: Value) -> Value:
    if len(values) != arithmetic.ARITY[name]:
        raise Refusal(f"in a kernel, {name} takes {arithmetic.ARITY[name]} operands and no options")
    return arithmetic.elementwise(ctx, name, *values)


def _bitwise_count(ctx: Context, x: Value, /) -> Value:
    size = arithmetic.elementwise(ctx, "abs", arithmetic.elementwise(ctx, "bitwise_or", x, False))
    unsigned = arithmetic.cast(ctx, size, f"u{promotion.bits(size.dtype)}")
    return shapes.combined(ctx, f"u8(popcount({unsigned.text}))", "u8", size.axes, size)


def _random(name: str, ctx: Context, seed: Value, counter: Value, /, dtype: Value = None) -> Value:
    values = [read(ctx, value) for value in (seed, counter)]
    if any(promotion.kind(ctx.types.of(value)) != promotion.WHOLE for value in values):
        raise Refusal("a seed and a counter are integers", TypeError)
    result = "f32" if dtype is None else promotion.named(dtype)
    if result not in ("f32", "f64"):
        raise Refusal("random numbers are float32 or float64", TypeError)
    texts, axes = arithmetic.operands_as(ctx, values, ["i64", "i64"])
    if name == "random_bits":
        return shapes.combined(ctx, f"{name}({texts[0]}, {texts[1]})", "u32", axes, *values)
    return shapes.combined(ctx, f"{name}({texts[0]}, {texts[1]}, {result})", result, axes, *values)


def shape(ctx: Context, x: Value, /) -> Value:
    return tuple(length.plain for length in layout.shape_of(ctx, x))


def size(ctx: Context, x: Value, /) -> Value:
    return Integer.product(layout.shape_of(ctx, x)).plain


def _takes_spread(handler: Handler) -> Handler:
    """For a method that takes a tuple, or its members as arguments."""

    def method(ctx: Context, x: Value, /, *args: Value) -> Value:
        return handler(ctx, x, *args) if len(args) < 2 else handler(ctx, x, args)

    return method


def _result_type(ctx: Context, /, *values: Value) -> Value:
    given = [
        arithmetic.cast(ctx, 0, promotion.named(value))
        if is_known(value) and not promotion.is_number(value)
        else value
        for value in values
    ]
    return promotion.numpy_type(ctx.types.common(given))


_SHARED: dict[str, Handler] = {
    **{name: partial(reductions.total, name) for name in ("sum", "prod")},
    **{name: partial(reductions.extreme, name) for name in ("max", "min", "any", "all")},
    **{name: partial(reductions.place_of_extreme, name) for name in ("argmax", "argmin")},
    **{name: partial(reductions.running, name) for name in ("cumsum", "cumprod")},
    "astype": layout.astype,
    "copy": layout.copy,
    "round": partial(_elementwise, "round"),
    "squeeze": layout.squeeze,
}

FUNCTIONS: dict[str, Handler] = {
    **{name: partial(_elementwise, name) for name in arithmetic.ARITY},
    **{name: partial(updates.atomic, name) for name in updates.ATOMICS},
    **{name: partial(_random, name) for name in ("random_normal", "random_uniform")},
    **_SHARED,
    "arange": layout.arange,
    "argsort": reductions.argsort,
    "array": partial(layout.asarray, True),
    "asarray": partial(layout.asarray, False),
    "associative_reduce": combining.reduce,
    "associative_scan": combining.scan,
    "atomic_compare_exchange": updates.compare_exchange,
    "bitwise_count": _bitwise_count,
    "broadcast_to": layout.broadcast_to,
    "concat": layout.concat,
    "empty": partial(layout.filled, None),
    "empty_like": partial(layout.filled_like, None),
    "full": layout.full,
    "full_like": layout.full_like,
    "grid": iterators.grid,
    "ndindex": iterators.every_index,
    "matmul": reductions.matmul,
    "normalize_axis_index": lambda ctx, axis, rank, /: shapes.axis_number(axis, rank),
    "ndim": lambda ctx, x, /: len(layout.shape_of(ctx, x)),
    "ones": partial(layout.filled, 1),
    "ones_like": partial(layout.filled_like, 1),
    "random_bits": lambda ctx, seed, counter, /: _random("random_bits", ctx, seed, counter),
    "reshape": layout.reshape,
    "result_type": _result_type,
    "shape": shape,
    "size": size,
    "sort": reductions.sort,
    "tiles": iterators.tiles,
    "transpose": layout.permuted,
    "where": arithmetic.where,
    "zeros": partial(layout.filled, 0),
    "zeros_like": partial(layout.filled_like, 0),
}

METHODS: dict[str, Handler] = _SHARED | {
    "argsort": reductions.argsort,
    "item": lambda ctx, x, /: untyped(ctx, scalar(ctx, x)),
    "reshape": _takes_spread(layout.reshape),
    "transpose": _takes_spread(layout.permuted),
    "view": layout.bits_as,
}
METHODS_IN_FORMS = "clip", "dot", "fill", "flatten", "mean", "ravel", "std", "swapaxes", "var"

ATTRIBUTES: dict[str, Handler] = {
    "T": layout.permuted,
    "device": lambda ctx, x, /: "the kernel's device",
    "dtype": lambda ctx, x, /: promotion.numpy_type(ctx.types.of(x)),
    "flat": lambda ctx, x, /: layout.reshape(ctx, x, -1),
    "itemsize": lambda ctx, x, /: promotion.bits(ctx.types.of(x)) // 8,
    "mT": lambda ctx, x, /: ctx.call_form("matrix_transpose", x),
    "ndim": FUNCTIONS["ndim"],
    "real": lambda ctx, x, /: x,
    "shape": shape,
    "size": size,
}
