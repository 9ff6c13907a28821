"""What the programs of a grid may do to one array.

With no decorator they run in order, and in a kernel all at once. The user promises that this makes
no difference. Here are the common ways to break that promise: an update such as `+=` of what
several programs share becomes atomic, and what is sure to be a race is refused.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from .code import Place, words
from .context import Context, Grid
from .integers import ONE, Atom, Integer
from .proofs import Facts
from .values import Number, Refusal, Selection, Tensor, Value, View, is_known

_MOST_COMPARED = 16  # of the writes to one tensor


Owner = dict[Atom, object]


class Contended(Exception):
    """The function must be translated again, with all of a grid's updates of a tensor atomic."""


class Kind(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()  # that all the programs make, or all those within some bounds
    FULL_WRITE = enum.auto()  # by which they cover the whole tensor between them
    COMMON_WRITE = enum.auto()  # to a place that several have
    SHARED_UPDATE = enum.auto()


@dataclass(frozen=True)
class Use:
    kind: Kind
    selection: Selection
    place: Place
    facts: Facts


def _varying(grid: Grid, value: Integer) -> Integer:
    """Without the terms that are the same in every program."""
    terms = value.terms.items()
    return Integer({t: factor for t, factor in terms if any(a.born > grid.born for a in t)})


def _told_apart(ctx: Context, grid: Grid, start: Integer, extent: Integer) -> Owner:
    """The grid's axes whose programs cannot meet, given the range that each has on one axis."""
    varying = _varying(grid, start)
    for atom in grid.atoms:
        parts = varying.split(atom) if atom in varying.atoms else None
        if not parts or parts[0].born > grid.born:
            continue
        slope, rest = parts
        width = -slope if ctx.prover.follows(-slope - 1) else slope
        if ctx.prover.follows(rest) and ctx.prover.holds(width - rest - extent):
            # An offset within the program's own stretch leaves the element its own.
            offset = start - varying
            spare = offset.terms.get((), 0) % width.example if width.constant else 0
            if ctx.prover.follows(width - rest - extent - spare):
                offset -= spare
            return {atom: (slope, offset)} | _told_apart(ctx, grid, rest, extent)
    return {}


def _owner(ctx: Context, grid: Grid, selection: Selection) -> Owner | None:
    """How an element's place gives the one program that can select it, if it does."""
    view, owner = selection.view, Owner()
    runs = {run.axis: (at, run) for at, run in enumerate(view.runs)}
    for axis, start in enumerate(view.starts):
        extent = ONE
        if axis in runs:
            at, run = runs[axis]
            if at in selection.picks or not ctx.prover.follows(run.step):
                continue
            extent = (run.length - 1) * run.step + 1
        found = _told_apart(ctx, grid, start, extent)
        owner = {atom: (axis, how) for atom, how in found.items()} | owner
    return owner if len(owner) == len(grid.atoms) else None


def is_shared(ctx: Context, selection: Selection) -> bool:
    """Whether an update must be atomic. If one of a tensor's must, or two differ, all must."""
    grid, tensor = ctx.grid, selection.view.tensor
    if not grid or not grid.atoms:
        return False
    key, owner = (grid.place, tensor.name), _owner(ctx, grid, selection)
    if key in ctx.contended:
        return True
    if grid.owners.setdefault(tensor, owner) != owner:
        raise Contended(key)
    return owner is None


def _is_fixed(grid: Grid, value: Value) -> bool:
    return is_known(value) or (isinstance(value, Integer | Number) and value.born < grid.born)


def _note(ctx: Context, kind: Kind, selection: Selection) -> None:
    if ctx.grid and ctx.grid.atoms:
        ctx.grid.accesses.append(Use(kind, selection, ctx.place, dict(ctx.prover.facts)))


def note_read(ctx: Context, selection: Selection) -> None:
    _note(ctx, Kind.READ, selection)


def note_shared_update(ctx: Context, selection: Selection) -> None:
    _note(ctx, Kind.SHARED_UPDATE, selection)


def _ends(view: View) -> list[tuple[Integer, Integer]]:
    """The least and the greatest position on each of the tensor's axes, if no step is negative."""
    reach = {run.axis: (run.length - 1) * run.step for run in view.runs}
    return [(start, start + reach.get(axis, 0)) for axis, start in enumerate(view.starts)]


def _covers_all(ctx: Context, grid: Grid, view: View) -> bool:
    """Whether each axis is all of the tensor's, or a share of one of the grid's that divides it."""
    if any(run.step != ONE for run in view.runs):
        return False
    shares = {}
    for own, extent in grid.shares:
        first, stop = (own.start, own.stop) if isinstance(own, slice) else (own, own + 1)
        shares[Integer.of(first), Integer.of(stop) - 1] = extent
    for (first, last), size in zip(_ends(view), view.tensor.shape, strict=True):
        extent = shares.pop((first, last), last + 1 if first == 0 else None)
        if extent is None or not extent.on_host or extent.example != size.example:
            return False
    return True


def _is_narrowed(ctx: Context, grid: Grid, atom: Atom) -> bool:
    """Whether a branch has left out some of the programs along an axis."""
    return ctx.prover.facts.get(atom) != grid.facts.get(atom)


def _axes_left_out(ctx: Context, grid: Grid, view: View) -> list[Atom]:
    """Those of the grid along which all the programs are sure to have this same view."""
    atoms = {atom for start in view.starts for atom in _varying(grid, start).atoms}
    if not all(atom.is_counter or atom.born < grid.born for atom in atoms):
        return []
    missing = (a for a in grid.atoms if a not in atoms and not _is_narrowed(ctx, grid, a))
    return [atom for atom in missing if not ctx.prover.holds(-Integer.of(atom))]


def _depends_on(ctx: Context, value: Value, atoms: list[Atom]) -> bool:
    """It follows expressions, but not variables."""
    texts = {name: key[0] if isinstance(key, tuple) else key for key, name in ctx.known.items()}
    seen, waiting = set(), words(getattr(value, "text", ""))
    while waiting:
        if (word := waiting.pop()) not in seen:
            seen.add(word)
            waiting += words(str(texts.get(word, "")))
    return any(atom.text in seen for atom in atoms)


def note_write(ctx: Context, selection: Selection, value: Value) -> None:
    grid, view = ctx.grid, selection.view
    if not grid or not grid.atoms or selection.picks:
        return
    if left_out := _axes_left_out(ctx, grid, view):
        is_everyones = len(left_out) == len(grid.atoms) and not _is_fixed(grid, value)
        if len(ctx.branches) == 1 and (is_everyones or _depends_on(ctx, value, left_out)):
            raise Refusal(
                f"several programs of the grid write to this part of `{view.tensor.label}`; use "
                "`+=` or an atomic such as tinplate.atomic_max, or `range` in place of the grid"
                + "; for each to have its own, make it in the grid"
                * bool(view.tensor.maker)
            )
        _note(ctx, Kind.COMMON_WRITE, selection)
    elif not all(ctx.branches[1:]):
        return
    elif not any(_is_narrowed(ctx, grid, a) for a in grid.atoms) and _covers_all(ctx, grid, view):
        _note(ctx, Kind.FULL_WRITE, selection)
    elif not any(ctx.prover.follows(-f) for a in grid.atoms for f in ctx.prover.facts.get(a, ())):
        _note(ctx, Kind.WRITE, selection)


def _is_within(ctx: Context, part: View, whole: View) -> bool:
    for ends, (first, last), size in zip(
        _ends(part), _ends(whole), whole.tensor.shape, strict=True
    ):
        is_all = first == 0 and ctx.prover.equal(last + 1, size)
        if not is_all and not all(
            ctx.prover.holds(claim) for claim in (ends[0] - first, last - ends[1])
        ):
            return False
    return True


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


def _conflict(ctx: Context, grid: Grid, write: Use, read: Use) -> bool:
    written, source, view = write.selection.view, read.selection.source, read.selection.view
    if write.kind in (Kind.SHARED_UPDATE, Kind.COMMON_WRITE):
        return view.starts == written.starts
    if write.kind is Kind.WRITE:
        return view.runs == written.runs and _is_a_neighbours(grid, written, view)
    ctx.prover.facts = read.facts
    return not any(_is_within(ctx, own, written) for own in (view, source) if own)


def check_order(ctx: Context, grid: Grid) -> None:
    """Refuses a read of what another program is sure to write."""
    writes: dict[Tensor, list[Use]] = {}
    for use in grid.accesses:
        if use.kind is not Kind.READ:
            writes.setdefault(use.selection.view.tensor, []).append(use)
    facts = ctx.prover.facts
    for use in grid.accesses:
        tensor = use.selection.view.tensor
        others = writes.get(tensor, [])[:_MOST_COMPARED]
        if use.kind is not Kind.READ:  # an atomic update reads too, but only a plain store harms it
            is_update = use.kind is Kind.SHARED_UPDATE
            others = [other for other in others if is_update and other.kind is Kind.COMMON_WRITE]
        if any(_conflict(ctx, grid, write, use) for write in others):
            ctx.place = use.place
            raise Refusal(
                f"this may read an element of `{tensor.label}` that another program of the grid "
                "writes; use `+=` or an atomic, write to a second array, or use `range` in place "
                "of the grid"
            )
    ctx.prover.facts = facts
