"""Whether a call does the same with our arrays as with NumPy's."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tinplate as tp
from limits import as_default
from tinplate._scalar import Scalar


@dataclass
class Item:
    """What can be seen of an array, or of another object, after a call."""

    value: object
    kind: str = "object"  # or "array" or "scalar"
    shares: tuple = ()  # the operands in whose memory it lies
    base: str | None = None  # the operand that it is or has as its `base`, or else "another"
    is_writable: bool = False
    is_row_major: bool = False
    is_column_major: bool = False


def is_row_major(a):
    axes = zip(a.shape, a.strides, np.empty(a.shape, a.dtype).strides, strict=True)
    return not a.size or all(size == 1 or own == packed for size, own, packed in axes)


def is_writable(a):
    with warnings.catch_warnings(action="error"):  # NumPy only warns of writes to some broadcasts
        try:
            a[...] = a
        except (TypeError, ValueError, DeprecationWarning):
            return False
    return True


def items_in(result, operands):
    if isinstance(result, list | tuple):
        return [item for part in result for item in items_in(part, operands)]
    if isinstance(result, np.generic | Scalar):
        return [Item(np.asarray(result), "scalar")]
    if not isinstance(result, np.ndarray | tp.Array):
        return [Item(result)]
    shares = tuple(name for name, a in operands.items() if tp.shares_memory(a, result))
    bases = [name for name, a in operands.items() if a is result or a is result.base]
    base = next(iter(bases), None if result.base is None else "another")
    layout = is_row_major(result), is_row_major(result.T)
    return [Item(np.array(result), "array", shares, base, is_writable(result), *layout)]


def is_near(got, want, tolerance):
    """For each element. A complex number that is not finite has many spellings."""
    if got.dtype.kind in "biu":
        return got == want
    floor = tolerance + float(np.finfo(got.dtype).tiny)
    near = np.isclose(got.astype(complex), want.astype(complex), tolerance, floor, equal_nan=True)
    return near | ~(np.isfinite(got) | np.isfinite(want)) if got.dtype.kind == "c" else near


@dataclass
class Call:
    text: str  # in which `xp` is the module
    hosts: dict  # the operands. One named "host" stays a NumPy array
    device: str = "cpu"
    has_fixed_values: bool = True

    def outcome(self, xp, place):
        """The items of the result and then of the operands, or else the error."""
        code = compile(self.text, "<call>", "eval")
        operands = {name: place(self.hosts[name]) for name in code.co_names if name in self.hosts}
        for name in operands:
            if name == "host":
                operands[name] = self.hosts[name].copy()
            elif isinstance(self.hosts[name], np.generic):
                operands[name] = operands[name][()]
        try:
            with np.errstate(all="ignore"):
                result = eval(code, {"np": np, "xp": xp, **operands})
            return items_in(result, operands) + [Item(np.array(a)) for a in operands.values()]
        except Exception as error:
            return error

    @cached_property
    def wanted(self):
        return self.outcome(np, np.copy)

    @cached_property
    def exact(self):
        """NumPy's result where nothing overflows or wraps on the way, which serves as well."""
        return self.outcome(np, lambda a: a.astype(np.result_type(a, np.longdouble)))

    def blank_result(self):
        """Ones in the shape and type of NumPy's result, or None if NumPy refuses the call."""
        if isinstance(self.wanted, Exception):
            return None
        first = self.wanted[0]
        return np.ones(()) if first.kind == "object" else np.ones_like(first.value, order="C")

    def fault(self, xp):
        """The first difference from NumPy, in words, or None."""
        got = self.outcome(xp, lambda a: tp.asarray(as_default(self.device, a), device=self.device))
        if isinstance(got, Exception) or isinstance(self.wanted, Exception):
            return self.error_fault(got)
        if len(got) != len(self.wanted):
            return f"gives {len(got)} items, not {len(self.wanted)}"
        for place, (ours, theirs) in enumerate(zip(got, self.wanted, strict=True)):
            fault = self.value_fault(ours.value, place) or self.memory_fault(ours, theirs)
            if fault:
                return fault
        return None

    def value_fault(self, got, place):
        want = self.wanted[place].value
        if not isinstance(want, np.ndarray) or not isinstance(got, np.ndarray):
            same = np.array_equal(got, want, equal_nan=isinstance(want, float | complex))
            return None if same else f"gives {got}, not {want}"
        want = as_default(self.device, want)
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"gives {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        if not self.has_fixed_values:
            return None
        is_float = got.dtype.kind in "fc"
        tolerance = min(64 * float(np.finfo(got.dtype).eps), 0.004) if is_float else 0
        if "out=" in self.text:  # which may be wider than the arithmetic
            tolerance = max(tolerance, 1e-5)
        right = is_near(got, want, tolerance)
        if is_float and not right.all() and not isinstance(self.exact, Exception):
            right |= is_near(got, self.exact[place].value.astype(got.dtype), tolerance)
        if right.all():
            return None
        places = np.argwhere(~right)[:3].tolist()
        return f"gives {got[~right][:3].tolist()}, not {want[~right][:3].tolist()}, at {places}"

    def memory_fault(self, got, want):
        if got.kind != want.kind:
            return f"gives the kind {got.kind}, not {want.kind}"
        if got.shares != want.shares:
            return f"shares memory with {got.shares}, not {want.shares}"
        if want.base != "another" and got.base != want.base:
            return f"gives the base {got.base}, not {want.base}"
        if got.is_writable != want.is_writable:
            return "is writable" if got.is_writable else "is read-only"
        if want.is_writable and want.is_row_major and not got.is_row_major:
            return "is not row-major"
        if "order=" in self.text and want.is_column_major and not got.is_column_major:
            return "is not column-major"
        return None

    def is_refusal(self, error):
        """Whether it names an option that the call has, or the complex numbers that it has."""
        words = [rf"(?<![\w/]){name}\b" for name in re.findall(r"(\w+)=", self.text)]
        if self.hosts["x"].dtype.kind == "c" or "'c16'" in self.text:
            words.append("not take (complex|c64|c128)|real weights|the imaginary part")
        is_named = any(re.search(word, str(error)) for word in words)
        return is_named and isinstance(error, TypeError | ValueError)

    def error_fault(self, got):
        want = self.wanted
        if not isinstance(got, Exception):
            return f"does not raise {want!r}"
        if self.is_refusal(got):
            return None
        if not isinstance(want, Exception):
            return f"raises {got!r}"
        kinds = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)
        if all(isinstance(got, kind) for kind in kinds if isinstance(want, kind)):
            return None
        return f"raises {got!r}, not {want!r}"
