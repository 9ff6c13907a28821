"""Expressions and names. Each kind of node has a method named for it."""

import ast
import builtins
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np

from . import array_functions, indexing, iterators, liveness, promotion, reductions
from .arithmetic import negation, operate, truth
from .context import Closure, Context, Doubt, Frame
from .integers import UNKNOWN, Integer, either
from .scalars import integer
from .source import Definition, Source
from .values import (
    List,
    Maybe,
    Method,
    Number,
    Outside,
    Refusal,
    Text,
    Trips,
    Unusable,
    Value,
    View,
    describe,
    is_known,
)

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "pow", ast.MatMult: "matmul",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift", ast.RShift: "bitwise_right_shift", ast.USub: "negative",
    ast.UAdd: "positive", ast.Invert: "bitwise_invert", ast.Eq: "equal", ast.NotEq: "not_equal",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
}  # fmt: skip
_SPOKEN = {
    "Dict": "a dict", "DictComp": "a dict", "Set": "a set", "SetComp": "a set", "NamedExpr": "`:=`",
    "ImportFrom": "`from ... import`", "ClassDef": "`class`", "Delete": "`del`", "Starred": "`*`",
}  # fmt: skip

Path = Callable[[], Value]


class Abandoned(Exception):
    """This path cannot go on. Whether that is an error is known only at the end."""


class Expressions(Context):
    @abstractmethod
    def choose(
        self, condition: bool | Number, yes: Path, no: Path, live: Iterable[str] | None = None
    ) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    def visit(self, node: ast.expr | ast.stmt) -> Value:
        outer = self.place
        if not self.frame.is_ours:
            self.place = self.frame.source.file, node.lineno
        self.spend(1)
        kind = type(node).__name__
        method = getattr(self, f"_{kind}", None)
        if not method:
            raise Refusal(f"a kernel cannot use {_SPOKEN.get(kind, f'`{kind.lower()}`')}")
        result = method(node)
        self.place = outer  # an error leaves it where the error is
        if isinstance(node, ast.expr) and not self.is_reachable:
            raise Abandoned
        return result

    @contextmanager
    def in_frame(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        except Abandoned:
            self.frame = outer
            raise
        self.frame = outer

    def _all(self, nodes: list[ast.expr]) -> tuple[Value, ...]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += iterators.members(self, self.visit(node.value))
            else:
                values.append(self.visit(node))
        waiting = list(values)
        while waiting:  # a tuple that holds another twice could double its size at each step
            self.spend(0.1)
            member = waiting.pop()
            waiting += member if isinstance(member, tuple) else ()
        return tuple(values)

    # ---- Names ----

    def _Name(self, node: ast.Name) -> Value:
        name, frame = node.id, self.frame
        while name not in frame.locals and frame.parent:
            frame = frame.parent
        if name not in frame.locals:
            return self._global(frame, name)
        if name not in frame.names:
            self.doubts.append(Doubt(Refusal(f"`{name}` has no value here", NameError), self.place))
            raise Abandoned
        value = frame.names[name]
        if isinstance(value, Unusable):
            raise Refusal(f"`{name}` {value.reason}")
        if not isinstance(value, Maybe):
            return value
        what = (
            "an empty sequence has no extreme" if frame.is_ours else f"`{name}` has no value here"
        )
        self.check(value.is_bound.text, NameError, what)
        return value.value

    def _global(self, frame: Frame, name: str) -> Value:
        function, host, inputs = frame.function.value, frame.function.host, self.inputs
        if frame.is_ours:
            return function.__globals__.get(name) or getattr(builtins, name)
        if name in function.__code__.co_freevars:
            at = function.__code__.co_freevars.index(name)
            try:
                value = function.__closure__[at].cell_contents
            except ValueError:
                raise Refusal(f"`{name}` has no value yet", NameError) from None
            return inputs.admit(value, f"{host}.__closure__[{at}].cell_contents", name, True)
        table = inputs.constant(function.__globals__)
        if host not in inputs.constants:
            inputs.guard(f"{host}.__globals__ is {table}")
        if name in function.__globals__:
            return inputs.admit(function.__globals__[name], f"{table}[{name!r}]", name, True)
        if name not in function.__builtins__:
            raise Refusal(f"`{name}` is not defined", NameError)
        inputs.guard(f"{name!r} not in {table}")
        return function.__builtins__[name]

    def _Attribute(self, node: ast.Attribute) -> Value:
        return self.attribute(self.visit(node.value), node.attr)

    def attribute(self, owner: Value, name: str) -> Value:
        is_open = is_known(owner) or isinstance(owner, slice)
        if isinstance(owner, View | Number) and not promotion.is_weak(owner):
            if name in array_functions.ATTRIBUTES:
                return array_functions.ATTRIBUTES[name](self, owner)
            if name in array_functions.METHODS or name in array_functions.METHODS_IN_FORMS:
                return Method(owner, name)
        elif isinstance(owner, np.generic) and name in array_functions.METHODS:
            return Method(owner, name)
        elif isinstance(owner, Outside):
            try:
                value = getattr(owner.value, name)
            except AttributeError as error:
                raise Refusal(str(error), AttributeError) from None
            is_constant = owner.is_constant or isinstance(owner.value, ModuleType)
            return self.inputs.admit(value, f"{owner.host}.{name}", name, is_constant)
        elif is_open and not name.startswith("_") and hasattr(owner, name):
            return getattr(owner, name)
        raise Refusal(f"in a kernel, {describe(owner)} has no attribute `{name}`")

    # ---- Literals ----

    def _Constant(self, node: ast.Constant) -> Value:
        if isinstance(node.value, complex):
            raise Refusal("a kernel has no complex numbers; work on their two parts")
        return node.value

    def _Tuple(self, node: ast.Tuple) -> Value:
        return self._all(node.elts)

    def _List(self, node: ast.List) -> Value:
        return List(self._all(node.elts))

    def _Slice(self, node: ast.Slice) -> Value:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts = self._all(node.values)
        return "".join(parts) if is_known(parts) else Text(parts)

    def _FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self.visit(node.value)
        spec = self.visit(node.format_spec) if node.format_spec else ""
        if is_known(value) and is_known(spec) and len(spec) < 6:
            converted = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion)
            return format(converted(value) if converted else value, spec)
        if spec:
            raise Refusal("a kernel cannot give a format to a number that it works out")
        return value

    def closure(self, node: Definition) -> Closure:
        spec = node.args
        positional = [*spec.posonlyargs, *spec.args][::-1]
        pairs = [*zip(positional, spec.defaults[::-1], strict=False)][::-1]
        pairs += [(a, d) for a, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d]
        defaults = {parameter.arg: self.visit(default) for parameter, default in pairs}
        return Closure(Source(node, self.frame.source.file), self.frame, defaults)

    _Lambda = closure

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        outer, (first, *others) = self.frame, node.generators
        own = liveness.assigned(generator.target for generator in node.generators)
        source = iterators.as_trips(self, self.visit(first.iter))

        def frame() -> Frame:
            return replace(outer, parent=outer, caller=self.frame, locals=own, names={})

        def item(counter: Integer) -> Value:
            assert isinstance(source, Trips)
            with self.in_frame(frame()):
                self.assign(first.target, source.item(counter))
                return self.visit(node.elt)

        def unrolled(iterable: Value, generators: list[ast.comprehension]) -> Iterator[Value]:
            for member in iterators.members(self, iterable):
                self.assign(generators[0].target, member)
                if not all(reductions.flag(self.test(c), "a filter") for c in generators[0].ifs):
                    continue
                if generators[1:]:
                    yield from unrolled(self.visit(generators[1].iter), generators[1:])
                else:
                    yield self.visit(node.elt)

        is_lazy = isinstance(node, ast.GeneratorExp) and not (others or first.ifs)
        if is_lazy and isinstance(source, Trips):
            return Trips(source.count, item)
        with self.in_frame(frame()):
            return List(unrolled(source, node.generators))

    _ListComp = _GeneratorExp = _comprehension

    # ---- Operators ----

    def apply(self, operator: ast.AST, a: Value, b: Value) -> Value:
        name = OPERATORS[type(operator)]
        return reductions.matmul(self, a, b) if name == "matmul" else operate(self, name, a, b)

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.apply(node.op, self.visit(node.left), self.visit(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return negation(self, self.test(node.operand))
        return operate(self, OPERATORS[type(node.op)], self.visit(node.operand))

    def test(self, node: ast.expr) -> bool | Number:
        """An expression of which only the truth matters."""
        if not isinstance(node, ast.BoolOp):
            return truth(self, self.visit(node))
        return truth(self, self._BoolOp(node, self.test))

    def _BoolOp(self, node: ast.BoolOp, visit: Callable[[ast.expr], Value] | None = None) -> Value:
        paths = [partial(visit or self.visit, own) for own in node.values]
        return self._short_circuit(isinstance(node.op, ast.And), paths)

    def _short_circuit(self, is_and: bool, paths: Sequence[Path]) -> Value:
        first, later = paths[0](), []
        if not paths[1:]:
            return first

        def rest() -> Value:
            later.append(self._short_circuit(is_and, paths[1:]))
            return later[0]

        holds = truth(self, first)
        result = self.choose(holds, *((rest, lambda: first) if is_and else (lambda: first, rest)))
        if isinstance(holds, bool) or not isinstance(result, Number) or result.dtype != "bool":
            return result
        # For `and`, both are true or else either is false. For `or` it is the other way round.
        sure, other = ("if_true", "if_false") if is_and else ("if_false", "if_true")
        both = tuple(fact for part in (holds, *later) for fact in getattr(part, sure, [UNKNOWN]))
        one = either(*(getattr(part, other, (UNKNOWN,)) for part in (holds, *later)))
        return replace(result, if_true=both if is_and else one, if_false=one if is_and else both)

    def _IfExp(self, node: ast.IfExp) -> Value:
        paths = (lambda: self.visit(node.body)), (lambda: self.visit(node.orelse))
        return self.choose(self.test(node.test), *paths)

    def _Compare(self, node: ast.Compare) -> Value:
        values = [self.visit(node.left)]

        def link(operator: ast.cmpop, right: ast.expr) -> Value:
            values.append(self.visit(right))
            return self._compare(operator, *values[-2:])

        pairs = zip(node.ops, node.comparators, strict=True)
        return self._short_circuit(True, [partial(link, *pair) for pair in pairs])

    def _compare(self, operator: ast.cmpop, a: Value, b: Value) -> Value:
        if isinstance(operator, ast.Is | ast.IsNot):
            if not (a is None or b is None or (is_known(a) and is_known(b))):
                raise Refusal("in a kernel, `is` compares only with None, or two constants")
            return (a is b) == isinstance(operator, ast.Is)
        if not isinstance(operator, ast.In | ast.NotIn):
            return self.apply(operator, a, b)
        found = self.call_form("python_contains", b, a)
        return found if isinstance(operator, ast.In) else negation(self, truth(self, found))

    # ---- Subscripts and calls ----

    def _Subscript(self, node: ast.Subscript) -> Value:
        return self.item(self.visit(node.value), self.visit(node.slice))

    def item(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, View | Number) and not promotion.is_weak(owner):
            return indexing.get_item(self, owner, key)
        if isinstance(owner, Outside) and isinstance(owner.value, dict) and is_known(key):
            if key not in owner.value:
                raise Refusal(f"there is no key {key!r}", KeyError)
            host = f"{owner.host}[{self.inputs.constant(key)}]"
            return self.inputs.admit(owner.value[key], host, str(key), owner.is_constant)
        if isinstance(owner, Outside) and isinstance(owner.value, tuple | list):
            owner = iterators.members(self, owner)
        if not isinstance(owner, tuple):
            raise Refusal(f"a kernel cannot take a subscript of {describe(owner)}")
        if is_known(key):
            try:
                return type(owner)(owner[key]) if isinstance(key, slice) else owner[key]
            except (IndexError, TypeError) as error:
                raise Refusal(str(error), type(error)) from None
        at, _ = indexing.position(self, integer(self, key), Integer.of(len(owner)), "a tuple")
        return self._member(owner, at, 0, len(owner))

    def _member(self, members: tuple[Value, ...], at: Integer, low: int, high: int) -> Value:
        """A search for the one at a place that is known only at run time."""
        if high - low <= 1:
            return self.item(members, low)
        middle = (low + high) // 2
        is_low = truth(self, operate(self, "less", at.plain, middle))
        search = partial(self._member, members, at)
        return self.choose(is_low, partial(search, low, middle), partial(search, middle, high))

    def _Call(self, node: ast.Call) -> Value:
        function, args = self.visit(node.func), self._all(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise Refusal("a kernel cannot use `**` in a call")
        named = {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}
        return self.call(function, list(args), named)
