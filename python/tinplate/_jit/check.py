"""The text of a *check*, which is one function that tries all the guards of a recording.

It has a line for each step from an object to another, and one for each test:

    v4 = k2.get(k5, missing)                      # the global `gain`
    if v4 is not k6 and not same(v4, k6): return 3

All that comes from the user is in the constants, so the text has no name of theirs.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import purity
from .names import Place, Site

# Given the arguments, it gives what it has found, or the number of the guard that has failed.
Check = Callable[[tuple[Any, ...], dict[str, Any]], "list[Any] | int"]

_MOST_LINES = 50_000
MISSING = object()


class Unguardable(Exception):
    """Why no guards will do, as what the function does."""

    place: Place = None


@dataclass
class Path:
    """How the walk has come to an object."""

    variable: str  # that holds it in the check
    name: str  # as the user would write it
    sites: list[Site]

    @property
    def place(self) -> Place:
        """Where the code first names it."""
        return self.sites[0].place if self.sites else None


def cell_contents(cell: Any) -> Any:
    """What a closure variable holds, if it has been set."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class CheckWriter:
    """A check that is being written, and the objects that it is to find."""

    def __init__(self) -> None:
        self.arrays: list[tuple[Any, Path]] = []
        self.generators: list[tuple[Any, Path]] = []
        self.reasons: list[tuple[str, Place]] = []  # for each test
        self._others: list[tuple[Any, Path]] = []  # which a call could replace, or return
        self._failing: list[Path] = []
        self._lines: list[str] = []
        self._constants: list[Any] = []

    @cached_property
    def found(self) -> list[Any]:
        """What the finished check would find now: the arrays first, and then the generators."""
        return [value for value, _ in (*self.arrays, *self.generators, *self._others)]

    @cached_property
    def _paths(self) -> list[Path]:
        return [path for _, path in (*self.arrays, *self.generators, *self._others)]

    def compile(self) -> Check:
        """The check."""
        body = "".join(f"  {line}\n" for line in self._lines)
        found = ", ".join(path.variable for path in self._paths)
        text = (
            f"def check(args, kwargs):\n try:\n{body} except Exception: return 0\n return [{found}]"
        )
        names = {"missing": MISSING, "same": purity.same_value, "dumps": marshal.dumps}
        names |= {f"k{i}": constant for i, constant in enumerate(self._constants)}
        names["contents"] = cell_contents
        exec(text, names)
        return names.pop("check")  # type: ignore[return-value]

    def find_change(self, now: list[Any] | int) -> tuple[str, Place] | None:
        """What the call has changed, given what the check finds after it."""
        if isinstance(now, int):
            changed = [self._failing[now]]
        else:
            changed = [
                p for p, a, b in zip(self._paths, self.found, now, strict=True) if a is not b
            ]
        if not changed:
            return None
        stores = [site for site in changed[0].sites if site.is_store]
        return f"changes `{changed[0].name}`", stores[0].place if stores else changed[0].place

    def describe_inputs(self) -> list[tuple[str, Place]]:
        """For each array, why it may not be like the recorded one."""
        what = "has another type, shape, layout or aliasing"
        return [(f"`{path.name}` {what}", path.place) for _, path in self.arrays]

    def _constant(self, value: Any) -> str:
        self._constants.append(value)
        return f"k{len(self._constants) - 1}"

    def _step(self, expression: str, name: str, sites: list[Site]) -> Path:
        if len(self._lines) > _MOST_LINES:
            raise Unguardable("reaches more objects than can be tested in each call")
        variable = f"v{len(self._lines)}"
        self._lines.append(f"{variable} = {expression}")
        return Path(variable, name, sites)

    def _fail_if(self, condition: str, path: Path) -> None:
        self._lines.append(f"if {condition}: return {len(self.reasons)}")
        self.reasons.append((f"`{path.name}` has changed", path.place))
        self._failing.append(path)

    def _same_object(self, value: Any, path: Path) -> None:
        self._fail_if(f"{path.variable} is not {self._constant(value)}", path)

    def _same_type(self, value: Any, path: Path) -> None:
        self._fail_if(f"type({path.variable}) is not {self._constant(type(value))}", path)
