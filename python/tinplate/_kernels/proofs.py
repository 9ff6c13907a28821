"""What is known about integers, which spares a kernel its checks and masks.

Loops and branches add facts, and each is filed under its latest atom. To prove a claim, the search
cancels the claim's latest atom against such a fact, until a constant is left.

It may instead be left with a claim about shapes and arguments, such as `len(x) <= len(out)`. If
that is true of this call it is *assumed*: the launcher tests it before each launch, and a call for
which it fails gets a translation of its own.
"""

from collections.abc import Callable, Iterator

from .integers import ONE, ZERO, Atom, Choice, Integer, same

Facts = dict[Atom, tuple[Integer, ...]]

_MOST_STEPS = 120  # of one search
MOST_FACTS = 8  # about one atom
_LONGEST_TEXT = 160  # of an atom, which is given a name past this
_LONGEST_IN_SIGNATURE = 2000  # where there can be no names


class Prover:
    """`name` makes an atom of some tile text."""

    def __init__(self, name: Callable[[str], Atom]) -> None:
        self.facts: Facts = {}  # that hold on this path through the code
        self.assumed: list[Integer] = []
        self.tile_sizes: dict[Integer, Atom] = {}  # the powers of two that hold these lengths
        self.powers_of_two: set[Integer] = set()
        self.searched = 0  # steps in all
        self.lasting: Facts = {}  # that hold on every path
        self._derived: dict[str, Atom] = {}
        self._name = name
        self._steps = 0
        self._by_chance = True
        self._failed: set[tuple[Integer, bool]] = set()  # in this search
        self._refuted: list[Integer] = []

    def learn(self, *facts: Integer, lasting: bool = False) -> None:
        table = self.lasting if lasting else self.facts
        for fact in facts:
            fact = fact.reduced
            if fact.atoms and fact not in (known := table.get(fact.latest, ())):
                table[fact.latest] = (fact, *known)[:MOST_FACTS]

    # ---- Proofs ----

    def follows(self, claim: Integer) -> bool:
        """Whether `claim >= 0` follows from what is known."""
        self._steps, self._failed = _MOST_STEPS, set()
        return self._search(claim, assuming=False) is not None

    def holds(self, claim: Integer, *, by_chance: bool = True) -> bool:
        """The same, with any assumptions that are true of this call.

        Without `by_chance` it assumes only the likes of `n >= m`, and never that an array is small.
        """
        if self.follows(claim):
            return True
        self._steps, self._refuted, self._by_chance = _MOST_STEPS, [], by_chance
        needed = self._search(claim, assuming=True)
        # A call for which a refuted claim is true deserves the quicker kernel.
        for condition in self._refuted if needed is None else needed:
            self.decide(condition)
        return needed is not None

    def equal(self, a: Integer, b: Integer) -> bool:
        return a == b or all(map(self.holds, same(a, b)))

    def decide(self, claim: Integer) -> bool:
        """Whether a claim about the launch is true of this call. The answer is then assumed."""
        is_true = claim.example >= 0
        fact = (claim if is_true else -claim - 1).reduced
        if fact.atoms and fact not in self.assumed:
            self.assumed.append(fact)
            self.learn(fact, lasting=True)
        return is_true

    @property
    def conditions(self) -> dict[Integer, str]:
        """The assumptions that no other implies, each with how it compares with 0."""
        least: dict[Integer, Integer] = {}
        for fact in self.assumed:
            varying = fact - fact.terms.get((), 0)
            if varying not in least or (fact - least[varying]).example < 0:
                least[varying] = fact
        result: dict[Integer, str] = {}
        for fact in least.values():
            result |= {-fact: "=="} if -fact in result else {fact: ">="}
        return result

    def _search(self, claim: Integer, assuming: bool) -> list[Integer] | None:
        """The assumptions of a proof, or None if it finds none."""
        if not claim.atoms:
            return [] if claim.example >= 0 else None
        claim = claim.reduced
        if self._steps <= 0 or (claim, assuming) in self._failed:
            return None
        self._steps -= 1
        self.searched += 1
        if assuming and claim.on_host:
            return self._assume(claim)
        ways = sorted(self._cancellations(claim, assuming), key=lambda way: _difficulty(way[0]))
        for weaker, scale, needed in ways:
            # A multiple of the scale that is above -scale is not negative.
            rest = self._search(weaker + (scale - 1), assuming)
            if rest is not None:
                return needed + rest
        found = self._search_cases(claim, assuming)
        if found is None:
            self._failed.add((claim, assuming))
        return found

    def _assume(self, claim: Integer) -> list[Integer] | None:
        if self._search(claim, assuming=False) is not None:
            return []
        bounds_below = any(factor > 0 for term, factor in claim.terms.items() if term)
        if not (self._by_chance or (bounds_below and claim.terms.get((), 0) >= 0)):
            return None
        if claim.example < 0 and bounds_below:
            self._refuted.append(claim)
        return [claim] if claim.example >= 0 else None

    def _cancellations(
        self, claim: Integer, assuming: bool
    ) -> Iterator[tuple[Integer, int, list[Integer]]]:
        """Lower bounds on multiples of the claim, free of its latest atom."""
        atom = claim.latest
        parts = claim.split(atom)
        if not parts:
            return
        for sign in (1, -1):
            slope = parts[0] * sign
            needed = self._search(slope, assuming)
            if needed is None:
                continue
            for fact in self.facts.get(atom, ()) + self.lasting.get(atom, ()):
                own = fact.split(atom)
                scale = sign * (own[0].constant or 0) if own else 0
                if scale > 0:
                    yield claim * scale - slope * fact, scale, needed
                elif own and own[0] == parts[0]:
                    yield claim - fact, 1, []
            return

    def _search_cases(self, claim: Integer, assuming: bool) -> list[Integer] | None:
        """A lower bound on a minimum must hold for each of its cases, and so must its mirror."""
        for atom in sorted(claim.atoms, key=lambda atom: atom.order, reverse=True):
            parts = claim.split(atom) if atom.cases else None
            if parts and (parts[0].example < 0) == atom.is_greatest:
                break
        else:
            return None
        assert parts
        needed: list[Integer] = []
        for case in atom.cases:
            more = self._search(parts[0] * case + parts[1], assuming)
            if more is None:
                return None
            needed += more
        return needed

    def _upper_bounds(self, value: Integer) -> Iterator[Integer]:
        self._steps -= 1
        if value.in_signature:
            yield value
        elif self._steps > 0:
            ways = self._cancellations(-value, assuming=False)
            for weaker, scale, _ in sorted(ways, key=lambda way: _difficulty(way[0])):
                for bound in self._upper_bounds(-weaker):
                    yield bound if scale == 1 else self.quotient(bound, Integer.of(scale))

    def tile_size(self, length: Integer) -> Integer | None:
        """A power of two that the signature can work out, and that is at least the length."""

        def cost(bound: Integer) -> tuple[bool, int]:
            return any(atom.host for atom in bound.atoms), bound.example

        self._steps, self._failed = _MOST_STEPS, set()
        bound = min(self._upper_bounds(length), key=cost, default=None)
        if bound is None or bound in self.powers_of_two:
            return bound
        example = 1 << max(bound.example - 1, 0).bit_length()
        if not bound.atoms:
            return Integer.of(example)
        if bound not in self.tile_sizes:
            text = f"SIZE_{len(self.tile_sizes)}_"
            self.tile_sizes[bound] = Atom(text, example=example, in_signature=True, born=0)
        size = Integer.of(self.tile_sizes[bound])
        self.powers_of_two.add(size)
        self.learn(size - bound, size - 1, lasting=True)
        return size

    # ---- Atoms that are made from others ----

    def derive(
        self, text: str, host: str | None, example: Callable[..., int], *parts: Integer
    ) -> Atom:
        """The one atom for a function of the parts, which fill the `{}` of both texts."""
        text = text.format(*(part.operand for part in parts))
        in_signature = host is not None and all(part.in_signature for part in parts)
        if len(text) > (_LONGEST_IN_SIGNATURE if in_signature else _LONGEST_TEXT):
            return self._name(text)
        if text not in self._derived:
            atom = self._derived[text] = Atom(text, in_signature=in_signature)
            atom.born = max(part.born for part in parts)
            atom.bits = max((own.bits for part in parts for own in part.atoms), default=0)
            if in_signature:
                atom.example = example(*(part.example for part in parts))
            if host and all(part.on_host for part in parts):
                atom.host = host.format(*(f"({part.host})" for part in parts))
        return self._derived[text]

    def minimum(self, a: Integer, b: Integer) -> Integer:
        return self.extreme("min", a, b)

    def maximum(self, a: Integer, b: Integer) -> Integer:
        return self.extreme("max", a, b)

    def extreme(self, which: str, a: Integer, b: Integer) -> Integer:
        sign, pick = (1, max) if which == "max" else (-1, min)
        if self.follows((a - b) * sign):
            return a
        if self.follows((b - a) * sign):
            return b
        atom = self.derive(which + "imum({}, {})", which + "({}, {})", pick, a, b)
        atom.cases, atom.is_greatest = (a, b), which == "max"
        result = Integer.of(atom)
        self.learn((result - a) * sign, (result - b) * sign, lasting=True)
        return result.meaning(same(result, a), same(result, b))

    def _divided(self, a: Integer, b: Integer) -> Integer:
        result = Integer.of(self.derive("({} / {})", "({0} // {1} if {1} else 0)", _divide, a, b))
        return result.meaning(*_leaves(a - result * b, b))

    def quotient(self, a: Integer, b: Integer) -> Integer:
        """`a // b`, for a divisor that is not 0."""
        divisor = b.constant
        if divisor and all(factor % divisor == 0 for term, factor in a.terms.items() if term):
            return Integer({term: factor // divisor for term, factor in a.terms.items()})
        result = self._divided(a, b)
        if divisor and divisor > 0:
            self.learn(a - result * b, result * b + b - 1 - a, lasting=True)
        elif self.follows(a) and self.follows(b - 1):
            self.learn(result, a - result)
        return result

    def remainder(self, a: Integer, b: Integer) -> Integer:
        """`a % b`, likewise."""
        if not a.atoms and b.constant:
            return Integer.of(a.example % b.example)
        result = Integer.of(self.derive("({} % {})", "({0} % {1} if {1} else 0)", _remainder, a, b))
        if self.follows(b - 1):
            self.learn(result, b - 1 - result)
        if b.constant:
            result.latest.bits = b.example.bit_length()
        return result.meaning(same(result, a - self._divided(a, b) * b))

    def steps(self, distance: Integer, step: Integer) -> Integer:
        """How many steps start within the distance. It may be negative where there are none."""
        if step == ONE or step == -ONE:
            return distance * step
        if step.constant and not distance.atoms:
            return Integer.of(_divide_up(distance.example, step.example))
        atom = self.derive(
            "ceil_div({}, {})", "(-(-{0} // {1}) if {1} else 0)", _divide_up, distance, step
        )
        result = Integer.of(atom)
        if (step.constant or 0) > 0:
            self.learn(result * step - distance, distance + step - 1 - result * step, lasting=True)
        return result.meaning(*_leaves(result * step - distance, step))

    def at_least_zero(self, value: Integer) -> Integer:
        return value if self.holds(value) else self.maximum(value, ZERO)


def _difficulty(claim: Integer) -> tuple[int, int]:
    """The search tries short claims first, and those about the launch before the others."""
    unknown = sum(not atom.in_signature for term in claim.terms for atom in term)
    return unknown, len(claim.atoms)


def _leaves(rest: Integer, divisor: Integer) -> Choice:
    """That a division has this remainder."""
    above, below = (rest, divisor - 1 - rest), (-rest, rest - divisor - 1)
    return (above,) if (divisor.constant or 0) > 0 else (above, below, same(divisor, ZERO))


def _divide(a: int, b: int) -> int:
    return a // b if b else 0


def _divide_up(a: int, b: int) -> int:
    return -_divide(-a, b)


def _remainder(a: int, b: int) -> int:
    return a % b if b else 0
