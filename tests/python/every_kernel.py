"""Has a device build each kind of kernel that we generate, for tests that look at the code alone.

No result is read, so the device need not run them.
"""

from itertools import chain

import numpy as np
import tinplate as tp
from support import example, f32, softmax

ATOMICS = """kernel k<T>(x: T[n], inout y: T[3]) grid(n) {
    let v = load(x[program_id(0)]);
    atomic_add(y[0], v); atomic_min(y[1], v); atomic_max(y[2], v); atomic_mul(y[0], v);
    if T != f32 && T != f64 { atomic_and(y[0], v); atomic_or(y[1], v); atomic_xor(y[2], v); } }"""
UFUNCS = [
    (getattr(tp, name), ufunc.nin)
    for name, ufunc in vars(np).items()
    if isinstance(ufunc, np.ufunc) and not ufunc.signature and hasattr(tp, name)
    if name == ufunc.__name__
]


def all_functions(x):
    """Every elementwise function that takes x's type, a few to a kernel."""
    results = []
    for function, operands in [*UFUNCS, (tp.erf, 1)]:
        try:
            made = function(*[x] * operands)
        except (TypeError, ValueError):  # an integer power reads a result, to check its exponents
            continue
        results += made if isinstance(made, tuple) else [made]
    for start in range(0, len(results), 24):
        yield sum(r.astype(f32) for r in results[start : start + 24])


def of_any_type(x):
    yield x[1:, 3:] + x[:-1, :-3]
    yield tp.ascontiguousarray(x.T)
    yield tp.max(x, axis=1)
    yield tp.cumsum(x, axis=1, dtype=x.dtype)
    yield x @ x.T


def of_floats(x):
    index = tp.arange(8, device=x.device)
    yield tp.sum(x, axis=0) + tp.sum(x)
    yield tp.argmax(x, axis=1)
    yield softmax(tp, x)
    yield tp.sort(x.reshape(-1))
    yield tp.argsort(x, axis=1)
    for i in range(30):
        x[i, :5] += tp.roll(x[i + 1, :5], 2) * x[:7, i].sum()
    yield tp.argpartition(x, 3)
    yield x[index]
    x[index] = 1
    x[index] = x[:8]
    x[0, index] = x[1, :8]
    yield tp.interp(x, x[0], x[1])
    yield tp.isin(x, x[0])
    yield tp.histogram(x, [0, 1, 2])[0]
    yield tp.convolve(x.reshape(-1), x[0])
    yield tp.convolve(x.reshape(-1), x[0, :3])
    yield tp.var(tp.ones(2**21, x.dtype, device=x.device))
    yield tp.fft.rfft(x[:, :30])
    yield tp.random.default_rng(0, device=x.device).normal(size=100)
    yield tp.random.default_rng(0, device=x.device).binomial(40, 0.3, 100)
    yield tp.special.gammaln(x) + tp.special.ndtri(x)
    yield example("softmax")(x.astype(f32))
    yield example("attention")(*[x[None, :40, :32].astype(f32)] * 3, 0.1)


def build(device, dtypes):
    """The last of the types is a float."""
    for name in dtypes:
        x = tp.asarray(np.ones((72, 136), getattr(tp, name)), device=device)
        for result in chain(all_functions(x), of_any_type(x)):
            tp.eval(result)
        if name in ("int32", "float32", "float64"):
            tp.kernel(ATOMICS)(x[0], x[1, :3])
    for result in of_floats(x):
        tp.eval(result)
