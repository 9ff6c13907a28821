"""Which of a function's names may still be read, at each place where paths meet.

Only those need a variable in the kernel, and only those must have one type on every path.
"""

import ast
from collections.abc import Iterable, Iterator

Names = frozenset[str]
_NONE: Names = frozenset()
_SCOPES = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def assigned(nodes: Iterable[ast.AST], *, in_place_too: bool = True) -> set[str]:
    """The names that the nodes bind. Those of `x += ...` may be left out."""
    own = list(_own_nodes(nodes))
    updated = {n.target for n in own if isinstance(n, ast.AugAssign) and not in_place_too}
    names = {n.name for n in own if isinstance(n, ast.FunctionDef)}
    names |= {n.asname or n.name for n in own if isinstance(n, ast.alias)}
    stored = (n for n in own if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return names | {n.id for n in stored if n not in updated}


def _read(node: ast.AST) -> Names:
    names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
    return frozenset(n.id for n in names if isinstance(n.ctx, ast.Load))


class _Flow:
    """A walk from the end back. `jumps` has what is live where `break` and `continue` go."""

    def __init__(self, always: Names) -> None:
        self.meetings: dict[ast.AST, Names] = {}
        self._always = always

    def before(self, body: list[ast.stmt], live: Names, jumps: Names, notes: bool) -> Names:
        for node in reversed(body):
            live = self._before(node, live, jumps, notes)
        return live

    def _before(self, node: ast.stmt, live: Names, jumps: Names, notes: bool) -> Names:
        if isinstance(node, ast.If):
            self.meetings[node] = live | self._always
            taken = self.before(node.body, live, jumps, notes)
            return _read(node.test) | taken | self.before(node.orelse, live, jumps, notes)
        if isinstance(node, ast.For | ast.While):
            return self._before_loop(node, live, jumps, notes)
        if isinstance(node, ast.Break | ast.Continue):
            return jumps
        if isinstance(node, ast.Return):
            return _read(node)
        if isinstance(node, ast.AnnAssign) and not node.value:
            return live
        updated = assigned([node.target]) if isinstance(node, ast.AugAssign) else _NONE
        return (live - assigned([node])) | _read(node) | updated

    def _before_loop(
        self, node: ast.For | ast.While, live: Names, jumps: Names, notes: bool
    ) -> Names:
        exposed = self.before(node.body, _NONE, _NONE, notes=False)
        if isinstance(node, ast.For):
            exposed = (exposed - assigned([node.target])) | _read(node.target)
        else:
            exposed |= _read(node.test)
        head = live | exposed | self.before(node.orelse, live, jumps, notes)
        if notes:
            self.before(node.body, head, head, notes)
            self.meetings[node] = head | self._always
        return head | _read(node.iter) if isinstance(node, ast.For) else head


def where_paths_meet(body: list[ast.stmt]) -> dict[ast.AST, Names]:
    """What is live after each `if`, and at the head of each loop or after it."""
    inner = (n for n in _own_nodes(body) if isinstance(n, ast.FunctionDef | ast.Lambda))
    captured = (_read(n) - {a.arg for a in n.args.args} for n in inner)
    flow = _Flow(always=_NONE.union(*captured))
    flow.before(body, _NONE, _NONE, notes=True)
    return flow.meetings
