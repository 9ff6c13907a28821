"""Runs one case of each kind of kernel that we generate, for a driver with its own settings."""

import numpy as np
import tinplate as tp
from support import assert_same, example, f32, i32, softmax

# A driver's time to compile must not double with each branch or loop.
BLOCKS = "".join(
    f"""if load(x[{i}]) > 0 {{ v += load(x[1 +: 256]); }} else {{ v -= 1; }}
    for i in range(0, trips) {{ v += load(x[i +: 256]); }}"""
    for i in range(8)
)
BRANCHING = f"""kernel k(x: f32[n], trips: i64, out y: f32[256]) grid(1) {{
    var v = load(x[0 +: 256]); {BLOCKS} store(y[0 +: 256], v + max(v)); }}"""

KINDS = {
    "elementwise": lambda xp, x: xp.tanh(x[1:, 3:]) + x[:-1, :-3],
    "transpose": lambda xp, x: xp.ascontiguousarray(x.T),
    "reduction": lambda xp, x: xp.sum(x, axis=0),
    "search": lambda xp, x: xp.argmax(x, axis=1),
    "softmax": softmax,
    "scan": lambda xp, x: xp.cumsum(x, axis=1),
    "product": lambda xp, x: x @ x.T,
    "sort": lambda xp, x: xp.sort(x.reshape(-1)),
    "searchsorted": lambda xp, x: xp.searchsorted(x[0] * 0, x[1] - 0.5),
    "mask": lambda xp, x: x[x > 0.5],
    "bincount": lambda xp, x: xp.bincount((x[0] * 5).astype(i32)),
    "fft": lambda xp, x: xp.abs(xp.fft.fft(x[0, :32])),
}


def run_each():
    host = np.random.default_rng(0).random((40, 72), f32)
    x = tp.asarray(host)
    for name, work in KINDS.items():
        assert_same(work(tp, x), work(np, host), rtol=1e-4, atol=1e-5, note=name)
        yield name
    x[tp.asarray([3, 1])] = host[[3, 1]] = 2
    assert_same(x, host)
    yield "scatter"
    assert abs(tp.to_numpy(tp.random.default_rng(0).normal(size=4000)).std() - 1) < 0.1
    yield "random"
    q = host[None, :, :24]
    scores = np.where(np.tri(40, dtype=bool), 0.1 * q @ q.mT, -np.inf)
    got = example("attention")(*[tp.asarray(q)] * 3, 0.1)
    assert_same(got, (softmax(np, scores) @ q).astype(f32), atol=1e-4)
    yield "attention"
    assert tp.kernel(BRANCHING)(tp.asarray(np.ones(300, f32)), 2).tolist() == [50] * 256
    yield "branches"
