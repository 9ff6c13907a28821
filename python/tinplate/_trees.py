"""Trees: nested lists, tuples, named tuples and dicts, whose other members are *leaves*.

A tree is taken apart into its leaves, in order, and a *structure* that says how to put any such
leaves together again. A structure is made of tuples, so it can be hashed and compared. `None` is a
tree with no leaves, and a dict keeps the order of its keys.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

# A leaf is None. Any other node is its type, its keys if it is a dict, and its members.
Structure = tuple[type, tuple[Any, ...], tuple[Any, ...]] | None


def _take_apart(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    if tree is None:
        return kind, (), ()
    if kind is dict or kind is OrderedDict:
        return kind, tuple(tree), tuple([_take_apart(member, leaves) for member in tree.values()])
    if kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(kind, "_make")):
        return kind, (), tuple([_take_apart(member, leaves) for member in tree])
    leaves.append(tree)
    return None


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, members = structure
    made = [_put_together(member, leaves) for member in members]
    if kind is dict or kind is OrderedDict:
        return kind(zip(keys, made, strict=True))
    if kind is list or kind is tuple:
        return kind(made)
    return None if kind is type(None) else kind._make(made)  # type: ignore[attr-defined]


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves of a tree, in order, and its structure."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree of a structure that has these leaves."""
    return _put_together(structure, iter(leaves))
