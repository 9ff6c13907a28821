"""The keyword-only constants that are tuned, and so are `const`s of the tile text."""

import ast
import operator
from collections.abc import Iterator
from inspect import Parameter, Signature
from types import FunctionType
from typing import Any

from .._tuning import listed
from .inputs import Inputs
from .integers import Atom, Integer
from .source import Source

_SEARCHED = tuple(2**bits for bits in range(21))  # all that a search may try


def _sizes_of_tiles(source: Source) -> Iterator[str]:
    """The names that `grid` and `tiles` are given for sizes."""
    for node in ast.walk(source.node):
        if isinstance(node, ast.Call):
            sizes = [keyword.value for keyword in node.keywords if keyword.arg == "tile"]
            if getattr(node.func, "attr", getattr(node.func, "id", "")) == "tiles":
                sizes += node.args[-1:]
            yield from (n.id for size in sizes for n in ast.walk(size) if isinstance(n, ast.Name))


class Tuned:
    """A constant that the call gives is not tuned."""

    def __init__(self, tune: Any, function: FunctionType, source: Source, given: set[str]) -> None:
        defaults = function.__kwdefaults__ or {}
        keywords = [parameter.arg for parameter in source.node.args.kwonlyargs]
        if tune is True:
            sizes = set(_sizes_of_tiles(source))
            tune = [name for name in keywords if name in sizes and type(defaults.get(name)) is int]
        members = listed(tune) if tune else []
        self.is_search = bool(members) and isinstance(members[0], str)
        rows: list[Any] = (
            [{name: defaults.get(name) for name in members}] if self.is_search else members
        )
        self._values: dict[str, list[int]] = {}
        for name in dict.fromkeys(name for row in rows for name in row):
            if name not in keywords:
                raise TypeError(f"{source.name} has no keyword-only parameter `{name}` to tune")
            values: list[Any] = [
                defaults.get(name) if row.get(name) is None else row[name] for row in rows
            ]
            if not all(hasattr(value, "__index__") and type(value) is not bool for value in values):
                raise TypeError(
                    f"to be tuned, `{name}` needs integers for its values or its default"
                )
            if name not in given:
                self._values[name] = list(map(operator.index, values))
        self.firsts = {name: values[0] for name, values in self._values.items()}
        self._names: dict[str, str] = {}  # in the tile text

    def with_defaults(self, signature: Signature) -> list[Parameter]:
        parameters = signature.parameters.items()
        return [p.replace(default=None) if name in self.firsts else p for name, p in parameters]

    def admit(self, inputs: Inputs, name: str) -> Integer:
        values, text = self._values[name], inputs.unique(name)
        self._names[name] = text
        atom = Atom(text, example=max(values), in_signature=True, bits=12, born=0)
        atom.candidates = _SEARCHED if self.is_search else tuple(dict.fromkeys(values))
        value = Integer.of(atom)
        if self.is_search:
            inputs.prover.learn(value - min(values[0], 1), lasting=True)
        else:
            inputs.prover.learn(value - min(values), -value + max(values), lasting=True)
        if all(own > 0 and own & (own - 1) == 0 for own in values):
            inputs.prover.powers_of_two.add(value)
        return value

    @property
    def consts(self) -> dict[str, int]:
        return {self._names[name]: first for name, first in self.firsts.items()}

    @property
    def steering(self) -> Any:
        """The `tune` of the tile kernel."""
        names = [self._names[name] for name in self._values]
        if self.is_search or not names:
            return names or None
        rows = dict.fromkeys(zip(*self._values.values(), strict=True))
        return [dict(zip(names, row, strict=True)) for row in rows]
