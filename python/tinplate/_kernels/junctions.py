"""Where paths meet: after an `if`, at the head of a loop, at the end of a call.

Each path *arrives* with its own values for the names, and leaves an empty block behind it. Once all
have, a value that differs among them gets a *slot*: a `var` whose type holds them all, as NumPy's
promotion has it. The empty blocks are then filled with assignments to the slots. A *template* is a
value that has slots in it.
"""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from . import mixing, promotion, shapes
from .access import held
from .code import Block, Role
from .context import Context
from .inputs import same_value
from .integers import UNKNOWN, Integer, tick
from .proofs import Facts
from .python_integers import is_extreme
from .values import (
    Axis,
    Maybe,
    Number,
    Others,
    Refusal,
    Tensor,
    Unusable,
    Value,
    View,
    describe,
    is_array,
    is_known,
    leaves,
    lengths_of,
)

Key = str | Number  # a name, or a tile whose contents change in place
RESULT = "<result>"
_MISSING = Unusable("has no value")


@dataclass
class Slot:
    dtype: str
    axes: tuple[Axis, ...]
    is_weak: bool = False
    others: Others = field(default_factory=Others)
    is_shared: bool = False
    is_stretched: bool = False
    is_natural: bool = False  # an integer that is never negative
    is_extreme: bool = False  # an integer that a small step may take past 64 bits
    least: Integer | None = None  # bounds on an integer
    most: Integer | None = None
    variable: str = field(default="", compare=False)


@dataclass
class Parts:
    """The template of a tuple, a slice, a view, a `Among` or a `Maybe`. `like` says which."""

    like: Value = field(compare=False)
    parts: list[Value]


@dataclass(frozen=True)
class Among:
    among: tuple[Tensor, ...]


@dataclass(eq=False)
class Arrival:
    values: dict[Key, Value]
    names: dict[str, Value]
    changed: dict[Number, Number]
    facts: Facts
    block: Block

    @property
    def result(self) -> Value:
        return self.values[RESULT]


def _parts_of(value: Value) -> list[Value]:
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    if isinstance(value, View):
        return [start.plain for start in value.starts]
    return list(value)


def _from_parts(like: Value, parts: list[Value]) -> Value:
    if isinstance(like, slice):
        return slice(*parts)
    if isinstance(like, View):
        return replace(like, starts=tuple(map(Integer.of, parts)))
    if isinstance(like, Among):
        return View.of(replace(like.among[0], among=like.among, which=parts[0]))
    if isinstance(like, Maybe):
        return parts[1] if parts[0] is True else Maybe(*parts)
    return type(like)(parts)


def _have_one_structure(a: Value, b: Value) -> bool:
    if isinstance(a, View) and isinstance(b, View):
        return a.tensor is b.tensor and a.runs == b.runs
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b)
    return isinstance(a, slice) and isinstance(b, slice)


class Junction:
    def __init__(self, ctx: Context, live: Iterable[str]) -> None:
        self.ctx, self.frame, self.live = ctx, ctx.frame, sorted(live)
        self.born, self.jumps, self.seeks_bounds = tick(), ctx.jumps, True
        self.arrivals: list[Arrival] = []
        self.declarations = ctx.block()

    def arrive(self, result: Value = None) -> None:
        ctx, names = self.ctx, self.frame.names
        ctx.spend(len(self.live) / 20)
        values: dict[Key, Value] = {name: names.get(name, _MISSING) for name in self.live}
        values[RESULT] = result
        state = dict(names), dict(ctx.changed), dict(ctx.prover.facts)
        self.arrivals.append(Arrival(values, *state, ctx.block()))

    @contextmanager
    def _at(self, arrival: Arrival) -> Iterator[None]:
        ctx = self.ctx
        outer, ctx.changed = ctx.changed, arrival.changed
        try:
            with ctx.in_scope((arrival.block.items, {}, arrival.facts)):
                yield
        finally:
            ctx.changed = outer

    # ---- Templates ----

    def _value(self, arrival: Arrival, key: Key) -> Value:
        return arrival.values[key] if isinstance(key, str) else arrival.changed.get(key, key)

    def templates(self, varying: Container[Key] = ()) -> dict[Key, Value]:
        """A scalar with one of the varying names gets a slot, even if all its values agree."""
        tiles = {
            t: None for arrival in self.arrivals for t in arrival.changed if t.born < self.born
        }
        templates: dict[Key, Value] = {}
        keys: list[Key] = [*self.live, RESULT, *tiles]
        for key in keys:
            given = [(self._value(arrival, key), arrival) for arrival in self.arrivals]
            first = given[0][0]
            varies = key in varying and promotion.is_number(first) and not is_array(first)
            varies &= not isinstance(first, View)
            try:
                if isinstance(key, Number):
                    templates[key] = self._contents(given)
                else:
                    templates[key] = self._slot(given) if varies else self._template(given)
            except Refusal as refusal:
                if key == RESULT:
                    raise Refusal(f"this value {refusal}") from None
                templates[key] = Unusable(str(refusal))
        return templates

    def _contents(self, given: list[tuple[Number, Arrival]]) -> Number | Slot:
        """The template of one tile that changes in place, and so keeps its type and shape."""
        first = given[0][0]
        if all(tile is first for tile, _ in given) and first.born < self.born:
            return first
        return Slot(first.dtype, shapes.plain_axes(first.axes))

    def _is_older(self, value: Value) -> bool:
        """Whether it can be named after the paths have met."""
        if isinstance(value, tuple | slice):
            return all(map(self._is_older, _parts_of(value)))
        if isinstance(value, View):
            numbers = *value.starts, *(n for run in value.runs for n in (run.step, run.length))
            return all(map(self._is_older, (*numbers, value.tensor.which)))
        if isinstance(value, Maybe):
            return self._is_older(value.is_bound) and self._is_older(value.value)
        return bool(getattr(value, "born", 0) < self.born)

    def _template(self, given: list[tuple[Value, Arrival]]) -> Value:
        values = [value for value, _ in given]
        first = values[0]
        if all(_are_same(first, value) for value in values) and self._is_older(first):
            return first
        for value in values:
            if isinstance(value, Unusable) and value is not _MISSING:
                raise Refusal(value.reason)
        if any(value is _MISSING or isinstance(value, Maybe) for value in values):
            flags = [(_unwrapped(value)[0], arrival) for value, arrival in given]
            bound = [(_unwrapped(value)[1], at) for value, at in given if value is not _MISSING]
            return Parts(Maybe(None, None), [self._template(flags), self._template(bound)])
        can_be_named = not isinstance(first, View) or self._is_older(replace(first, starts=()))
        if can_be_named and all(_have_one_structure(first, value) for value in values):
            members = zip(*(_parts_of(value) for value in values), strict=True)
            arrivals = [arrival for _, arrival in given]
            parts = [self._template(list(zip(own, arrivals, strict=True))) for own in members]
            return Parts(first, parts)
        if self._are_interchangeable(values):
            among = {t: None for view in values for t in view.tensor.among or [view.tensor]}
            like = Among(tuple(t for t in self.ctx.inputs.tensors if t in among))
            numbers = self._slot([(self._which(view), arrival) for view, arrival in given])
            return Parts(like, [numbers, like])
        if not all(map(promotion.is_number, values)):
            kinds = " or ".join(dict.fromkeys(map(describe, values)))
            raise Refusal(f"differs from one path to another, and it is {kinds}")
        return self._slot(given)

    def _are_interchangeable(self, values: list[Value]) -> bool:
        """Whether they are whole arrays of one type and shape, such as two that a loop swaps."""
        if not all(isinstance(v, View) and v == View.of(v.tensor) for v in values):
            return False
        first, *others = (view.tensor for view in values)
        if any((t.dtype, len(t.shape)) != (first.dtype, len(first.shape)) for t in others):
            return False
        pairs = (pair for tensor in others for pair in zip(tensor.shape, first.shape, strict=True))
        return all(self.ctx.prover.equal(*pair) for pair in pairs)

    def _which(self, view: View) -> Value:
        return view.tensor.which or self.ctx.inputs.parameters.index(view.tensor)

    def _slot(self, given: list[tuple[Value, Arrival]]) -> Slot:
        ctx, values = self.ctx, [value for value, _ in given]
        dtype, others = mixing.joined_type(ctx, values)
        slot = Slot(dtype, self._axes(given), all(map(promotion.is_weak, values)), others)
        is_integer = slot.is_natural = slot.is_weak and dtype == "i64"
        if is_integer and self.seeks_bounds:
            slot.least, slot.most = (self._bound(given, sign) for sign in (1, -1))
        for value, arrival in given:
            with self._at(arrival):
                if is_integer and not isinstance(value, Number):  # which would be a bool
                    slot.is_extreme |= is_extreme(ctx, Integer.of(value))
                    slot.is_natural = slot.is_natural and ctx.prover.holds(Integer.of(value))
                if is_array(value):
                    slot.is_shared |= self._is_shared(value, arrival)
                    slot.is_stretched |= isinstance(value, Number) and value.is_stretched
                elif slot.axes:
                    slot.is_stretched |= not (is_known(value) and value == 0)
        return slot

    def _bound(self, given: list[tuple[Value, Arrival]], sign: int) -> Integer | None:
        """One of some integers that is never passed, as a counter's start is if it only falls."""
        if any(isinstance(value, Number) for value, _ in given):
            return None

        def holds(bound: Integer, value: Value, arrival: Arrival) -> bool:
            with self._at(arrival):
                return self.ctx.prover.follows((-bound + value) * sign)

        bounds = (Integer.of(value) for value, _ in given[:2] if self._is_older(value))
        return next((b for b in bounds if all(holds(b, *pair) for pair in given)), None)

    def _axes(self, given: list[tuple[Value, Arrival]]) -> tuple[Axis, ...]:
        arrays = [(value, arrival) for value, arrival in given if is_array(value)]
        if not arrays:
            return ()
        lengths = max((lengths_of(value) for value, _ in arrays), key=self._is_older)
        for value, arrival in arrays:
            with self._at(arrival):
                pairs = zip(lengths, lengths_of(value), strict=False)
                agree = all(self.ctx.prover.equal(*pair) for pair in pairs)
            if not agree or len(lengths) != len(lengths_of(value)) or not self._is_older(lengths):
                raise Refusal("is an array whose shape differs from one path to another")
        tiles = (v for v, _ in arrays if isinstance(v, Number) and lengths_of(v) == lengths)
        tile = next(tiles, None)
        if tile:
            return shapes.plain_axes(tile.axes)
        return tuple(shapes.axis_for(self.ctx, length) for length in lengths)

    def _is_shared(self, array: Value, arrival: Arrival) -> bool:
        """Whether something else may refer to the same memory. If so, neither can change."""
        if isinstance(array, View):
            return True
        others = list(arrival.values.values())
        frame = self.frame.caller
        while frame:
            others += frame.names.values()
            frame = frame.caller
        tiles = [leaf for value in others for leaf in leaves(value) if isinstance(leaf, Number)]
        if array.base or sum(tile.root is array.root for tile in tiles) > 1:
            array.root.is_shared = True
        return bool(array.root.is_shared)

    # ---- Code ----

    def _slots(self, template: Value, value: Value) -> Iterator[tuple[Slot, Value]]:
        """Each slot, with the part of the value that goes into it."""
        if isinstance(template, Slot):
            yield template, value
        elif isinstance(template, Parts):
            if value is _MISSING and not isinstance(template.like, Maybe):
                parts = [_MISSING] * len(template.parts)
            elif isinstance(template.like, Among):
                parts = [self._which(value), None]
            else:
                parts = _unwrapped(value) if isinstance(template.like, Maybe) else _parts_of(value)
            for pair in zip(template.parts, parts, strict=True):
                yield from self._slots(*pair)

    def _text(self, slot: Slot, value: Value) -> str:
        ctx = self.ctx
        if isinstance(value, View):
            value = held(ctx, value)
        elif isinstance(value, Number):
            value = ctx.contents(value)
        text = mixing.joined_text(ctx, 0 if value is _MISSING else value, slot.dtype)
        if is_array(value):
            return shapes.resized(ctx, text, value.axes, slot.axes)
        return shapes.spread(ctx, text, slot.dtype, slot.axes)

    def declare(self, templates: dict[Key, Value], entry: Arrival | None = None) -> None:
        """Gives each slot a variable, which starts with a loop's values on entry, or as zero."""
        start = entry or replace(self.arrivals[0], block=self.declarations)
        start.block.items.clear()
        with self._at(start):
            for key, template in templates.items():
                for slot, value in self._slots(template, self._value(start, key)):
                    text = self._text(slot, value if entry else _MISSING)
                    slot.variable = self.ctx.variable(text)
                    self._name(slot.variable, key)

    def _name(self, text: str, key: Key) -> None:
        name = key.strip("<>").split()[0] if isinstance(key, str) else self.ctx.names.get(key.text)
        if name:
            self.ctx.suggest_name(text, name)

    def assign(self, templates: dict[Key, Value], arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            with self._at(arrival):
                for key, template in templates.items():
                    for slot, value in self._slots(template, self._value(arrival, key)):
                        text = "" if value is _MISSING else self._text(slot, value)
                        if text and self.ctx.copies.get(text) != slot.variable:
                            line = f"{slot.variable} = {text};"
                            self.ctx.emit(line, Role.VALUE, sets=slot.variable)

    def _read(self, template: Value, key: Key) -> Value:
        ctx = self.ctx
        if isinstance(template, Parts):
            return _from_parts(template.like, [self._read(part, key) for part in template.parts])
        if not isinstance(template, Slot):
            return template
        # A value is never a variable's own name, since that may change while the value is in use.
        name = ctx.fresh()
        ctx.emit(f"let {name} = {template.variable};", Role.VALUE, sets=name, can_move=True)
        ctx.copies[name] = template.variable
        self._name(name, key)
        if not (template.is_weak and template.dtype == "i64"):
            number = Number(name, template.dtype, template.axes, template.is_weak)
            number.others = template.others
            return replace(number, is_shared=template.is_shared, is_stretched=template.is_stretched)
        value = ctx.atom(name)
        value.latest.bits = 63 + template.is_extreme
        ctx.prover.learn(*[value] * template.is_natural)
        ctx.prover.learn(*(value - least for least in [template.least] if least is not None))
        ctx.prover.learn(*(most - value for most in [template.most] if most is not None))
        return value

    def enter(self, templates: dict[Key, Value]) -> Value:
        """Goes on from the meeting, and gives the result."""
        ctx, first = self.ctx, self.arrivals[0]
        values = {key: self._read(template, key) for key, template in templates.items()}
        result = values.pop(RESULT)
        names = {name: value for name, value in first.names.items() if self._is_older(value)}
        names |= {key: value for key, value in values.items() if isinstance(key, str)}
        self.frame.names = {name: value for name, value in names.items() if value is not _MISSING}
        ctx.changed = {key: value for key, value in values.items() if isinstance(key, Number)}
        ctx.is_reachable = True
        return result

    def close(self) -> Value:
        """For a meeting that no path comes back to."""
        self.ctx.is_reachable = False
        if not self.arrivals:
            return None
        templates = self.templates()
        self.declare(templates)
        self.assign(templates, self.arrivals)
        if len(self.arrivals) == 1:
            self.ctx.prover.facts = dict(self.arrivals[0].facts)
        elif self.ctx.jumps > self.jumps:  # some paths may have gone elsewhere
            self.ctx.prover.learn(UNKNOWN)
        return self.enter(templates)


def _are_same(a: Value, b: Value) -> bool:
    if isinstance(a, Integer | View | Unusable | Among) and type(a) is type(b):
        return bool(a == b)
    return a is b or (is_known(a) and not isinstance(a, tuple | slice) and same_value(a, b))


def _unwrapped(value: Value) -> list[Value]:
    """Whether a name is bound, and to what."""
    if isinstance(value, Maybe):
        return [value.is_bound, value.value]
    return [value is not _MISSING, value]


def are_alike(a: Value, b: Value) -> bool:
    """Whether two templates are."""
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(are_alike(a[key], b[key]) for key in a)
    if isinstance(a, Parts) and isinstance(b, Parts):
        return len(a.parts) == len(b.parts) and all(map(are_alike, a.parts, b.parts))
    return a == b if isinstance(a, Slot) and isinstance(b, Slot) else _are_same(a, b)
