"""Reductions and scans by the user's function, which becomes a `fn` of the tile text."""

from . import arithmetic, reductions, shapes
from .access import read
from .code import Block, Role, flattened, lines_in, pruned, words_in
from .context import Context
from .scalars import text_as
from .values import Axis, Number, Refusal, Value, is_array


def _operands(ctx: Context, arrays: Value) -> tuple[list[str], list[str], tuple[Axis, ...]]:
    given = arrays if isinstance(arrays, tuple) else (arrays,)
    tiles = [reductions.operand(ctx, array) for array in given]
    if not tiles:
        raise Refusal("there are no arrays to combine", ValueError)
    dtypes = [tile.dtype for tile in tiles]
    texts, axes = arithmetic.operands_as(ctx, tiles, dtypes)
    texts = [shapes.spread(ctx, *pair, axes) for pair in zip(texts, dtypes, strict=True)]
    return texts, dtypes, axes


def _define(ctx: Context, combine: Value, dtypes: list[str], in_tuples: bool, masks: bool) -> str:
    """With `masks`, each side has one more value, which is false in the padding."""
    sides = [[Number(ctx.fresh(), dtype) for dtype in dtypes + ["bool"] * masks] for _ in "ab"]
    names = [number.text for side in sides for number in side]
    name = ctx.inputs.unique("combine")
    block = Block(f"fn {name}({', '.join(names)})", ctx.place)
    with ctx.inside(block.items):
        ctx.known = {}
        given = [tuple(side[: len(dtypes)]) if in_tuples else side[0] for side in sides]
        result = ctx.call(combine, given, {})
        results = [read(ctx, r) for r in (result if isinstance(result, tuple) else (result,))]
        if len(results) != len(dtypes) or any(map(is_array, results)):
            raise Refusal(f"the function must give {len(dtypes)} results, elementwise", ValueError)
        texts = [text_as(ctx, *pair) for pair in zip(results, dtypes, strict=True)]
        if masks:
            left, counts = sides[0], sides[1][-1].text
            texts = [f"where({counts}, {text}, {left[at].text})" for at, text in enumerate(texts)]
            texts.append(left[-1].text)
        ctx.emit(f"return {', '.join(texts)};", Role.JUMP)
    block.items = pruned(flattened(block.items))
    lines = list(lines_in(block.items))
    own = {*names, *(name for line in lines for name in line.sets.split())}
    if any(line.role in (Role.EFFECT, Role.CHECK) for line in lines) or any(
        ctx.is_a_name(word) and word not in own for word in words_in(block.items)
    ):
        raise Refusal("a function that combines may use only its arguments and constants")
    ctx.functions.append(block)
    return name


def _results(texts: list[str], dtypes: list[str], axes: tuple[Axis, ...], arrays: Value) -> Value:
    tiles = tuple(Number(text, dtype, axes) for text, dtype in zip(texts, dtypes, strict=False))
    return tiles if isinstance(arrays, tuple) else tiles[0]


def scan(ctx: Context, combine: Value, arrays: Value, axis: Value = 0) -> Value:
    texts, dtypes, axes = _operands(ctx, arrays)
    at = shapes.axis_number(axis, len(axes))
    name = _define(ctx, combine, dtypes, isinstance(arrays, tuple), masks=False)
    results = ctx.let_all(len(texts), f"scan({name}, {', '.join(texts)}, axis={at})")
    return _results(results, dtypes, axes, arrays)


def reduce(ctx: Context, combine: Value, arrays: Value, axis: Value = 0) -> Value:
    texts, dtypes, axes = _operands(ctx, arrays)
    at = shapes.axis_number(axis, len(axes))
    reductions.check_not_empty(ctx, "reduction", [axes[at]])
    inside = shapes.mask(ctx, axes, [at])
    name = _define(ctx, combine, dtypes, isinstance(arrays, tuple), masks=bool(inside))
    texts += [inside] if inside else []
    results = ctx.let_all(len(texts), f"reduce({name}, {', '.join(texts)}, axis={at})")
    return _results(results, dtypes, reductions.left_after(axes, [at], False), arrays)
