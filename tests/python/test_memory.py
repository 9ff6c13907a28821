"""The memory that pending work keeps alive."""

import gc

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, f32

STEPS = 60


def diffuse_in_place(xp, u):
    u[1:-1] += 0.2 * (u[2:] + u[:-2] - 2 * u[1:-1])
    return u


LOOPS = {
    "in place": diffuse_in_place,
    "rebinding": lambda xp, u: 0.9 * u + 0.1,
    "products": lambda xp, u: u @ xp.asarray(np.eye(64, dtype=f32), device=u.device),
    "uploads": lambda xp, u: xp.asarray(np.asarray(u) + 1, device=u.device),
    "sorts": lambda xp, u: xp.sort(u, axis=1) + 1,
}
LOGGED = {
    "mean": lambda u: (u * u).mean(),
    "element": lambda u: u[3, 4],
    "row": lambda u: u[5].copy(),
    "several": lambda u: abs(u).max() / (u.sum(0)[2] + 1),
    "gather": lambda u: u[[1, 2], [3, 4]],
}


@pytest.mark.parametrize("logged", LOGGED)
@pytest.mark.parametrize("loop", LOOPS)
def test_a_log_holds_memory_in_proportion_to_itself(put, rng, loop, logged):
    def run(xp, u):
        log = []
        for _ in range(STEPS):
            u = LOOPS[loop](xp, u)
            log.append(LOGGED[logged](u))
        return log

    start = rng.random((1024, 64), f32)
    gc.collect()
    with Counting() as counted:
        log = run(tp, put(start))
    assert counted.bytes_live < 4 * start.nbytes
    for got, want in zip(log, run(np, start), strict=True):
        assert_same(got, want, 1e-4)


def test_a_write_copies_what_a_far_larger_reader_needs(put, rng):
    host = rng.random((300, 3), f32)
    places = put(host)
    gaps = places[:, None] - places
    distances = ((places[:, None] - places) ** 2).sum(2)
    with Counting() as counted:
        places += gaps.sum(1)
        places[0] = 0
    assert counted.bytes_live < 8 * host.nbytes
    assert_same(gaps, host[:, None] - host)
    assert_same(distances, ((host[:, None] - host) ** 2).sum(2), 1e-6)


def test_two_reductions_of_a_large_table_do_not_store_it(put, rng):
    x = put(rng.random(500, f32))
    table = x[:, None] * x
    rows, whole = table.sum(1), table.max()
    del table
    with Counting() as counted:
        tp.eval(rows)
        late = rows + whole
        tp.eval(whole, late)
    assert counted.bytes_live + counted.bytes_cached < 100_000


def test_a_write_runs_an_expression_that_reads_it_as_one_kernel(put, fused):
    u = put(np.arange(100), f32)
    with Counting() as counted:
        u[1:-1] += 0.2 * (u[2:] + u[:-2] - 2 * u[1:-1])
    assert counted.launches == 2


def test_an_expression_on_a_dropped_array_still_fuses(put):
    x = put(np.ones((64, 1000)), f32)
    with Counting() as counted:
        norms = tp.sqrt((x * x).sum(1) + 1)
        del x
        tp.eval(2 * norms)
    assert counted.launches == 1


@pytest.mark.parametrize(
    "kept", ["big().mean()", "big() + big()", "big() * big() - big()", "big()[::2] + 1"]
)
def test_what_fits_in_numpy_fits_here(fresh, kept):
    script = f"""
tp.configure(memory_limit=48 << 20)
big = lambda: tp.asarray(np.ones(1 << 18, 'f4'), device='cpu')
log = [{kept} for _ in range(40)]
print(len({{float(x.sum()) for x in log}}))"""
    assert fresh(script) == "1"


def test_an_array_that_grows_leaves_little_memory_behind(fresh):
    script = """
rows = row = tp.asarray(np.ones((1, 4096), 'f4'), device='cpu')
for _ in range(400):
    rows = tp.vstack([rows, row])
    tp.eval(rows)
print(tp.stats()['bytes_cached'] < 5 * rows.nbytes)"""
    assert fresh(script) == "True"


def test_pending_work_runs_before_one_large_allocation_fails(fresh):
    script = """
tp.configure(memory_limit=48 << 20)
big = lambda: tp.asarray(np.ones(1 << 18, 'f4'), device='cpu')
log = [big() + big() + big() for _ in range(11)]
made = tp.ones(7 << 20, 'f4', device='cpu') + log[0][0]
print(float(made[-1]), made.sum().item() // (7 << 20), float(log[-1][0]))
tp.eval(made)"""
    assert fresh(script) == "4.0 4.0 3.0"


def test_a_loop_that_logs_never_holds_many_steps_at_once(fresh):
    script = """
u, log = tp.asarray(np.ones(1 << 18, 'f4'), device='cpu'), []
for _ in range(200):
    u = 0.9 * u + 0.1
    log.append(u.mean())
assert all(abs(float(x) - 1) < 1e-4 for x in reversed(log))
print((tp.stats()['bytes_live'] + tp.stats()['bytes_cached']) >> 20)"""
    assert int(fresh(script)) <= 8
