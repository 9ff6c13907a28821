"""The names that a function's code uses, and the lines on which it does."""

from __future__ import annotations

import dis
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

# A file and a line.
Place = tuple[str, int] | None


class Site(NamedTuple):
    """One use of a name."""

    code: CodeType
    line: int
    is_call: bool  # of a method, so the name is no module's
    is_store: bool

    @property
    def place(self) -> Place:
        """Its file and its line."""
        return self.code.co_filename, self.line


Sites = dict[str, list[Site]]


@dataclass
class Names:
    """Those of some code, and of all the code within it."""

    globals: Sites = field(default_factory=lambda: defaultdict(list))
    cells: Sites = field(default_factory=lambda: defaultdict(list))
    attributes: Sites = field(default_factory=lambda: defaultdict(list))
    codes: list[CodeType] = field(default_factory=list)
    # Statements that reach what they do not name, by what they do.
    statements: Sites = field(default_factory=lambda: defaultdict(list))


_STATEMENTS = {"IMPORT_NAME": "imports a module", "MATCH_CLASS": "matches a class"}


def _is_method_call(instruction: dis.Instruction) -> bool:
    if "LOAD_METHOD" in dis.opmap and dis.opmap["LOAD_METHOD"] < 256:
        return instruction.opname == "LOAD_METHOD"
    return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)


def _add_names(code: CodeType, names: Names) -> None:
    names.codes.append(code)
    line = code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = (instruction.positions and instruction.positions.lineno) or line
        operation, name = instruction.opname, instruction.argval
        if operation in _STATEMENTS:
            sites = names.statements[_STATEMENTS[operation]]
        elif instruction.opcode in dis.hasname:
            is_global = operation.endswith(("_GLOBAL", "_NAME", "_GLOBALS"))
            sites = (names.globals if is_global else names.attributes)[name]
        elif operation.endswith("DEREF"):
            sites = names.cells[name]
        else:
            continue
        is_store = operation.startswith(("STORE", "DELETE"))
        sites.append(Site(code, line, _is_method_call(instruction), is_store))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _add_names(constant, names)


@lru_cache(maxsize=512)
def _names_in(code: CodeType, file: str) -> Names:
    names = Names()
    _add_names(code, names)
    return names


def names_in(code: CodeType) -> Names:
    """What is found is shared, so it must not be changed."""
    return _names_in(code, code.co_filename)  # since code in two files may be equal
