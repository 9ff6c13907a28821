"""Seeded random kernels against NumPy. They mix layouts as no hand-written kernel would."""

import numpy as np
import pytest
import tinplate as tp
from support import assert_same, i32

SIZES = [1, 2, 8, 32, 64]
COPIES = 200


class Program:
    """Builds a kernel and its expected result together. Every value is a matrix of i32."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.source = self.rng.integers(-3, 4, (72, 72), i32)
        self.lines, self.values = [], []

    def choose(self, items):
        return items[self.rng.integers(len(items))]

    def add(self, text, value):
        self.lines.append(f"let v{len(self.values)} = {text};")
        self.values.append(np.asarray(value).astype(i32))
        return f"v{len(self.values) - 1}", self.values[-1]

    def load(self, rows, cols):
        top, left = (self.choose([0, 4, 13, -2]) for _ in range(2))
        tensor, host = self.choose([("x", self.source), ("turned", self.source.T)])
        window = np.pad(host, (2, 8))[top + 2 :, left + 2 :][:rows, :cols]
        return self.add(f"load({tensor}[{top} +: {rows}, {left} +: {cols}])", window)

    def fitting(self, fits, rows, cols):
        """An earlier value that fits, or else a new one."""
        found = [(f"v{i}", v) for i, v in enumerate(self.values) if fits(v.shape)]
        return self.choose(found) if found and self.rng.random() < 0.7 else self.load(rows, cols)

    def step(self):
        a, x = self.choose([(f"v{i}", v) for i, v in enumerate(self.values)][-3:])
        (rows, cols), axis = x.shape, self.choose([0, 1])
        kind = self.choose(["map", "map", "reduce", "scan", "turn", "fold", "dot", "index", "loop"])
        if kind == "reduce":
            name = self.choose(["sum", "max", "argmin"])
            self.add(
                f"{a} + i32({name}({a}, axis={axis}, keepdims=true))",
                x + getattr(x, name)(axis, keepdims=True),
            )
        elif kind == "scan":
            self.add(f"cumsum({a}, axis={axis})", x.cumsum(axis))
        elif kind == "turn":
            self.add(f"transpose({a})", x.T)
        elif kind == "fold":
            self.add(f"reshape({a}, {cols}, {rows})", x.reshape(cols, rows))
        elif kind == "index":
            self.add(f"{a} + i32(arange({cols}) % 5)", x + np.arange(cols) % 5)
        elif kind == "dot":
            b, y = self.fitting(lambda shape: shape[0] == cols, cols, self.choose(SIZES))
            # Small whole numbers are exact in f16, so this can take the path of any type.
            type_ = self.choose(["i32", "f16", "f32"])
            self.add(f"i32(dot({type_}({a} % 7), {type_}({b} % 5)))", (x % 7) @ (y % 5))
        else:
            b, y = self.fitting(
                lambda shape: shape[0] in (1, rows) and shape[1] in (1, cols), rows, cols
            )
            if kind == "map":
                self.add(f"where({a} > {b}, {a} - 1, {b} * {a})", np.where(x > y, x - 1, y * x))
                return
            self.lines.append(
                f"var w = {a};"
                f"for i in range(2) {{ w += {b} - min(w, axis={axis}, keepdims=true); }}"
            )
            for _ in range(2):
                x = x + y - x.min(axis, keepdims=True)
            self.add("w", x)


@pytest.mark.parametrize("seed", range(40))
def test_random_kernel(put, seed):
    p = Program(seed)
    p.load(p.choose(SIZES[1:]), p.choose(SIZES[1:]))
    for _ in range(8):
        p.step()
    shown = list(enumerate(p.values))[-3:]
    want = np.zeros((3, 64, 64), i32)
    for slot, (i, value) in enumerate(shown):
        rows, cols = value.shape
        p.lines.append(f"store(y[program_id(0), {slot}, 0 +: {rows}, 0 +: {cols}], v{i});")
        want[slot, :rows, :cols] = value
    header = "kernel k(x: i32[n, n], turned: i32[n, n], inout y: i32[c, 3, 64, 64]) grid(c) {"
    text = "\n".join([header, *p.lines, "}"])
    for copies in (1, COPIES):
        x, y = put(p.source), put(np.zeros((copies, *want.shape), i32))
        tp.kernel(text)(x, x.T, y)
        assert_same(y, np.broadcast_to(want, y.shape), note=text)
