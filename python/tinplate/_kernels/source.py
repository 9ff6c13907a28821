"""A function's syntax tree, held against its bytecode so that an edited file is never trusted."""

from __future__ import annotations
import __future__

import ast
import dis
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import CodeType, FunctionType

from . import liveness
from .text import text_of
from .values import Refusal

MOST_NODES = 40_000
DEEPEST = 150
_TELLING = "BINARY_OP", "COMPARE_OP", "LOAD_FAST", "LOAD_GLOBAL", "STORE_FAST"

Definition = ast.FunctionDef | ast.Lambda


class Source:
    def __init__(self, node: Definition, file: str) -> None:
        self.node, self.file = node, file
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = node.body

    @cached_property
    def locals(self) -> set[str]:
        parameters = {node.arg for node in ast.walk(self.node.args) if isinstance(node, ast.arg)}
        return parameters | liveness.assigned(self.body)

    @cached_property
    def live(self) -> dict[ast.AST, frozenset[str]]:
        return liveness.where_paths_meet(self.body)


def _check_size(node: ast.AST) -> None:
    count, waiting = 0, [(node, 0)]
    while waiting:
        node, depth = waiting.pop()
        count += 1
        if count > MOST_NODES:
            raise Refusal(f"a function may have {MOST_NODES} nodes in its syntax tree")
        if depth > DEEPEST:
            raise Refusal(f"this function nests more than {DEEPEST} deep")
        waiting += ((child, depth + 1) for child in ast.iter_child_nodes(node))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _is_number(constant: object) -> bool:
    if isinstance(constant, tuple):
        return all(map(_is_number, constant))
    return isinstance(constant, int | float)


def _fingerprint(code: CodeType) -> object:
    """Much of what code does, in a form that does not depend on what was compiled beside it."""
    steps = [step for own in _codes_in(code) for step in dis.get_instructions(own)]
    numbers = [repr(s.argval) for s in steps if s.opname == "LOAD_CONST" and _is_number(s.argval)]
    return code.co_names, numbers, [(s.opname, s.argval) for s in steps if s.opname in _TELLING]


def _is_compiled_from(code: CodeType, node: Definition) -> bool:
    """False if the file has been edited since, or if this is another lambda on the same line."""
    if any(name.startswith("@py") for own in _codes_in(code) for name in own.co_names):
        return True  # pytest has rewritten its asserts
    statement = node if isinstance(node, ast.FunctionDef) else ast.Expr(node)
    cells = "".join(f"{name} = " for name in code.co_freevars) + "None"
    module = ast.parse(f"def outer():\n    {cells}")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    if code.co_name not in code.co_freevars and isinstance(node, ast.FunctionDef):
        outer.body.append(ast.Global([node.name]))
    outer.body.append(statement)
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(ast.fix_missing_locations(module), "", "exec", flags, dont_inherit=True)
    wanted = _fingerprint(code)
    return any(c.co_name == code.co_name and _fingerprint(c) == wanted for c in _codes_in(compiled))


@lru_cache(maxsize=8)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """By the line that a code object gives as its first."""
    found: dict[int, list[Definition]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, Definition):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


@lru_cache(maxsize=256)
def _find(code: CodeType, file: str, text: str) -> Source:
    if not text:
        raise Refusal(
            f"the source of `{code.co_name}` cannot be found; define it in a file or cell"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            for node in _definitions(text).get(code.co_firstlineno, ()):
                _check_size(node)
                if _is_compiled_from(code, node):
                    return Source(node, file)
    except (SyntaxError, ValueError):
        pass
    raise Refusal(f"`{code.co_name}` is not what {file} now holds; run its definition again")


def source_of(function: FunctionType, text: str | None = None) -> Source:
    code = function.__code__
    return _find(code, code.co_filename, text or text_of(function))
