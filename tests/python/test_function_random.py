"""Random kernels against their undecorated selves. $TINPLATE_TEST_ALL draws many more.

All values are small multiples of a half, so no rounding can make a branch go another way.
"""

import ast
import os
import random
import re

import numpy as np
import pytest
import tinplate as tp
from undecorated import assert_means_the_same, in_a_cell

SEEDS = range(1000 if os.environ.get("TINPLATE_TEST_ALL") else 8)


class Writer:
    """Writes a function of `x[n, m]` and `k[n]`, whose program `i` changes only `out[i]`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.depth = [], 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def fill(self, depth, *patterns):
        """Each capital letter of a pattern stands for an expression of some kind."""
        kinds = {
            "I": self.whole,
            "R": self.real,
            "B": self.condition,
            "V": self.row,
            "S": self.part,
        }
        pattern = self.random.choice(patterns)
        return "".join(kinds[c](depth - 1) if c in kinds else c for c in pattern)

    def whole(self, depth):
        if depth <= 0:
            return self.pick("a", "b", "i", "n", "m", "p", str(self.random.randint(-3, 5)))
        return self.fill(
            depth, "(I + I)", "(I - I)", "(I * I % 11)", "(I // 3)", "(I % m)", "min(I, I)", "-I",
            "max(I, I)", "abs(I)", "(I if B else I)", "k[I % n]", "k[I % n - n]", "(I or I)",
            "(I & 6)", "(I >> 1)", "int(R)", "len(S)", "V.argmax()", "first(k, I)", "I", "I",
        )  # fmt: skip

    def real(self, depth):
        if depth <= 0:
            return self.pick("r", "x[i, 0]", "x[-1, -1]", "0.5", "a")
        return self.fill(
            depth, "(R + R)", "(R - I)", "(R * I % 8)", "(I / 2)", "x[I % n, I % m - m]",
            "(R // 2)", "(R if B else I)", "max(R, I)", "S.sum()", "V.max()", "V.min()", "V[I % m]",
            "(S > R).sum()", "S.cumsum().sum() % 16", "(V @ np.sign(V))", "R",
        )  # fmt: skip

    def condition(self, depth):
        if depth <= 0:
            return self.fill(1, "I < I", "I == I", "R >= I", "I != I")
        return self.fill(
            depth, "I < I", "R > R", "(B and B)", "(B or B)", "(not B)", "I <= I < I", "B",
            "(0 <= a < n and k[a] > 0)", "(b >= m or b < -m or x[i, b] > 0)", "(V > R).any()",
        )  # fmt: skip

    def part(self, depth):
        """Of a row, with any ends."""
        ends = "I:I", ":I", "I:", "I:I:2", "I:I:-1", "::-2", "a:a + 3"
        return self.pick("x[i]", "v", "out[i]") + "[" + self.fill(depth, *ends) + "]"

    def row(self, depth):
        if depth <= 0:
            return self.pick("v", "x[i]", "x[0]", "out[i]", "x[i, ::-1]")
        return self.fill(
            depth, "(V + V)", "(V - R)", "(V * I % 8)", "np.where(V > R, V, R)", "np.maximum(V, I)",
            "x[I % n]", "x[I:I].sum(0)", "(x + V).max(0)", "(V.cumsum() % 8)",
            "V[k[i] % m - np.arange(m)]", "np.roll(V, I)", "np.concatenate([V[1:], V[:1]])",
        )  # fmt: skip

    def line(self, text):
        self.lines.append("    " * (self.depth + 2) + text)

    def block(self, header, in_loop, first=None):
        self.line(header)
        self.depth += 1
        if first:
            self.line(first)
        for _ in range(self.random.randint(1, 3)):
            self.statement(in_loop)
        if in_loop and self.random.random() < 0.3:
            self.line(f"if {self.condition(1)}: {self.pick('break', 'continue')}")
        self.depth -= 1

    def statement(self, in_loop=False):
        kind = self.random.random() if self.depth < 3 else 1
        if kind < 0.15:
            self.block(self.fill(3, "if B:"), in_loop)
            if self.random.random() < 0.5:
                self.block("else:", in_loop)
        elif kind < 0.25:
            ranges = "range(I % 4)", "range(I % 5, -1, -2)", "(1, -2)", "k[:3]", "range(a % 3, n)"
            self.block(f"for {self.pick('a', 'b')} in {self.fill(2, *ranges)}:", True)
            if self.random.random() < 0.2:
                self.block("else:", in_loop)
        elif kind < 0.3:
            name = f"left{self.depth}"
            self.line(f"{name} = 3")
            self.block(f"while {name} and {self.condition(1)}:", True, f"{name} -= 1")
        elif kind < 0.38:
            uses = "out[i, t] = x[i, t] + R % 8", "r = (r + (v[t] + 1).max() + x[i, t].sum()) % 16"
            header = f"for t in tp.tiles({self.pick('m', '1, m', 'm - 1')}, {self.pick(2, 3, 4)}):"
            self.block(header, True, self.fill(2, *uses))
        else:
            self.line(self.fill(
                3, "a = I % 13 - 4", "b = I % 7", "a, b = b, a", "r = R % 16", "r = (r + I) % 16",
                "v = V % 8 + x[i] * 0", "out[i] = V % 8", "out[i, I % m] += R % 8", "v = v + 1",
                "out[i, I:I] = R % 8", "out[i, 1:] = out[i, :-1]", "v += V % 4",
                "v[I % m] = R % 8", "v[I:I] -= 1", "v[v > R] = 1", "out[i, I:] *= -1",
                "v = np.sort(V % 8 + v * 0)", "r = (x[I:I, 1:] @ v[1:]).sum() % 16", "bump(v, I)",
            ))  # fmt: skip

    def function(self, statements=4):
        for _ in range(statements):
            self.statement()
        return "\n".join([
            "def first(k, least):",
            "    for at, value in enumerate(k):",
            "        if value >= least: return at",
            "    return -1",
            "def bump(row, count):",
            "    for _ in range(count % 3): row += 1",
            "def kernel(x, k, p, out):",
            "    n, m = x.shape",
            f"    for i in {self.pick('tp.grid', 'range')}(n):",
            "        a, b, r, v = 1, i, 0, x[i] * 2",
            *self.lines,
            "        out[i] += v + r + a - b",
        ])  # fmt: skip


ODD_PARTS = """None ... 'text' () (1, 2) [a] 2.5 True x k v out tp np.sum tp.grid(n) range(3)
x.dtype x[None] slice(a) len -1 10**30
np.float32 math.inf f'{a}' first x.T x.sum (yield) 1e400 b'' x[k]"""


def mutated(text, random):
    """With one expression replaced, by an odd one or by another from the same function."""
    tree = ast.parse(text)
    places = [
        (parent, name, at, node)
        for parent in ast.walk(tree)
        for name, value in ast.iter_fields(parent)
        for at, node in (enumerate(value) if isinstance(value, list) else [(None, value)])
        if isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store)
    ]
    parent, name, at, _ = random.choice(places)
    odd = random.choice(ODD_PARTS.replace(", ", ",").split())
    new = ast.parse(
        random.choice([odd, odd, ast.unparse(random.choice(places)[3])]).join(("x[", "]"))
    )
    if at is None:
        setattr(parent, name, new.body[0].value.slice)
    else:
        getattr(parent, name)[at] = new.body[0].value.slice
    return ast.unparse(tree)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_kernel_is_translated_or_refused_at_a_line(seed):
    writer, x = Writer(seed), np.ones((3, 5), np.float32)
    text = writer.function(statements=1)
    for _ in range(4):
        try:
            kernel = tp.kernel(in_a_cell(mutated(text, writer.random)))
        except SyntaxError:
            continue
        try:
            kernel.translate(x, np.int32([0, 1, 2]), 2, x.copy())
            assert kernel.emit("ir").startswith("tensor")  # the damage may have removed every store
        except tp.CompileError as error:
            assert re.match(r"<cell \d+>:\d+", str(error))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel(device, seed):
    statements = 3 if os.environ.get("TINPLATE_TEST_ALL") else 1
    text, rng = Writer(seed).function(statements), np.random.default_rng(seed)
    function = in_a_cell(text)
    kernel = tp.kernel(function)
    print(text)
    for _ in range(3 if device == "cpu" else 1):
        n, m = (int(size) for size in rng.integers(1, 8, 2))
        x = rng.integers(-6, 7, (n, m)).astype(np.float32) / 2
        k, p = rng.integers(-4, 9, n).astype(np.int32), int(rng.integers(-4, 9))
        assert_means_the_same(device, function, x, k, p, np.zeros_like(x), kernel=kernel)
