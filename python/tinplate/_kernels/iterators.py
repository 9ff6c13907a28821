"""What a `for` can run over. Each gives its count, and its item for a counter from 0."""

from dataclasses import replace

from . import indexing, layout, reductions
from .context import Context
from .integers import ONE, Integer
from .scalars import bounded, integer
from .values import Outside, Refusal, Trips, Value, describe, is_array

MOST_UNROLLED = 256


def _check_step(ctx: Context, step: Integer, may_fall: bool, message: str) -> int:
    """Gives its sign, or 0 if that is not known."""
    if ctx.prover.holds(step - 1):
        return 1
    if may_fall and ctx.prover.holds(-step - 1):
        return -1
    if step.on_host:
        raise Refusal(message, ValueError)
    ctx.check(f"{step.text} {'!=' if may_fall else '>'} 0", ValueError, message)
    return 0


def _stepping(ctx: Context, start: Integer, stop: Integer, step: Integer, sign: int) -> Trips:
    def item(counter: Integer) -> Value:
        value = start + counter * step
        ctx.prover.learn((stop - value) * sign - 1)
        return bounded(ctx, value)

    return Trips(ctx.prover.steps(stop - start, step), item, is_range=True)


def counted(ctx: Context, start: Value, stop: Value = None, step: Value = 1, /) -> Trips:
    """`range`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = (integer(ctx, value) for value in given)
    sign = _check_step(ctx, stride, True, "a range's step cannot be 0")
    return _stepping(ctx, first, last, stride, sign)


def tiles(ctx: Context, first: Value, second: Value, third: Value = None, /) -> Trips:
    given = (0, first, second) if third is None else (first, second, third)
    start, stop, size = (integer(ctx, value) for value in given)
    _check_step(ctx, size, False, "a tile's size must be positive")
    prover, starts = ctx.prover, _stepping(ctx, start, stop, size, 1)
    prover.learn(size - 1)

    def cut(counter: Integer) -> slice:
        begin = Integer.of(starts.item(counter))
        return slice(begin.plain, prover.minimum(begin + size, stop).plain)

    def whole(counter: Integer) -> slice:
        begin = Integer.of(starts.item(counter))
        prover.learn(stop - begin - size)
        return slice(begin.plain, (begin + size).plain)

    count = prover.quotient(prover.at_least_zero(stop - start), size)
    return Trips(starts.count, cut, whole=Trips(count, whole))


def flattened(ctx: Context, axes: list[Trips]) -> Trips:
    """Every combination, as tuples, with the last axis running fastest."""
    counts = [ctx.prover.at_least_zero(axis.count) for axis in axes]

    def item(counter: Integer) -> Value:
        counters = []
        for count in counts[:0:-1]:
            counters.append(ctx.atom(f"{counter.operand} % {count.operand}"))
            counter = ctx.atom(f"{counter.operand} / {count.operand}")
        for own in (counter, *counters) * bool(counters):
            own.latest.is_counter = True
        return point(ctx, axes, [counter, *reversed(counters)][: len(axes)])

    return Trips(Integer.product(counts), item)


def point(ctx: Context, axes: list[Trips], counters: list[Integer]) -> tuple[Value, ...]:
    for axis, counter in zip(axes, counters, strict=True):
        ctx.prover.learn(counter, axis.count - 1 - counter)
    return tuple(axis.item(counter) for axis, counter in zip(axes, counters, strict=True))


def grid(ctx: Context, /, *shape: Value, tile: Value = None, independent: Value = False) -> Trips:
    gives_tuples = len(shape) != 1 or isinstance(shape[0], tuple)
    lengths = shape[0] if len(shape) == 1 and gives_tuples else shape
    sizes = tile if isinstance(tile, tuple) else (tile,) * len(lengths)
    if len(sizes) != len(lengths):
        raise Refusal(f"a grid of {len(lengths)} axes has {len(sizes)} sizes of tile", ValueError)
    axes = [
        counted(ctx, length) if size is None else tiles(ctx, length, size)
        for length, size in zip(lengths, sizes, strict=True)
    ]
    trips = replace(flattened(ctx, axes) if gives_tuples else axes[0], is_range=False)
    trips.axes, trips.gives_tuples = tuple(axes), gives_tuples
    trips.is_independent = reductions.flag(independent, "`independent`")
    return trips


def every_index(ctx: Context, /, *shape: Value) -> Trips:
    """NumPy's `ndindex`."""
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return flattened(ctx, [counted(ctx, length) for length in lengths])


def as_trips(ctx: Context, value: Value) -> Trips | tuple[Value, ...]:
    """A tuple is for a loop that must be unrolled."""
    if isinstance(value, Trips | tuple):
        return value
    if isinstance(value, range):
        return counted(ctx, value.start, value.stop, value.step)
    if isinstance(value, Outside) and isinstance(value.value, tuple | list):
        members = ctx.inputs.admit_members(value.value, value.host, "member", value.is_constant)
        return tuple(members)
    if not is_array(value) or not (lengths := layout.shape_of(ctx, value)):
        raise Refusal(f"a kernel cannot iterate over {describe(value)}")
    return Trips(lengths[0], lambda counter: indexing.get_item(ctx, value, counter.plain))


def members(ctx: Context, value: Value, count: int | None = None) -> tuple[Value, ...]:
    """All the items, of which there must be a constant number, or else `count`."""
    source = as_trips(ctx, value)
    if isinstance(source, tuple):
        return source
    if source.count.atoms and count is not None:
        if source.count.on_host:
            count = source.count.example
        if not ctx.prover.equal(source.count, Integer.of(count)):
            message = f"expected {count} values to unpack, but there are ", source.count
            ctx.check(f"{source.count.text} == {count}", ValueError, *message)
    else:
        count = source.count.constant
    if count is None or count > MOST_UNROLLED:
        raise Refusal(f"this must have a constant number of items, and at most {MOST_UNROLLED}")
    return tuple(source.item(Integer.of(at)) for at in range(count))


def enumerated(ctx: Context, iterable: Value, start: Value = 0) -> Value:
    source, first = as_trips(ctx, iterable), integer(ctx, start)
    if isinstance(source, tuple):
        return tuple(((first + at).plain, member) for at, member in enumerate(source))
    return Trips(source.count, lambda counter: ((first + counter).plain, source.item(counter)))


def zipped(ctx: Context, /, *iterables: Value, strict: Value = False) -> Value:
    sources = [as_trips(ctx, iterable) for iterable in iterables]
    counts = [Integer.of(len(s)) if isinstance(s, tuple) else s.count for s in sources]
    count = ctx.prover.at_least_zero(counts[0]) if counts else Integer.of(0)
    for other in counts[1:]:
        if ctx.prover.equal(count, other):
            continue
        if strict is not False:
            same = f"{count.text} == maximum({other.text}, 0)"
            ctx.check(same, ValueError, "zip's arguments differ in length")
        count = count if ctx.prover.holds(other - count) else ctx.prover.minimum(count, other)

    def item(counter: Integer) -> Value:
        ctx.prover.learn(*(own - 1 - counter for own in counts))
        return tuple(
            s[counter.example] if isinstance(s, tuple) else s.item(counter) for s in sources
        )

    trips = Trips(count, item)
    is_unrolled = not sources or any(isinstance(source, tuple) for source in sources)
    return members(ctx, trips) if is_unrolled else trips


def backwards(ctx: Context, sequence: Value, /) -> Value:
    """`reversed`."""
    source = as_trips(ctx, sequence)
    if isinstance(source, tuple):
        return source[::-1]
    if isinstance(sequence, Trips) and not (sequence.is_range or sequence.whole):
        raise Refusal("an iterator is not reversible", TypeError)
    return Trips(source.count, lambda counter: source.item(source.count - ONE - counter))
