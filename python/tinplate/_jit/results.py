"""Puts a replay's arrays in the places that the recorded call's had in its result."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import is_dataclass
from typing import Any

from .._array import Array
from .check import Unguardable
from .purity import hides_state, is_namespace, is_value, state_of


def _is_record(kind: type) -> bool:
    """Whether its instances are no more than their attributes."""
    is_plain = not hides_state(kind) and not issubclass(kind, list | tuple | dict | set)
    return (is_dataclass(kind) or is_namespace(kind)) and is_plain and not hasattr(kind, "__del__")


def _record_of(kind: type[Any], attributes: dict[str, Any]) -> Any:
    """Its constructor has run in the recorded call, so it must not run again."""
    record = kind() if is_namespace(kind) else object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(record, name, value)
    return record


class Results:
    """A result's new arrays, and the text of a function that puts others in their places."""

    def __init__(self, result: Any, found: list[Any]) -> None:
        self.arrays: list[Array] = []
        self._constants: list[Any] = []
        self._containers: set[int] = set()
        self._known = {id(member): f"found[{i}]" for i, member in enumerate(found)}
        text = f"lambda made, found: {self._text_of(result)}"
        self.build = eval(text, {"k": self._constants})

    def _constant(self, value: Any) -> str:
        self._constants.append(value)
        return f"k[{len(self._constants) - 1}]"

    def _pairs_of(self, value: dict[Any, Any]) -> str:
        pairs = "".join(f"{self._text_of(k)}: {self._text_of(v)}," for k, v in value.items())
        return f"{{{pairs}}}"

    def _text_of(self, value: Any) -> str:
        kind = type(value)
        if id(value) in self._known:
            return self._known[id(value)]
        if isinstance(value, Array):
            self._known[id(value)] = f"made[{len(self.arrays)}]"
            self.arrays.append(value)
            return self._known[id(value)]
        if is_value(value):
            return self._constant(value)
        if isinstance(value, dict | list) or _is_record(kind):
            if id(value) in self._containers:
                raise Unguardable(f"returns one {kind.__name__} twice")
            self._containers.add(id(value))
        if _is_record(kind):
            names = [name for name in state_of(value) if hasattr(value, name)]
            pairs = self._pairs_of({name: getattr(value, name) for name in names})
            return f"{self._constant(_record_of)}({self._constant(kind)}, {pairs})"
        if kind is dict or kind is OrderedDict:
            pairs = self._pairs_of(value)
            return pairs if kind is dict else f"{self._constant(kind)}({pairs})"
        if kind is list or kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
            members = "".join(f"{self._text_of(member)}," for member in value)
            if kind is list or kind is tuple:
                return f"[{members}]" if kind is list else f"({members})"
            return f"{self._constant(kind)}._make(({members}))"
        raise Unguardable(f"returns a {kind.__name__}, which cannot be made again")
