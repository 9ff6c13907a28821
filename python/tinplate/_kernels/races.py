"""What becomes of a grid whose programs may meet in an array.

With no decorator they run in order, and in a kernel all at once. So each pair of uses of an array
must be shown never to meet, unless both are reads. If they may:

    updates that commute, such as two `+=`       become atomic
    uses that are sure to meet                   are refused
    stores at places that come from data         are trusted to miss each other, as in a scatter
    any others                                   make the grid run in order, with a warning

The first and the last need the function to be translated again.
"""

import itertools
from functools import cache

from . import code
from .context import Context, Grid, Use
from .integers import Atom
from .meetings import Meeting, Reach, owner_of
from .values import Refusal, Selection, Tensor, Value, is_array

# The kinds of use. An update that could be atomic has the name of that atomic.
READ, STORE, UPDATE, ATOMIC = "read", "store", "update", "atomic"

_MOST_WORK = 200_000  # for one array, in a `System`'s units


class Again(Exception):
    """`Context.cautions` has grown."""


def note(ctx: Context, kind: str, selection: Selection, value: Value = None, **facts: bool) -> None:
    if ctx.grid and ctx.grid.atoms:
        use = Use(kind, selection, ctx.place, dict(ctx.prover.facts), value, **facts)
        use.is_sure &= not selection.view.tensor.among
        use.is_in_while = bool(ctx.whiles)
        ctx.grid.uses.append(use)


def is_contended(ctx: Context, tensor: Tensor) -> bool:
    """Whether the open grid's updates of it are atomic."""
    place = ctx.grid and ctx.grid.place
    return any((place, own.name) in ctx.cautions for own in tensor.among or [tensor])


def _commute(a: Use, b: Use) -> bool:
    kinds = {a.kind, b.kind}
    return not kinds & {READ, STORE, UPDATE} and len(kinds - {ATOMIC}) <= 1


class _Search:
    def __init__(self, ctx: Context, grid: Grid, items: list[code.Item]) -> None:
        self.ctx, self.grid, self.work = ctx, grid, 0
        self.sources = cache(lambda: code.sources(items))
        self.reach = cache(lambda use: Reach(ctx, use))

    def _depended_on(self, texts: list[str], atoms: list[Atom]) -> list[Atom]:
        """Those of the atoms that the texts' values are worked out from."""
        waiting, seen = code.words(" ".join(texts)), set()
        for word in waiting:
            if word not in seen:
                seen.add(word)
                waiting += self.sources().get(word, ())
        is_anything = any(word.startswith("atomic_") for word in seen)
        return [atom for atom in atoms if is_anything or atom.text in seen]

    def _differing(self, a: Use, b: Use) -> list[list[Atom]]:
        """Where two programs must differ for their order to matter."""
        axes = self.grid.atoms
        if (a.kind, b.kind) != (STORE, STORE):
            return [axes]
        if not (self.reach(a).has_known_places and self.reach(b).has_known_places):
            subscripts = [start.text for use in (a, b) for start in use.selection.view.starts]
            subscripts += [pick.text for use in (a, b) for pick in use.selection.picks.values()]
            trusted = self._depended_on(subscripts, axes)
            axes = [atom for atom in axes if atom not in trusted]
        text, other = (getattr(use.value, "text", None) or repr(use.value) for use in (a, b))
        if text != other or (a is not b and is_array(a.value)):
            return [axes]
        if (a.is_in_while or b.is_in_while) and getattr(a.value, "born", 0) > self.grid.born:
            return [axes]
        # Both store one expression, which does no harm where it has one value.
        counters = [atom for atom in a.facts if atom.is_counter]
        lanes = self.reach(a).lanes * is_array(a.value)
        return [axes, self._depended_on([text], counters) + lanes]

    def check(self, tensor: Tensor, uses: list[Use]) -> str | None:
        """Gives the caution that the tensor needs, if it needs a new one."""
        owners = {use: owner_of(self.ctx, self.grid, use) for use in uses}
        if all(owner and owner == owners[uses[0]] for owner in owners.values()):
            return None
        caution, self.work = None, 0
        writes, reads = [u for u in uses if u.kind != READ], [u for u in uses if u.kind == READ]
        pairs = itertools.combinations_with_replacement(writes, 2), itertools.product(writes, reads)
        for a, b in itertools.chain(*pairs):
            self.work += 1
            if self.work > _MOST_WORK:
                return ATOMIC if self.grid.is_independent else "in order"
            if owners[a] and owners[a] == owners[b]:
                continue
            if _commute(a, b):
                is_atomic = a.kind == b.kind == ATOMIC or is_contended(self.ctx, tensor)
                if not is_atomic and self._meeting(a, b, by_chance=False) is not None:
                    return ATOMIC
            elif not self.grid.is_independent:
                found = self._meeting(a, b, by_chance=True)
                if found and self.reach(a).is_sure and self.reach(b).is_sure:
                    self._refuse(tensor, a, b, found)
                caution = caution if found is None else "in order"
        return caution

    def _meeting(self, a: Use, b: Use, by_chance: bool) -> dict[Atom, int] | None:
        differing = self._differing(a, b)
        if not all(differing):
            return None
        meeting = Meeting(self.grid, self.reach(a), self.reach(b), differing)
        found = meeting.find(self.ctx, by_chance)
        self.work += meeting.work
        return found

    def _refuse(self, tensor: Tensor, a: Use, b: Use, values: dict[Atom, int]) -> None:
        element = ", ".join(str(place.value_at(values)) for place in self.reach(a).places)
        element = f"`{tensor.label}[{element or '()'}]`"
        problem = f"several programs of the grid write {element}"
        if b.kind == READ:
            problem = f"this reads {element}, which another program of the grid writes"
        if UPDATE in (a.kind, b.kind):
            problem += ", by an update that cannot be made atomic"
        hint = "; for each to have its own, make it in the grid" * bool(tensor.maker)
        self.ctx.place = b.place
        raise Refusal(
            f"{problem}; use `+=` on 32 bits or an atomic such as tinplate.atomic_max, write to a "
            f"second array, or use `range` in place of the grid{hint}"
        )


def check(ctx: Context, grid: Grid, items: list[code.Item]) -> None:
    by_tensor: dict[Tensor, list[Use]] = {}
    for use in grid.uses:
        for tensor in use.selection.view.tensor.among or [use.selection.view.tensor]:
            by_tensor.setdefault(tensor, []).append(use)
    search, count = _Search(ctx, grid, items), len(ctx.cautions)
    for tensor, uses in by_tensor.items():
        caution = any(use.kind != READ for use in uses) and search.check(tensor, uses)
        if caution:
            ctx.cautions[grid.place, tensor.name if caution == ATOMIC else None] = tensor.label
    if len(ctx.cautions) > count:
        raise Again
