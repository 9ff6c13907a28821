"""Puts a replay's arrays in the places that the recorded call's had in its result."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from .._array import Array
from .check import Unguardable
from .purity import is_value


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
        if isinstance(value, dict | list):
            if id(value) in self._containers:
                raise Unguardable(f"returns one {kind.__name__} twice")
            self._containers.add(id(value))
        if kind is dict or kind is OrderedDict:
            pairs = "".join(f"{self._text_of(k)}: {self._text_of(v)}," for k, v in value.items())
            return f"{{{pairs}}}" if kind is dict else f"{self._constant(kind)}({{{pairs}}})"
        if kind is list or kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
            members = "".join(f"{self._text_of(member)}," for member in value)
            if kind is list or kind is tuple:
                return f"[{members}]" if kind is list else f"({members})"
            return f"{self._constant(kind)}._make(({members}))"
        raise Unguardable(f"returns a {kind.__name__}, which cannot be made again")
