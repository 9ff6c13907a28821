"""Runs each kind of kernel that we generate, at sizes that Oclgrind can simulate."""

import sys

import numpy as np
import tinplate as tp
from support import assert_same, example, f16, f32, i32, sample, softmax, u8
from test_tile_random import check_against_interpreter, check_against_numpy


def put(data, dtype=None):
    return tp.asarray(np.asarray(data, dtype))


def racy():
    module = tp.compile("__kernel void k(__global int *y) { *y = get_global_id(0); }", "opencl")
    module.kernel("k").launch(put([0], i32), threads=4)
    tp.synchronize()


def ours():
    rng = np.random.default_rng(0)
    for dtype in (u8, f16, f32):
        host = sample(rng, (70, 131), dtype)
        for work in (
            lambda xp, x: x[1:, 3:] + x[:-1, :-3],
            lambda xp, x: xp.ascontiguousarray(x.T),
            lambda xp, x: xp.max(x, axis=0) + xp.max(x),
            lambda xp, x: xp.argmax(x, axis=1),
            lambda xp, x: x[:20, :33] @ x[:33, :17],
        ):
            assert_same(work(tp, put(host)), work(np, host))
    assert float(tp.sum(tp.arange(40_001, dtype=f32) % 2)) == 20_000
    assert_same(softmax(tp, put(host)), softmax(np, host), rtol=1e-5)
    assert_same(example("softmax")(put(host[:3])), softmax(np, host[:3]), rtol=1e-5)
    q = host[None, :40, :24]
    scores = np.where(np.tri(40, dtype=bool), 0.1 * q @ q.mT, -np.inf)
    assert_same(example("attention")(*[put(q)] * 3, 0.1), softmax(np, scores) @ q, atol=1e-4)
    assert_same(tp.fft.rfft(put(host[:3, :24])), np.fft.rfft(host[:3, :24]), atol=1e-4)
    counts = put(np.zeros(5), i32)
    example("histogram")(put(np.arange(3000) % 6, i32), counts)
    assert counts.tolist() == [500] * 5
    for seed in range(6):
        check_against_numpy(put, seed, copies=2)
        check_against_interpreter(put, seed)


assert "Oclgrind" in tp.device().name
{"racy": racy, "ours": ours}[sys.argv[1]]()
