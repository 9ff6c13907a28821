"""Whether some linear inequalities have a solution in integers.

A *row* has a factor for each unknown and then a constant, and says that their sum is not negative.
The unknowns are eliminated one at a time, by Fourier and Motzkin's method, and each new row is
rounded to the integers, as in the Omega test. A contradiction proves that there is no solution.
Otherwise the unknowns are given values in turn, and those nearly always are one.

A *choice* is several lists of rows, one of which must hold. It is split only if a point fails it.
"""

import math
import operator
from collections.abc import Iterable

from .integers import Atom, Choice, Integer

Row = tuple[int, ...]
Point = list[int]  # it ends in a 1, for the constants

_MOST_WORK = 40_000  # rows


class TooHard(Exception):
    """The search has gone on for too long."""


class System:
    """The inequalities of some facts, in which a few atoms have given values.

    A fact that still has a product of unknowns is left out, which can only add solutions.
    """

    def __init__(self, facts: list[Integer], choices: list[Choice], given: dict[Atom, int]) -> None:
        every = [*facts, *(fact for choice in choices for way in choice for fact in way)]
        unknown = {atom for fact in every for atom in fact.atoms} - given.keys()
        self._columns = {atom: at for at, atom in enumerate(sorted(unknown, key=lambda a: a.order))}
        self._given, self._left_out, self.work = given, 0, 0
        self._rows = self._rows_of(facts)
        self._choices = [[self._rows_of(way) for way in choice] for choice in choices]

    def _rows_of(self, facts: Iterable[Integer]) -> list[Row]:
        rows = []
        for fact in facts:
            row = [0] * (len(self._columns) + 1)
            for term, factor in fact.terms.items():
                columns = [self._columns[atom] for atom in term if atom in self._columns]
                if len(columns) > 1:
                    self._left_out += 1
                    break
                factor *= math.prod(self._given.get(atom, 1) for atom in term)
                row[columns[0] if columns else -1] += factor
            else:
                rows.append(tuple(row))
        return rows

    def solve(self) -> dict[Atom, int] | None:
        """None if there is no solution. Otherwise one, or no values if none has been found."""
        try:
            point = self._choose(self._rows, self._choices)
        except TooHard:
            return {}
        if point is None:
            return None
        is_met = all(_meets(point, ways) for ways in ([self._rows], *self._choices))
        values = {atom: point[at] for atom, at in self._columns.items()}
        return values | self._given if is_met and not self._left_out else {}

    def _choose(self, rows: list[Row], choices: list[list[list[Row]]]) -> Point | None:
        point = self._eliminate(rows)
        for at, ways in enumerate(choices):
            if point and not _meets(point, ways):
                others = choices[:at] + choices[at + 1 :]
                return next(filter(None, (self._choose(rows + way, others) for way in ways)), None)
        return point

    def _eliminate(self, given: list[Row]) -> Point | None:
        self.work += len(given)
        if self.work > _MOST_WORK:
            raise TooHard
        rows = _tightest(given)
        if not rows:
            return None if rows is None else [0] * len(self._columns) + [1]
        at, equation = _next_unknown(rows)
        lower, upper = [row for row in rows if row[at] > 0], [row for row in rows if row[at] < 0]
        if equation:
            pairs = [(equation, row) for row in upper] + [
                (row, _negated(equation)) for row in lower
            ]
        else:
            pairs = [(low, high) for low in lower for high in upper]
        sums = [tuple(b * p[at] - a * q[at] for a, b in zip(p, q, strict=True)) for p, q in pairs]
        point = self._eliminate([row for row in rows if not row[at]] + sums)
        if point:
            least = max([0, *(-(_value(row, point) // row[at]) for row in lower)])
            point[at] = min([least, *(_value(row, point) // -row[at] for row in upper)])
        return point


def _value(row: Row, point: Point) -> int:
    return sum(map(operator.mul, row, point))


def _meets(point: Point, ways: list[list[Row]]) -> bool:
    return any(all(_value(row, point) >= 0 for row in way) for way in ways)


def _negated(row: Row) -> Row:
    return tuple(map(operator.neg, row))


def _tightest(rows: list[Row]) -> list[Row] | None:
    """One row in each direction, or None if a row is false."""
    least: dict[Row, int] = {}
    for row in rows:
        common = math.gcd(*row[:-1])
        if not common and row[-1] < 0:
            return None
        if common > 1:
            row = tuple(factor // common for factor in row)
        if common:
            least[row[:-1]] = min(row[-1], least.get(row[:-1], row[-1]))
    return [(*factors, constant) for factors, constant in least.items()]


def _next_unknown(rows: list[Row]) -> tuple[int, Row | None]:
    """Its column, and any equation that gives it. A factor of 1 loses nothing to rounding."""
    every = set(rows)
    for row in rows:
        if 1 in row[:-1] and _negated(row) in every:
            return row.index(1), row
    costs = {}
    for at, column in enumerate(list(zip(*rows, strict=True))[:-1]):
        if any(column):
            rising, falling = sum(f > 0 for f in column), sum(f < 0 for f in column)
            costs[at] = max(column) > 1 and min(column) < -1, rising * falling
    return min(costs, key=costs.__getitem__), None
