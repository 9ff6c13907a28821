"""Loads and stores: from a view, and any integer arrays that index it, to a tile subscript.

A run of step 1 is a span. Other runs and the integer arrays form one group of gathered axes. The
tile language lays the axes out in the tensor's order, so a transpose and a reshape follow a load.
"""

from collections.abc import Iterator
from dataclasses import replace

from . import races, shapes
from .code import Role
from .context import Context, Doubt
from .integers import ONE
from .scalars import text_as
from .values import UNIT, Axis, Number, Refusal, Run, Selection, Tensor, Value, View


class Access:
    """`within` has the axes of a tile that the selection is from, if it is not from memory."""

    def __init__(self, ctx: Context, selection: Selection, within: tuple[Axis, ...] = ()) -> None:
        self.ctx, self.view, self._within = ctx, selection.view, within
        runs = self.view.runs
        own = {at: self._axis(run) for at, run in enumerate(runs) if at not in selection.picks}
        stepped = [at for at in own if not self._is_span(runs[at], own[at])]
        # An axis is known by its run's number, or by a negative one if it is a picked axis.
        picked = list(range(-len(selection.picked), 0))
        own |= dict(zip(picked, selection.picked, strict=True))
        group = picked + stepped
        self._group_axes = [own[at] for at in group]

        self.subscripts = [start.text for start in self.view.starts]
        laid_out: list[int] = []
        in_memory = {run.axis: at for at, run in enumerate(runs) if run.axis is not None}
        for axis, at in sorted(in_memory.items()):
            if at in own and at not in stepped:
                self.subscripts[axis] += f" +: {own[at].size.text}"
                laid_out.append(at)
                continue
            if at in stepped:
                positions = shapes.lanes(ctx, self._group_axes, group.index(at))
            else:
                pick = selection.picks[at]
                wanted = [*pick.axes, *[UNIT] * len(stepped)]
                positions = shapes.reshaped(ctx, pick.text, pick.axes, wanted)
            self.subscripts[axis] = self._along(runs[at], positions, at not in stepped)
            laid_out += [member for member in group if member not in laid_out]

        order = [at for at in own if at >= 0]
        order[selection.first : selection.first] = picked
        self.axes = tuple(own[at] for at in order)  # as Python sees them
        self._laid_out = [own[at] for at in laid_out]
        self._order = [laid_out.index(at) for at in order if at in laid_out]
        self._is_in_memory = [at in laid_out for at in order]

    def _is_span(self, run: Run, axis: Axis) -> bool:
        if run.axis is None or not self._within:
            return run.axis is None or run.step == ONE
        # A span of a tile must be one of its equal parts.
        start, whole = self.view.starts[run.axis], self._within[run.axis].size
        if run.step == ONE and run.length == ONE:
            return True
        if run.step != ONE or start.atoms or axis.size.atoms or whole.atoms:
            return run.step == ONE and start == 0 and axis.size == whole
        return start.example % axis.size.example == 0 and (whole - start - axis.size).example >= 0

    def _axis(self, run: Run) -> Axis:
        if self._within and run.axis is not None and self.view.starts[run.axis] == 0:
            own = self._within[run.axis]
            if (run.step, run.length) == (ONE, own.length):
                return own
        axis = shapes.axis_for(self.ctx, run.length)
        if run.axis is None or run.step != ONE or self._within:
            return axis
        # Where the run ends with the tensor, the tile language's own clipping is the mask.
        prover = self.ctx.prover
        room = self.view.tensor.shape[run.axis] - self.view.starts[run.axis]
        spare = run.length - prover.minimum(axis.size, room)
        return replace(axis, is_zeroed=axis.is_full or prover.holds(spare, by_chance=False))

    def _along(self, run: Run, positions: str, may_be_outside: bool) -> str:
        assert run.axis is not None
        start = self.view.starts[run.axis]
        if start == 0 and run.step == ONE:
            return positions
        scaled = positions if run.step == ONE else f"{positions} * {run.step.operand}"
        moved = f"{start.text} + {scaled}"
        return self.ctx.let(f"where({positions} < 0, -1, {moved})" if may_be_outside else moved)

    @property
    def text(self) -> str:
        return f"{self.view.tensor.name}[{', '.join(self.subscripts)}]"

    def outward(self, text: str) -> str:
        """A tile in the tensor's order, with its axes as Python sees them."""
        text = shapes.transposed(self.ctx, text, self._order)
        return shapes.reshaped(
            self.ctx, text, [self._laid_out[at] for at in self._order], self.axes
        )

    def inward(self, value: Value, dtype: str | None = None) -> str:
        """A value that is to be written, in the tensor's order, and by default in its type."""
        ctx, dtype = self.ctx, dtype or self.view.dtype
        text = text_as(ctx, value, dtype)
        if not isinstance(value, Number) or not value.axes:
            return text
        text = shapes.fitted(ctx, text, value.axes, self.axes)
        if self._order == list(range(len(self.axes))):
            return text
        kept = [axis for axis, real in zip(self.axes, self._is_in_memory, strict=True) if real]
        text = shapes.reshaped(ctx, shapes.spread(ctx, text, dtype, self.axes), self.axes, kept)
        return shapes.transposed(ctx, text, sorted(range(len(kept)), key=self._order.__getitem__))

    @property
    def padded_axes(self) -> list[int]:
        """Those, in the tensor's order, whose padding may lie inside the tensor."""
        axes = enumerate(self._laid_out)
        return [at for at, axis in axes if not (axis.is_zeroed or shapes.is_full(self.ctx, axis))]

    def mask(self) -> str | None:
        return shapes.mask(self.ctx, self._laid_out, self.padded_axes)

    def _each_tensor(self) -> Iterator[tuple[Tensor, str]]:
        """Each that the view may be of, with its subscripts, in a branch if there are several."""
        ctx, tensor = self.ctx, self.view.tensor
        if not tensor.which:
            yield tensor, self.text
            return
        for own in tensor.among:
            test = f"if {tensor.which.text} == {ctx.inputs.parameters.index(own)}"
            with ctx.inside(ctx.block(test).items):
                yield own, f"{own.name}[{', '.join(self.subscripts)}]"

    def _variable(self) -> str:
        return self.ctx.variable(f"zeros({self.view.dtype}{shapes.sizes(self._laid_out)})")

    def load(self) -> Number:
        ctx = self.ctx
        shapes.check_size(self.axes)
        if not self.view.tensor.among:
            text = ctx.let(f"load({self.text})", reads=self.view.tensor)
            return Number(self.outward(text), self.view.dtype, self.axes)
        name = self._variable()
        for tensor, place in self._each_tensor():
            ctx.emit(f"{name} = load({place});", Role.VALUE, sets=name, reads=tensor)
        return Number(self.outward(name), self.view.dtype, self.axes)

    def store(self, value: Value, where: Number | None = None) -> None:
        ctx, text = self.ctx, self.inward(value)
        only = [self.inward(where, "bool")] if where else []
        short = [self._laid_out[at] for at in self.padded_axes]
        if only or self._group_axes or not short:
            self._store(text, [*only, self.mask()])
            return
        # A masked store is slower, and most tiles need none.
        block = ctx.block("if " + " && ".join(f"{a.length.text} == {a.size.text}" for a in short))
        with ctx.inside(block.items):
            self._store(text, [])
        masked = set(ctx.masked)
        with ctx.inside(block.otherwise):
            self._store(text, [self.mask()])
        ctx.masked = masked

    def _store(self, text: str, masks: list[str | None]) -> None:
        mask = " && ".join(filter(None, masks))
        option = f", mask={mask}" if mask else ""
        for tensor, place in self._each_tensor():
            self.ctx.emit(f"store({place}, {text}{option});", Role.EFFECT, writes=tensor)

    def atomic(self, name: str, *values: Value) -> Number:
        ctx, operands = self.ctx, [self.inward(value) for value in values]
        if mask := self.mask():
            operands.append(f"mask={mask}")
        is_choice = bool(self.view.tensor.among)
        old = self._variable() if is_choice else ctx.fresh()
        for tensor, place in self._each_tensor():
            text = f"{'' if is_choice else 'let '}{old} = {name}({', '.join([place, *operands])});"
            ctx.emit(text, Role.EFFECT, sets=old, reads=tensor, writes=tensor)
        return Number(self.outward(old), self.view.dtype, shapes.plain_axes(self.axes))


def read(ctx: Context, value: Value) -> Value:
    """A value as an operand: a view is loaded, and a tile gives its present contents."""
    if isinstance(value, View):
        races.note(ctx, races.READ, Selection(value))
        return Access(ctx, Selection(value)).load()
    return ctx.contents(value) if isinstance(value, Number) else value


def held(ctx: Context, view: View) -> Number:
    """A tile that goes on standing for a view, which is right only if the tensor never changes."""
    refusal = Refusal(
        f"this view of `{view.tensor.label}` must be read here, but the kernel writes to that "
        "array; make a copy of the view, or index the array where it is used"
    )
    ctx.doubts += (Doubt(refusal, ctx.place, t) for t in view.tensor.among or [view.tensor])
    return replace(read(ctx, view), is_shared=True)  # type: ignore[no-any-return]
