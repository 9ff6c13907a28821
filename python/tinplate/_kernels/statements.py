"""Statements, and the jumps of `break`, `continue` and `return`.

The tile language can leave only its innermost loop. So any other jump, such as the `return` of an
inlined function, sets its exit's *flag*. Each loop on the way out then breaks if the flag is set,
and the statements that the jump skips run only if it is not.
"""

import ast
import importlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

from . import indexing, iterators, promotion, updates
from .code import Item, Role
from .expressions import OPERATORS, Abandoned, Expressions, Path
from .integers import Integer
from .junctions import Junction
from .python_functions import message_parts
from .values import List, Number, Refusal, Trips, Value, View, describe, is_array, is_known

_RAISED = ValueError, IndexError, AssertionError


@dataclass(eq=False)
class Exit:
    junction: Junction
    loops: int  # how many were open where it leads
    flag: str | None = None  # a loop's own exits need none
    broke: str | None = None  # a name that notes a `break`, for the loop's `else`
    is_open: bool = True
    sources: list[list[Item]] = field(default_factory=list)  # the blocks that jump to it


class Statements(Expressions):
    @cached_property
    def taken(self) -> list[Exit]:
        """An entry for each jump that has set a flag."""
        return []

    # ---- Paths ----

    def attempt(self, path: Path) -> Value:
        place = self.place
        try:
            return path()
        except Abandoned:
            self.is_reachable, self.place = False, place
            return None

    def run_steps(self, steps: Iterable[Path]) -> None:
        for step in steps:
            before = len(self.taken)
            step()
            if not self.is_reachable:
                return
            for exit in dict.fromkeys(self.taken[before:]):
                if exit.is_open and exit.loops == len(self.loops):
                    self.scope = self.inner_scope(self.block(f"if !{exit.flag}").items)

    def run(self, body: list[ast.stmt]) -> None:
        self.run_steps(partial(self.visit, node) for node in body)

    def choose(
        self, condition: bool | Number, yes: Path, no: Path, live: Iterable[str] | None = None
    ) -> Value:
        if isinstance(condition, bool):
            return yes() if condition else no()
        names, changed = self.frame.names, self.changed
        junction = Junction(self, names if live is None else live)
        block = self.block(f"if {condition.text}")
        branches = (block.items, condition.if_true, yes), (block.otherwise, condition.if_false, no)
        for items, facts, path in branches:
            self.frame.names, self.changed, self.is_reachable = dict(names), dict(changed), True
            with self.inside(items):
                self.prover.learn(*facts)
                result = self.attempt(path)
                if self.is_reachable:
                    junction.arrive(result)
        return junction.close()

    def within(self, word: str, live: Iterable[str], path: Path) -> Value:
        """Takes a path from which that kind of jump leads to its end, and gives the result."""
        exit = Exit(Junction(self, live), len(self.loops), self.variable("false"))
        self.names[str(exit.flag)] = "done"
        frame, outer, scope = self.frame, self.frame.exits, self.scope
        frame.exits = outer | {word: exit}
        self.attempt(path)
        frame.exits, exit.is_open = outer, False
        if self.is_reachable:
            exit.junction.arrive()
            exit.sources.append(self.items)
        arrivals = exit.junction.arrivals
        if len(arrivals) == 1 and exit.sources[-1] is self.items:
            self.is_reachable = True
            return arrivals[0].result
        self.scope = scope
        return exit.junction.close()

    def jump(self, word: str, result: Value = None) -> None:
        exit = self.frame.exits[word]
        if isinstance(exit, Refusal):
            raise exit
        if exit.broke:
            self.frame.names[exit.broke] = True
        self.jumps += 1
        exit.junction.arrive(result)
        exit.sources.append(self.items)
        if exit.flag:
            self.emit(f"{exit.flag} = true;", Role.VALUE, sets=exit.flag)
            self.taken.append(exit)
        if not exit.flag or exit.loops < len(self.loops):
            self.emit("break;" if exit.flag else f"{word};", Role.JUMP)
        self.is_reachable = False

    def _Break(self, node: ast.Break) -> None:
        self.jump("break")

    def _Continue(self, node: ast.Continue) -> None:
        self.jump("continue")

    def _Return(self, node: ast.Return) -> None:
        self.jump("return", node.value and self.visit(node.value))

    def _If(self, node: ast.If) -> None:
        paths = partial(self.run, node.body), partial(self.run, node.orelse)
        self.choose(self.test(node.test), *paths, self.live_at(node))

    def live_at(self, node: ast.stmt) -> frozenset[str]:
        """With the names that the translator makes for itself."""
        own = (name for name in self.frame.names if not name.isidentifier())
        return self.frame.source.live[node].union(own)

    # ---- Assignments ----

    def bind(self, name: str, value: Value) -> None:
        if isinstance(value, Trips) and not value.is_range and not self.frame.is_ours:
            raise Refusal("an iterator cannot be given a name; write it in the `for` that uses it")
        self.frame.names[name] = value
        if isinstance(value, View) and value.tensor.maker and not self.frame.is_ours:
            value.tensor.variable = value.tensor.variable or name
        if isinstance(value, Number | Integer):
            self.suggest_name(value.text, name)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Subscript):
            array = self._changeable(self.visit(target.value))
            indexing.set_item(self, array, self.visit(target.slice), value)
        else:
            raise Refusal("a kernel can assign only to names, and to parts of arrays")

    def _changeable(self, owner: Value) -> View | Number:
        if not is_array(owner):
            raise Refusal(
                f"a kernel can change only arrays, such as zeros(3), not {describe(owner)}"
            )
        return owner  # type: ignore[no-any-return]

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
        members = list(iterators.members(self, value, None if stars else len(targets)))
        if len(members) < len(targets) - len(stars) or (len(members) > len(targets) and not stars):
            counts = f"{len(targets)} values to unpack, but there are {len(members)}"
            raise Refusal(f"expected {counts}", ValueError)
        for at in stars:
            stop = len(members) - (len(targets) - at - 1)
            members[at:stop] = [List(members[at:stop])]
        for target, member in zip(targets, members, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, member)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        name, apply = OPERATORS[type(node.op)], partial(self.apply, node.op)
        target, operand = node.target, partial(self.visit, node.value)
        if isinstance(target, ast.Name):
            old = self._Name(target)
            if isinstance(old, tuple):
                raise Refusal("a kernel cannot change a list or a tuple in place")
            if is_array(old):
                updates.update_array(self, name, old, operand(), apply)
            else:
                self.bind(target.id, apply(old, operand()))
            return
        if not isinstance(target, ast.Subscript):
            self.assign(target, None)
            return
        array, key = self._changeable(self.visit(target.value)), self.visit(target.slice)
        if isinstance(array, View):
            selection = indexing.select_in_memory(self, array, key)
            updates.update_selection(self, name, selection, operand, apply)
            return
        result = apply(indexing.get_item(self, array, key), operand())
        if is_array(result):
            promotion.check_same_kind(result.dtype, array.dtype)
        indexing.set_item(self, array, key, result)

    # ---- The rest ----

    def _Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Refusal("a function within a kernel cannot have a decorator")
        self.bind(node.name, self.closure(node))

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            if alias.name not in ("math", "numpy", "tinplate"):
                raise Refusal(f"a kernel cannot import {alias.name}")
            self.bind(alias.asname or alias.name, importlib.import_module(alias.name))

    def _Assert(self, node: ast.Assert) -> None:
        if not __debug__:
            return
        outer, self.is_asserting = self.is_asserting, True
        try:
            holds = self.test(node.test)
        finally:
            self.is_asserting = outer
        if holds is True:
            return
        message = self.visit(node.msg) if node.msg else f"assert {ast.unparse(node.test)}"
        if holds is False and is_known(message) and (self.is_at_top or self.frame.is_ours):
            raise Refusal(str(message), AssertionError)
        self._report(holds.text if holds else "false", AssertionError, message)
        self.prover.learn(*(holds.if_true if holds else ()))

    def _Raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        kind = self.visit(call.func if call else node.exc) if node.exc else None
        if kind not in _RAISED or (call and (len(call.args) > 1 or call.keywords)):
            raise Refusal(
                "a kernel can raise ValueError, IndexError or AssertionError, with a message"
            )
        message = self.visit(call.args[0]) if call and call.args else kind.__name__
        if self.is_at_top and is_known(message):
            raise Refusal(str(message), kind)
        self._report("false", kind, message)
        self.emit("return;", Role.JUMP)
        self.is_reachable, self.jumps = False, self.jumps + 1

    def _report(self, condition: str, kind: type[Exception], message: Value) -> None:
        parts = message_parts(self, message)
        if any(isinstance(part, Number) and part.axes for part in parts):
            raise Refusal("an error's message cannot show an array")
        self.check(condition, kind, *parts)
