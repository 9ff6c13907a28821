"""The text that defines a function, from its file or its notebook cell."""

import linecache
import sys
from types import FunctionType


def text_of(function: FunctionType) -> str:
    """That of the whole file or cell that defines it, or nothing."""
    file = function.__code__.co_filename
    if file == "<string>" and "-c" in sys.orig_argv[:-1]:
        return sys.orig_argv[sys.orig_argv.index("-c") + 1]
    linecache.checkcache(file)
    return "".join(linecache.getlines(file, function.__globals__))
