"""What the programs of a grid may do to one array.

With no decorator they run in order, and in a kernel all at once. The user promises that this makes
no difference. Here are the common ways to break that promise: an update such as `+=` of what
several programs share becomes atomic, and what is sure to be a race is refused.
"""

from __future__ import annotations

from dataclasses import dataclass

from .access import Selection
from .code import Place
from .context import Context, Grid
from .integers import ONE, Atom, Integer
from .values import Number, Refusal, Tensor, Value, View, is_known


@dataclass(frozen=True)
class Use:
    view: View
    is_write: bool
    place: Place


def _varying(grid: Grid, value: Integer) -> Integer:
    """Without the terms that are the same in every program."""
    terms = value.terms.items()
    return Integer({t: factor for t, factor in terms if any(a.born > grid.born for a in t)})


def _told_apart(ctx: Context, grid: Grid, start: Integer, extent: Integer) -> set[Atom]:
    """The grid's axes whose programs cannot meet, given the range that each has on one axis."""
    start = _varying(grid, start)
    for atom in grid.atoms:
        parts = start.split(atom) if atom in start.atoms else None
        if not parts or parts[0].born > grid.born:
            continue
        slope, rest = parts
        if ctx.prover.follows(-slope - 1):
            slope = -slope
        if ctx.prover.follows(rest) and ctx.prover.holds(slope - rest - extent):
            return {atom} | _told_apart(ctx, grid, rest, extent)
    return set()


def is_shared(ctx: Context, selection: Selection) -> bool:
    """Whether two programs might select the same element."""
    if not ctx.grid:
        return False
    view, apart = selection.view, set()
    runs = {run.axis: (at, run) for at, run in enumerate(view.runs)}
    for axis, start in enumerate(view.starts):
        extent = ONE
        if axis in runs:
            at, run = runs[axis]
            if at in selection.picks or not ctx.prover.follows(run.step):
                continue
            extent = (run.length - 1) * run.step + 1
        apart |= _told_apart(ctx, ctx.grid, start, extent)
    return any(atom not in apart for atom in ctx.grid.atoms)


def _is_fixed(grid: Grid, value: Value) -> bool:
    return is_known(value) or (isinstance(value, Integer | Number) and value.born < grid.born)


def note_read(ctx: Context, selection: Selection) -> None:
    if ctx.grid and not selection.picks and selection.is_element:
        ctx.grid.accesses.append(Use(selection.view, False, ctx.place))


def note_write(ctx: Context, selection: Selection, value: Value) -> None:
    grid, view = ctx.grid, selection.view
    if not grid or not grid.atoms or selection.picks or not all(ctx.branches[1:]):
        return
    places = *view.starts, *(run.length for run in view.runs)
    is_everyones = len(ctx.branches) == 1 and all(_is_fixed(grid, place) for place in places)
    if is_everyones and not _is_fixed(grid, value):
        raise Refusal(
            f"every program of the grid writes to this part of `{view.tensor.name}`; "
            "use `+=` or an atomic such as tinplate.atomic_max, or `range` in place of the grid"
        )
    grid.accesses.append(Use(view, True, ctx.place))


def _is_a_neighbours(grid: Grid, written: View, read: View) -> bool:
    """Whether an element that is read is the one that a program a fixed distance away writes."""
    distances: dict[Atom, int] = {}
    for own, other in zip(written.starts, read.starts, strict=True):
        distance, varying = (other - own).constant, _varying(grid, own)
        if distance is None:
            return False
        atom = next((a for a in grid.atoms if varying in (Integer.of(a), -Integer.of(a))), None)
        if distance if atom is None else distances.setdefault(atom, distance) != distance:
            return False
    return any(0 < abs(distance) <= 2 for distance in distances.values())


def check_order(ctx: Context, grid: Grid) -> None:
    """Refuses a stencil that works in place."""
    writes: dict[Tensor, list[View]] = {}
    for use in grid.accesses:
        if use.is_write and not use.view.runs:
            writes.setdefault(use.view.tensor, []).append(use.view)
    for use in grid.accesses:
        views = writes.get(use.view.tensor, [])[:16]
        if not use.is_write and any(_is_a_neighbours(grid, view, use.view) for view in views):
            ctx.place = use.place
            raise Refusal(
                f"this reads an element of `{use.view.tensor.name}` that another program of the "
                "grid writes; write to a second array, or use `range` in place of the grid"
            )
