"""The work that compare.py times. Each case is one function of a namespace, for every library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

KERNELS = Path(__file__).parents[1] / "examples" / "kernels"


@dataclass
class Case:
    name: str
    work: Callable
    shapes: list[tuple[int, ...]]
    dtype: type = np.float32
    fusable: bool = False  # so torch.compile is a peer too
    tile: str = ""  # a kernel's source, which tinplate runs in place of `work`
    prepare: Callable | None = None  # turns the last input into what `work` needs, on the host
    is_random: bool = False  # so that libraries agree only in mean and deviation
    calls: int = 0  # in each timing, if the usual number is too few
    make: Callable | None = None  # turns all the inputs into what `work` needs, on the host
    lacking: str = ""  # a peer that does not have the operation
    summary: Callable | None = None  # of a result, to compare in its place


def gelu(xp, x):
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(xp, x):
    e = xp.exp(x - xp.amax(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def layer_norm(xp, x):
    centred = x - xp.mean(x, axis=1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=1, keepdims=True) + 1e-5)


def stencil(xp, x):
    return 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def transpose(xp, x):
    return x.T.contiguous() if xp.__name__ == "torch" else xp.ascontiguousarray(x.T)


def product(xp, a, b):
    return a @ b


def scattered(x):
    return np.random.default_rng(0).integers(0, x.size, x.size)


def sort(xp, x):
    return xp.sort(x)[0] if xp.__name__ == "torch" else xp.sort(x)


def draw(kind: str, size: int):
    generators = {}

    def work(xp):
        if xp.__name__ == "torch":
            return (xp.rand if kind == "random" else xp.randn)(size, device="cuda")
        if xp not in generators:
            generators[xp] = xp.random.default_rng(0)
        return getattr(generators[xp], kind)(size, np.float32)

    return work


def source(name: str) -> str:
    return (KERNELS / f"{name}.tile").read_text()


def cases(gpu: bool, shrink: int) -> list[Case]:
    """`shrink` is taken from every side, to time sizes that are no power of two."""
    side, inner = (16384 if gpu else 6144) - shrink, (4096 if gpu else 2048) - shrink
    square, flat, rows = (side, side), (side * side,), (side * side // 4096, 4096 - shrink)
    tuned = source("matmul").replace("BK = 32", "BK in (64, 128)")
    tuned = tuned.replace("BM = 64", "BM in (128, 256)").replace("BN = 64", "BN in (128, 256)")
    quarter = (side * side // 4,)
    pair = [(inner, inner)] * 2
    return [
        Case("add", lambda xp, a, b: a + b, [flat, flat]),
        Case("sum", lambda xp, x: xp.sum(x), [flat]),
        Case("column sums", lambda xp, x: xp.sum(x, axis=0), [square]),
        Case("argmax", lambda xp, x: xp.argmax(x), [flat]),
        Case("matvec", product, [square, (side,)]),
        Case("transpose", transpose, [square]),
        Case("GELU", gelu, [flat], fusable=True),
        Case("distance", lambda xp, a, b: xp.sum((a - b) * (a - b)), [flat, flat], fusable=True),
        Case("softmax", softmax, [rows], fusable=True),
        Case("layer norm", layer_norm, [rows], fusable=True),
        Case("stencil", stencil, [square], fusable=True),
        Case("matmul", product, pair),
        Case("softmax.tile", softmax, [rows], fusable=True, tile=source("softmax")),
        Case("matmul.tile", product, pair, np.float16 if gpu else np.float32, tile=tuned),
        Case("cumsum", lambda xp, x: xp.cumsum(x, 0), [flat], prepare=np.sign),
        Case("gather", lambda xp, x, at: x[at], [flat, quarter], prepare=scattered),
        Case("row gather", lambda xp, x, at: x[at], [square, (side,)], prepare=scattered),
        Case("mask", lambda xp, x, keep: x[keep], [flat, flat], prepare=lambda x: x > 0),
        Case("concat", lambda xp, a, b: xp.concatenate([a, b]), [flat, flat]),
        Case("uniform", draw("random", *flat), [], is_random=True),
        Case("normal", draw("standard_normal", *flat), [], is_random=True),
        Case("sort", sort, [quarter]),
        Case("add of 1,000", lambda xp, x: x + x, [(1000,)], calls=5000),
    ]


def put(xp, x, at, values):
    x[at] = values
    return x


def shuffled(x):
    """x, each position along its first axis in a random order, and values for those."""
    return x.copy(), np.random.default_rng(0).permutation(len(x)), x


def nonzero(xp, x):
    return xp.nonzero(x, as_tuple=True)[-1] if xp.__name__ == "torch" else xp.nonzero(x)[-1]


def repeat(xp, x, counts):
    return xp.repeat_interleave(x, counts) if xp.__name__ == "torch" else xp.repeat(x, counts)


def histogram(xp, x):
    return xp.histc(x, 1000) if xp.__name__ == "torch" else xp.histogram(x, 1000)[0]


def table(knots):
    return lambda x: (x, knots.astype(x.dtype), x[: knots.size])


def whole(x, scale):
    return abs(x * scale).astype(np.int64)


def operations(gpu: bool, shrink: int) -> list[Case]:
    """Operations that are more than one fused kernel, and the costly functions of float64."""
    side = (4096 if gpu else 2048) - shrink
    square, flat, f64 = (side, side), (side * side,), np.float64
    even = np.linspace(-4, 4, 1000)
    without_torch = partial(Case, lacking="PyTorch")

    def interp(xp, x, knots, values):
        return xp.interp(x, knots, values)

    def convolve(xp, x, taps):
        return xp.convolve(x, taps)

    return [
        Case("scatter", put, [flat], make=shuffled),
        Case("row scatter", put, [square], make=shuffled),
        Case("nonzero", nonzero, [flat], prepare=lambda x: x > 0),
        Case("nonzero, sparse matrix", nonzero, [square], prepare=lambda x: x > 2),
        Case("var", lambda xp, x: xp.var(x), [flat]),
        Case("row var", lambda xp, x: xp.var(x, axis=1), [square]),
        Case("column std", lambda xp, x: xp.std(x, axis=0), [square]),
        without_torch("interp", interp, [flat], make=table(even)),
        without_torch("interp, uneven", interp, [flat], make=table(even**3 / 16)),
        Case(
            "searchsorted",
            lambda xp, x, knots, _: xp.searchsorted(knots, x),
            [flat],
            make=table(even**3 / 16),
        ),
        Case(
            "isin",
            lambda xp, x, among: xp.isin(x, among),
            [flat, (10_000,)],
            make=lambda x, among: (whole(x, 1e5), whole(among, 1e5)),
        ),
        Case("repeat 3", lambda xp, x: repeat(xp, x, 3), [flat]),
        Case(
            "repeat by counts", repeat, [flat, flat], prepare=lambda x: whole(x, 3), lacking="CuPy"
        ),
        Case("histogram", histogram, [flat]),
        without_torch(
            "weighted histogram",
            lambda xp, x, weights: xp.histogram(x, 1000, weights=weights)[0],
            [flat, flat],
            f64,
        ),
        without_torch(
            "partition",
            lambda xp, x: xp.partition(x, x.size // 3),
            [flat],
            summary=lambda y: y[y.size // 3, None],
        ),
        without_torch(
            "row partition",
            lambda xp, x: xp.partition(x, 10, axis=1),
            [square],
            summary=lambda y: y[:, 10],
        ),
        without_torch("convolve 9", convolve, [flat, (9,)]),
        without_torch("convolve 1,000", convolve, [(side * side // 16,), (1000,)]),
        Case("sin, float64", lambda xp, x: xp.sin(x), [flat], f64),
        Case("atan2, float64", lambda xp, y, x: xp.arctan2(y, x), [flat, flat], f64),
        Case("power, float64", lambda xp, x: x**1.7, [flat], f64, prepare=abs),
    ]
