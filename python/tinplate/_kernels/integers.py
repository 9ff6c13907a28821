"""Python's integers inside a kernel, held as polynomials.

An *atom* is an integer that is not looked into: a dimension, an argument, a loop's counter, a
loaded value, or a minimum or quotient of others. Sums and products of atoms are kept in one normal
form, so `(i + 1) - i` is 1, and two lengths that were worked out in different ways compare equal.

A *fact* is a polynomial that is not negative. A *choice* is several lists of facts, of which one
holds.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

# Orders atoms and tiles by age, which tells whether one was made before a branch or a loop.
tick = itertools.count(1).__next__


@dataclass(eq=False)
class Atom:
    """`text` is its tile text, which needs no brackets."""

    text: str
    host: str | None = None  # its Python text, if the launcher can work it out
    example: int = 0  # its value in the call that is being translated, if the signature has it
    in_signature: bool = False  # it may size a grid or a tile
    bits: int = 63  # an estimate of its size. With 64 it may be at the very end of the range
    born: int = field(default_factory=tick)  # of the newest name in its text
    is_counter: bool = False  # of a loop or a grid
    cases: tuple[Integer, ...] = ()  # it is the least of these,
    is_greatest: bool = False  # or else the greatest
    meaning: Choice = ()  # that settles its value, given older atoms
    candidates: tuple[int, ...] = ()  # the values of a constant that is tuned
    serial: int = field(default_factory=tick)

    @property
    def order(self) -> tuple[bool, bool, int]:
        """An atom comes after those that it is made from or bounded by."""
        return self.host is None, not self.in_signature, self.serial


Term = tuple[Atom, ...]


class Integer:
    """A sum of products of atoms, each with a whole factor. It does not change."""

    __slots__ = ("atoms", "terms")

    def __init__(self, terms: dict[Term, int]) -> None:
        if 0 in terms.values():
            terms = {term: factor for term, factor in terms.items() if factor}
        self.terms = terms
        self.atoms: set[Atom] = set().union(*terms)

    @staticmethod
    def of(value: Integer | Atom | int) -> Integer:
        if isinstance(value, Integer):
            return value
        return Integer({(value,): 1} if isinstance(value, Atom) else {(): int(value)})

    @staticmethod
    def product(factors: Iterable[Integer]) -> Integer:
        return math.prod(factors, start=Integer.of(1))

    def _plus(self, other: Integer | int, times: int) -> Integer:
        terms = dict(self.terms)
        for term, factor in other.terms.items() if isinstance(other, Integer) else [((), other)]:
            terms[term] = terms.get(term, 0) + factor * times
        return Integer(terms)

    def __add__(self, other: Integer | int) -> Integer:
        return self._plus(other, 1)

    def __neg__(self) -> Integer:
        return Integer({term: -factor for term, factor in self.terms.items()})

    def __sub__(self, other: Integer | int) -> Integer:
        return self._plus(other, -1)

    def __mul__(self, other: Integer | int) -> Integer:
        if not isinstance(other, Integer):
            return self if other == 1 else ZERO._plus(self, other)
        if not self.atoms or not other.atoms:
            return other * self.terms.get((), 0) if other.atoms else self * other.terms.get((), 0)
        terms: dict[Term, int] = {}
        pairs = itertools.product(self.terms.items(), other.terms.items())
        for (left, a), (right, b) in pairs:
            term = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[term] = terms.get(term, 0) + a * b
        return Integer(terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Integer | int) and self.terms == Integer.of(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def constant(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if self.atoms else self.terms.get((), 0)

    @property
    def plain(self) -> Integer | int:
        """An `int` if it is a constant, which is how the translator holds those."""
        return self if self.atoms else self.terms.get((), 0)

    @property
    def latest(self) -> Atom:
        return max(self.atoms, key=lambda atom: atom.order)

    @property
    def born(self) -> int:
        return max((atom.born for atom in self.atoms), default=0)

    @property
    def on_host(self) -> bool:
        return all(atom.host for atom in self.atoms)

    @property
    def in_signature(self) -> bool:
        return all(atom.in_signature for atom in self.atoms)

    @property
    def example(self) -> int:
        terms = self.terms.items()
        return sum(factor * math.prod(atom.example for atom in term) for term, factor in terms)

    def value_at(self, values: dict[Atom, int]) -> int:
        return sum(
            factor * math.prod(map(values.__getitem__, t)) for t, factor in self.terms.items()
        )

    def meaning(self, *ways: tuple[Integer, ...]) -> Integer:
        """Gives an integer that is one atom its meaning."""
        self.latest.meaning = ways
        return self

    @property
    def reduced(self) -> Integer:
        """The simplest polynomial that is negative exactly where this one is."""
        common = math.gcd(*(factor for term, factor in self.terms.items() if term))
        if common < 2:
            return self
        return Integer({term: factor // common for term, factor in self.terms.items()})

    def split(self, atom: Atom) -> tuple[Integer, Integer] | None:
        """The p and q of `p * atom + q`, unless it has a higher power of the atom."""
        slope, rest = {}, {}
        for term, factor in self.terms.items():
            if atom not in term:
                rest[term] = factor
            elif term.count(atom) == 1:
                at = term.index(atom)
                slope[term[:at] + term[at + 1 :]] = factor
            else:
                return None
        return Integer(slope), Integer(rest)

    def _spelled(self, name: Callable[[Atom], str]) -> str:
        def rank(term: Term) -> tuple[bool, bool, list[int]]:
            return self.terms[term] < 0, not term, [atom.serial for atom in term]

        words = []
        for term in sorted(self.terms, key=rank):
            factor, parts = self.terms[term], [name(atom) for atom in term]
            if abs(factor) != 1 or not term:
                parts.append(str(abs(factor)))
            words += ["-" if factor < 0 else "+", " * ".join(parts)]
        if not words:
            return "0"
        return words[0].strip("+") + " ".join(words[1:])

    @property
    def text(self) -> str:
        return self._spelled(lambda atom: atom.text)

    @property
    def operand(self) -> str:
        """Its text, in brackets if an operator beside it would need them."""
        is_bare = all(len(term) + (factor != 1) <= 1 for term, factor in self.terms.items())
        is_bare &= len(self.terms) <= 1 and not self.text.startswith("-")
        return self.text if is_bare else f"({self.text})"

    def compared(self, mark: str, on_host: bool = False) -> str:
        """The text of its comparison with 0, with the negative terms moved across."""
        left = Integer({term: factor for term, factor in self.terms.items() if factor > 0})
        return f" {mark} ".join(side.host if on_host else side.text for side in (left, left - self))

    @property
    def host(self) -> str:
        return self._spelled(lambda atom: str(atom.host))


Choice = tuple[tuple[Integer, ...], ...]

ZERO, ONE = Integer.of(0), Integer.of(1)
UNKNOWN = Integer.of(Atom("unknown", born=0))  # as a fact, it stands for any that is no polynomial


def same(a: Integer, b: Integer) -> tuple[Integer, Integer]:
    return a - b, b - a


def either(*ways: tuple[Integer, ...]) -> tuple[Integer, ...]:
    """The facts that say that one of the ways holds."""
    if len(ways) == 1:
        return ways[0]
    holds = Integer.of(Atom("either"))
    return (holds.meaning((-holds - 1,), *ways),)
