"""On the CPU a replay merges, bands and compiles a loop's statements, and keeps their bits."""

import numpy as np
import pytest
import tinplate as tp
from numpy.testing import assert_allclose
from support import Counting, f32, f64, i32


def elimination(xp, a):
    """Its waves are a row and a column, whose sums lie across the results and along the terms."""
    n = 70
    for i in range(n):
        for j in range(n):
            a[i, j] -= a[i, : min(i, j)] @ a[: min(i, j), j] / n


def windows(xp, a):
    """Statements merge along two axes, and each reduces two, in more than one block."""
    out = xp.zeros((9, 11, 6), a.dtype, device="cpu")
    taps = a[-12:, :72].reshape(12, 12, 6)
    for i in range(9):
        for j in range(11):
            out[i, j] = (a[i : i + 12, j : j + 12, None] * taps).sum((0, 1))
    return out


def extremes(xp, a):
    out = xp.zeros((2, 200), a.dtype, device="cpu")
    for j in range(200):
        out[0, j] = a[:-3, j].max() - a[:-3, j + 1].min()
        out[1, j] = (a[j, ::-1] > a[0]).sum()
    return out


def passes(xp, a):
    """Each row is gone over three times, and they are too many to interpret at once."""
    rows = a.reshape(8, -1)
    for _ in range(3):
        centred = rows - rows.mean(1, keepdims=True)
        rows[...] = centred / abs(centred).max(1, keepdims=True)


def sweeps(xp, a):
    """Rows are independent, then columns are, and then neither."""
    n = len(a)
    for j in range(1, n):
        a[:, j] = a[:, j] * 0.5 + a[:, j - 1] * 0.25
    for i in range(1, n):
        a[i] = a[i] * 0.5 + a[i - 1] * 0.25
    for j in range(1, n):
        a[1:, j] = a[1:, j] * 0.5 + a[:-1, j - 1] * 0.25


def run_thrice(program, host):
    jitted, runs = tp.jit(lambda a: program(tp, a)), []
    for _ in range(3):
        a = tp.asarray(host.copy(), device="cpu")
        result = jitted(a)
        runs.append(tp.to_numpy(a if result is None else result))
    assert jitted.replays == 2, jitted.explain()
    return runs


@pytest.mark.parametrize(
    ("program", "side", "dtype"),
    [
        (elimination, 70, f64),
        (windows, 80, f32),
        (extremes, 203, i32),
        (extremes, 203, f32),
        (passes, 84, f64),
        (sweeps, 700, f64),
    ],
)
def test_a_replay_has_the_bits_of_the_first_call(program, side, dtype, rng):
    host = (rng.random((side, side)) * (1000 if dtype == i32 else 1)).astype(dtype)
    first, _, last = run_thrice(program, host)
    assert first.tobytes() == last.tobytes()
    result = program(np, host)
    assert_allclose(last, host if result is None else result, rtol=1e-5, atol=1e-9)


def test_compiled_sums_have_the_bits_of_eager_ones(rng):
    def sums(xp, a):
        out = xp.zeros((2, len(a)), a.dtype, device="cpu")
        for i in range(len(a)):
            out[0, i] = a[i, : i + 1].sum()
            out[1, i] = a[:, i].sum()
        return out

    host = rng.standard_normal((300, 300)).astype(f32)
    with Counting() as used:
        eager = tp.to_numpy(sums(tp, tp.asarray(host, device="cpu")))
    assert not used.compiles and eager.tobytes() == run_thrice(sums, host)[-1].tobytes()


def test_a_loop_over_columns_is_banded_only_where_rows_do_not_meet():
    def names_with_shift(shift):
        def sweep(a):
            for j in range(1, 400):
                a[1:, j] += a[1 - shift : len(a) - shift, j - 1]

        jitted, a = tp.jit(sweep), tp.asarray(np.zeros((600, 400)), device="cpu")
        jitted(a)
        with tp.profile() as p:
            jitted(a)
        return {launch.name for launch in p.launches}

    assert names_with_shift(0) == {"banded_statements"}
    assert names_with_shift(1) == {"small_statements"}
