"""The work that compare.py times. Each case is one function of a namespace, for every library."""

from collections.abc import Callable
from dataclasses import dataclass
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
