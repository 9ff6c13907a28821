"""Seeded random kernels. They mix layouts and types as no hand-written kernel would."""

import numpy as np
import pytest
import tinplate as tp
from ml_dtypes import bfloat16
from support import assert_same, f16, f32, i8, i16, i32, i64, sample, u8, u16, u32, u64

SIZES = [1, 2, 8, 32, 64]
COPIES = 200
KINDS = ["map", "map", "reduce", "scan", "turn", "fold", "dot", "index", "loop"]
KINDS += ["own scan", "roll", "take"]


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
        kind = self.choose(KINDS)
        if kind == "reduce":
            name = self.choose(["sum", "max", "argmin"])
            self.add(
                f"{a} + i32({name}({a}, axis={axis}, keepdims=true))",
                x + getattr(x, name)(axis, keepdims=True),
            )
        elif kind == "scan":
            self.add(f"cumsum({a}, axis={axis})", x.cumsum(axis))
        elif kind == "own scan" and x.shape[axis] <= 8:  # longer ones are slow to compile
            self.add(f"scan(larger, {a}, axis={axis})", np.maximum.accumulate(x, axis))
        elif kind == "roll" and cols > 1:
            half = cols // 2
            text = f"concat({a}[:, {half} +: {half}], {a}[:, 0 +: {half}], axis=1)"
            self.add(text, np.roll(x, half, 1))
        elif kind == "take":
            row = self.rng.integers(rows)
            self.add(
                f"{a}[:, arange({cols}) / 3] - {a}[{row}]", x[:, np.arange(cols) // 3] - x[row]
            )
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


def check_against_numpy(put, seed, copies):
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
    text = "\n".join(["fn larger(a, b) { return maximum(a, b); }", header, *p.lines, "}"])
    for count in (1, copies):
        x, y = put(p.source), put(np.zeros((count, *want.shape), i32))
        tp.kernel(text)(x, x.T, y)
        assert_same(y, np.broadcast_to(want, y.shape), note=text)


@pytest.mark.parametrize("seed", range(40))
def test_random_layouts_against_numpy(put, seed):
    check_against_numpy(put, seed, COPIES)


TYPES = {"i8": i8, "i16": i16, "i32": i32, "i64": i64, "u8": u8, "u16": u16, "u32": u32, "u64": u64}
TYPES |= {"f16": f16, "bf16": bfloat16, "f32": f32}
# Each is exact, so every device must give the same bits. {a} and {b} have the type {T}.
FOR_ALL = [
    "{a} + {b}",
    "{a} * {b} - {a}",
    "maximum({a}, {b}) - abs({b})",
    "where({a} < {b} || {a} == 1, -{a}, sign({b}))",
    "{T}(i32({a}) * 40503 % 251)",
    "{T}({a} >= {b}) + min({a}, axis={axis}, keepdims=true)",
    "{T}(argmax({a}, axis={axis}, keepdims=true)) + {b}",
    "{T}(cumsum(i64({a}), axis={axis}) % 100)",
    "{T}(cumprod(i64({a}) | 1, axis={axis}) % 100)",
    "{T}(dot(i8({a}), i8(load(x[0 +: C, 1 +: C]))) % 50)",
    "transpose(reshape({a}, C, R)) + {b}",
    "{a}[R - 1] - {b}[:, C / 2 +: 1] + {a}[program_id(0), arange(C) + C - 1]",
    "{a} + {T}(load(x[i32({b}) % 9, program_id(0) + arange(C) - 2], 1))",
]
FOR_INTEGERS = [
    "{a} / {b} + {a} % {b}",
    "({a} << ({b} & 7)) ^ ({b} >> {a})",
    "~{a} * 101 | {b} & 12",
    "ceil_div({a}, {b}) + pow({a}, {b} & 3)",
]
FOR_FLOATS = ["floor({a} * 0.375) + round({b} * 0.5)", "copysign({a} % 3, {b}) + trunc({a} / 4)"]


def typed_program(rng):
    """A kernel of several types, with branches and loops, and the types of its input and output."""

    def choose(items):
        return list(items)[rng.integers(len(items))]

    source, result, (rows, cols) = choose(TYPES), choose(TYPES), 2 ** rng.integers(6, size=2)
    lines = [f"let v0 = load(x[program_id(0) * 3 - 1 +: R, {choose([0, 4, 7])} +: C], 2);"]
    for i in range(1, 9):
        type_ = choose(TYPES)
        a, b = (f"{type_}(v{choose(range(i)[-3:])})" for _ in range(2))
        pattern = choose(FOR_ALL + (FOR_INTEGERS if type_[0] in "iu" else FOR_FLOATS))
        value = pattern.format(a=a, b=b, T=type_, axis=rng.integers(2))
        if type_[0] not in "iu":  # keeps it finite, and far from the subnormals
            value = f"clip(where(isnan({value}), 3, {value}), -200, 200)"
        lines.append(
            choose(
                [
                    f"let v{i} = {value};",
                    f"let v{i} = {value};",
                    f"var v{i} = {a}; if sum(i64({b})) % 3 != program_id(0) {{ v{i} = {value}; }}",
                    f"var v{i} = {a}; for j in range(program_id(0)) {{ v{i} = {value} - v{i}; }}",
                ]
            )
        )
    lines += [
        f"store(y[program_id(0), {i}, 0 +: R, 0 +: C], {result}(v{i + 5}));" for i in range(4)
    ]
    header = f"kernel k<const R = {rows}, const C = {cols}>"
    header += f"(x: {source}[m, n], inout y: {result}[3, 4, r, c])"
    return "\n".join([header + " grid(3) {", *lines, "}"]), TYPES[source], TYPES[result]


def check_against_interpreter(put, seed):
    """The CPU interprets a launch as small as this one."""
    rng = np.random.default_rng(seed)
    text, source, result = typed_program(rng)
    host, width = sample(rng, (30, 48), source), rng.choice([21, 32])
    results = []
    for place in (put, lambda data: tp.asarray(data, device="cpu")):
        results.append(place(np.ones((3, 4, 30, width), result)))
        tp.kernel(text)(place(host), results[-1])
    assert_same(results[0], tp.to_numpy(results[1]), note=text)


@pytest.mark.parametrize("seed", range(40))
def test_random_types_against_the_interpreter(device, put, seed):
    if device == "cpu":
        pytest.skip("the CPU is the reference")
    check_against_interpreter(put, seed)
