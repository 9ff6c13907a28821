"""A replay by `jit` does the work on arrays that the function would."""

import gc
import itertools
import threading

import numpy as np
import pytest
import tinplate as tp
from limits import limits
from numpy.testing import assert_allclose
from replaying import Pair, assert_alike, check, on_cpu
from support import Counting, assert_same, f32, i32

HEAVY = pytest.mark.heavy


def whole_write(x, y):
    x[...] = tp.roll(x, 1, 0) - x[::-1]
    return x


def elimination(x, y):
    x += 9 * tp.eye(9, dtype=x.dtype, device=x.device)
    for i in range(9):
        for j in range(9):
            x[i, j] -= x[i, : min(i, j)] @ x[: min(i, j), j]
            if j < i:
                x[i, j] /= x[j, j]


def constants(x, y):
    table = tp.asarray(np.arange(9, dtype=f32), device=x.device)
    changed = tp.asarray([1, 2, 3], f32, device=x.device)
    changed += x[0, :3]
    return x * table, changed, tp.asarray([4, 5], f32, device=x.device), x[:, [0, 2]]


PROGRAMS = {
    "whole_write": whole_write,
    "elimination": elimination,
    "constants": constants,
    "views": lambda x, y: (x[1:, ::2], x.T, (z := x + y)[0], z, z, tp.broadcast_to(y, (2, 9))),
    "trees": lambda x, y: {"a": [x.sum(), None, 3], "b": Pair(x[0, 0], (y * 2, x.shape))},
    "kernels": lambda x, y: tp.cumsum(tp.sort(x, 0), 1) @ x,
    "spectrum": lambda x, y: tp.fft.fft(x) * y,
    "gather": lambda x, y: x[tp.argsort(y)],
    "nothing": lambda x, y: (x[:0] + 1, tp.zeros(3, f32, device=x.device)),
}

COSTLY = "kernels", "spectrum", "gather"


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[HEAVY] * (name in COSTLY)) for name in PROGRAMS],
)
def test_a_replay_gives_and_writes_what_the_function_would(put, name, either_way):
    check(PROGRAMS[name], lambda rng: (put(rng.random((9, 9)), f32), put(rng.random(9), f32)))


def test_a_loop_over_elements_is_a_few_launches(put):
    def smooth(a):
        for i in range(1, 20):
            for j in range(20):
                a[i, j] += a[i - 1, j] * 0.5

    jitted = check(smooth, lambda rng: (put(rng.random((20, 20)), f32),))
    a = put(np.ones((20, 20)), f32)
    with tp.profile() as p:
        jitted(a)
    assert 0 < len(p.launches) <= 20


@pytest.mark.heavy
def test_a_training_step_in_place_or_returned(put):
    def slopes(weights, x, labels):
        hidden = tp.tanh(x @ weights["layers"][0] + weights["bias"])
        error = tp.exp(hidden @ weights["layers"][1])
        error = error / error.sum(1, keepdims=True)
        loss = -tp.log(tp.take_along_axis(error, labels[:, None], 1)).mean()
        error = error - (labels[:, None] == tp.arange(3, device=x.device))
        back = error @ weights["layers"][1].T * (1 - hidden * hidden)
        return loss, [back.sum(0), x.T @ back, hidden.T @ error]

    def in_place(weights, x, labels):
        loss, found = slopes(weights, x, labels)
        for weight, slope in zip([weights["bias"], *weights["layers"]], found, strict=True):
            weight -= 0.1 * slope
        return weights, loss

    def returned(weights, x, labels):
        loss, found = slopes(weights, x, labels)
        layers = [w - 0.1 * s for w, s in zip(weights["layers"], found[1:], strict=True)]
        return {"bias": weights["bias"] - 0.1 * found[0], "layers": layers}, loss

    def train(step):
        rng, losses = np.random.default_rng(0), []
        data, labels = put(rng.random((96, 4)), f32), put(rng.integers(0, 3, 96))
        layers = [put(rng.random(shape), f32) for shape in ((4, 5), (5, 3))]
        weights = {"bias": put(np.zeros(5), f32), "layers": layers}
        for i in range(0, 96, 8):
            before = weights
            weights, loss = step(weights, data[i : i + 8], labels[i : i + 8])
            losses.append((loss, weights is before))
        return weights, losses

    for step in (in_place, returned):
        jitted = tp.jit(step)
        assert_alike(train(jitted), train(step))
        assert jitted.replays == 11, jitted.explain()


def test_rows_of_one_array_are_the_same_call(put):
    def step(row):
        row += row[::-1] * 0.5
        return row[1:]

    host = np.arange(40, dtype=f32).reshape(8, 5)
    x, jitted = put(host), tp.jit(step)
    for i in range(8):
        view = jitted(x[i])
        view += 1
        step(host[i])[:] += 1
        assert view.base is x
    assert_same(x, host)
    assert jitted.replays == 7


@pytest.mark.heavy
def test_work_beyond_a_view_is_not_moved_with_it(put):
    x, jitted = put(np.arange(16), f32), tp.jit(lambda part: part + part.base[:8])
    assert [jitted(x[i : i + 8])[0].item() for i in (0, 0, 8, 8)] == [0, 0, 8, 8]


@pytest.mark.heavy
def test_aliasing_is_guarded(put):
    def step(a, b):
        a += 1
        return a + b

    def make(turn):
        x, y = put(np.arange(8), f32), put(np.ones(8), f32)
        return [(x[:4], y[:4]), (x[:4], x[:4]), (x[:4], x[2:6]), (x[:4], x[4:])][turn % 4]

    turns = itertools.count()
    check(step, lambda rng: make(next(turns) // 2), calls=8, replays=4)


@pytest.mark.heavy
def test_pending_work_keeps_the_values_from_before_a_replay(put):
    x, jitted, earlier = put([1, 2], i32), tp.jit(lambda x: x.__imul__(2)), []
    for _ in range(4):
        earlier += [x + 0, x[0]]
        assert jitted(x) is x
    assert [e.tolist() for e in earlier] == [[1, 2], 1, [2, 4], 2, [4, 8], 4, [8, 16], 8]


@pytest.mark.heavy
def test_scalars_are_inputs_and_not_constants(put):
    x, jitted = put([1, 2, 3, 4], f32), tp.jit(lambda s, total: total + s * s)
    total = x[0] * 0
    for i in range(4):
        total = jitted(x[i], total)
    assert total.item() == 30 and jitted.replays == 3


@pytest.mark.parametrize("writes_first", [False, True])
def test_a_bad_index_raises_after_the_writes_before_it(put, writes_first):
    def step(x, y, picks):
        if writes_first:
            y += 1
        x[:2] = x[picks] + 1
        y *= 2

    jitted, x, y = tp.jit(step), put([1, 2, 3], f32), put([1], f32)
    for _ in range(3):
        jitted(x, y, put([2, 2]))
    before = y.item()
    with pytest.raises(IndexError, match="7"):
        jitted(x, y, put([7, 0]))
    assert (x.tolist(), y.item(), jitted.replays) == ([4, 4, 3], before + writes_first, 2)
    jitted(x, y, put([-1, 0]))
    assert (x.tolist(), jitted.replays) == ([4, 5, 3], 3)


@pytest.mark.heavy
def test_a_result_from_a_bad_index_raises_when_it_is_read(put):
    jitted, x = tp.jit(lambda x, picks: x[picks] * 2), put([1, 2, 3], f32)
    for picks in ([5], [0], [1], [5], [2]):
        if picks == [5]:
            with pytest.raises(IndexError):
                jitted(x, put(picks)).tolist()
        else:
            assert jitted(x, put(picks)).tolist() == [2 * picks[0] + 2]
    assert jitted.replays == 4


@pytest.mark.heavy
def test_a_singular_matrix_still_raises(put, device):
    jitted = tp.jit(tp.linalg.inv)
    for scale in (1, 2, 4):
        assert_same(jitted(put(np.eye(2) * scale, f32)), np.eye(2, dtype=f32) / scale)
    assert jitted.replays == 2 or device != "cpu"  # a GPU leaves one small matrix to the host
    with pytest.raises(np.linalg.LinAlgError):
        jitted(put(np.ones((2, 2)), f32))


@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(lambda g: g.random(5, f32) + g.standard_normal(5, f32), marks=HEAVY),
        lambda g: g.random((70, 70), f32) * 2,
        pytest.param(lambda g: g.permutation(9) + g.integers(0, 5), marks=HEAVY),
        pytest.param(lambda g: g.poisson(3.0, 4), marks=HEAVY),
    ],
)
def test_generators_advance(device, draw):
    ours, plain = (tp.random.default_rng(3, device=device) for _ in range(2))
    jitted = tp.jit(draw)
    for _ in range(4):
        assert_same(jitted(ours), tp.to_numpy(draw(plain)))
        assert ours.random(dtype=f32).item() == plain.random(dtype=f32).item()
    assert jitted.replays == 3, jitted.explain()


def test_generators_that_are_made_or_seeded_inside():
    def seeded():
        tp.random.seed(0)
        return tp.random.rand(2)

    with tp.device("cpu"):
        tp.random.seed(0)
        fresh, shared = tp.jit(lambda: tp.random.default_rng().random(2)), tp.jit(tp.random.rand)
        again, counts = tp.jit(seeded), []
        for function in (again, fresh, lambda: shared(2)):
            counts.append(len({tuple(function().tolist()) for _ in range(4)}))
    assert counts == [1, 4, 4] and shared.replays == 3


def test_borrowed_memory_is_fused_and_read_afresh():
    host = np.ones(1 << 14, f32)
    x, jitted = tp.from_dlpack(host), tp.jit(lambda x: x * (1 + tp.tanh(x * x + x)))
    results = []
    for value in range(4):
        host[:] = value
        with tp.profile() as p:
            results.append(jitted(x))
        assert len(p.launches) == 1
    assert_allclose([r[-1].item() for r in results], [0, 1.964028, 3.999975, 6], rtol=1e-5)


def test_memory_that_is_borrowed_twice_or_written_by_the_host():
    def twice(a, b):
        kept = b * 2
        a += 1
        return kept + b

    host, other = np.ones(4, f32), np.ones(4, f32)
    jitted = tp.jit(twice)
    for _ in range(3):
        assert jitted(tp.from_dlpack(other), tp.from_dlpack(host)).tolist() == [3] * 4
    assert jitted(tp.from_dlpack(host), tp.from_dlpack(host)).tolist() == [4] * 4

    def behind(x):
        kept = x + 0
        host[:] = 7
        return kept

    assert tp.jit(behind)(tp.from_dlpack(host)).tolist() == [2] * 4


@pytest.mark.heavy
def test_temporaries_do_not_pile_up(device):
    def relax(u):
        for _ in range(12):
            u = tp.cumsum(u, 1) * 1e-3
        return u

    u, jitted = tp.ones((256, 256), f32, device=device), tp.jit(relax)
    tp.eval(u)
    gc.collect()
    before = tp.stats()["bytes_live"]
    for _ in range(4):
        jitted(u)
    assert jitted.replays == 3 and tp.stats()["bytes_live"] - before <= 5 * u.nbytes
    del jitted
    assert tp.stats()["bytes_live"] <= before


@pytest.mark.heavy
def test_threads_share_a_function(put):
    @tp.jit
    def step(x):
        x[1:] += x[:-1] % 3
        return tp.cumsum(x)

    def work(seed, log):
        x = put(np.arange(6) + seed, i32)
        for turn in range(60):
            log.append(step(x))
            if turn % 20 == seed:
                tp.synchronize(x.device)

    logs = [[] for _ in range(4)]
    threads = [threading.Thread(target=work, args=pair) for pair in enumerate(logs)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for seed, log in enumerate(logs):
        host = np.arange(6) + seed
        assert len(log) == 60
        for total in log:
            host[1:] += host[:-1] % 3
            assert total.tolist() == np.cumsum(host).tolist()
    assert step.replays


@pytest.mark.heavy
def test_with_gradients_and_batches(put):
    def loss(w, x):
        return tp.tanh(x @ w).sum()

    def make(rng):
        return put(rng.random(3), f32), put(rng.random((4, 3)), f32)

    check(tp.vmap(tp.value_and_grad(loss), (None, 0)), make)
    inner, args = tp.jit(loss), make(np.random.default_rng(0))
    for _ in range(3):
        inner(*args)
        assert_alike(tp.grad(inner)(*args), tp.grad(loss)(*args))
    assert inner.replays == 2


def test_a_long_series_of_tiny_work_needs_no_compiler():
    def orbit(y):
        for _ in range(60):
            y = y + 0.01 * tp.stack([y[1] - y[0], y[0] * (2 - y[2]), y[0] * y[1] - y[2]])
        return y

    jitted, start = tp.jit(orbit), on_cpu([1, 2, 3])
    with Counting() as counted:
        results = [jitted(start).tolist() for _ in range(2)]
    assert results == [orbit(start).tolist()] * 2 and jitted.replays and not counted.compiles


@pytest.mark.heavy
def test_libraries_and_larger_statements(put, device):
    """On a real GPU these are a library's calls, a graph with staged inputs, and wide tables."""
    if limits(device).slow:
        pytest.skip("a driver that imitates a GPU has none of these")

    def step(a, image, picks, *parameters):
        product = a @ a.T + 96 * tp.eye(96, dtype=f32, device=a.device)
        out = tp.empty((30, 64), f32, device=a.device)
        for i in range(30):
            out[i] = (image[:, i : i + 70] * a[i, :70]).sum(1)
        for p in parameters:
            p -= 0.1 * p * p
        order = tp.sort(tp.tile(a[picks].reshape(-1), 1500))
        if a.device.backend in ("cpu", "cuda"):
            product = tp.linalg.cholesky(product)
        return product, tp.fft.rfft(a), out, order[::999]

    def make(rng):
        arrays = [put(rng.random(shape), f32) for shape in ((96, 96), (64, 100), 5, 7, (3, 3), 900)]
        return *arrays[:2], put(rng.integers(0, 96, 9)), *arrays[2:]

    check(step, make, calls=5)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(4))
def test_independent_work_keeps_the_order_of_what_it_shares(put, device, seed):
    """On CUDA these run on a graph's branches, and their sizes differ so that some overtake."""
    if limits(device).slow:
        pytest.skip("a driver that imitates a GPU runs its commands in order")
    moves = np.random.default_rng(seed).integers(0, 12, (60, 3)).tolist()

    def step(picks, *fields):
        total = fields[0][picks].sum()
        for number, (to, source, shift) in enumerate(moves):
            size = 3000 << (shift if number % 2 else 0) // 2
            fields[to][:size] = fields[source][-size:] * 3 + 1
            if number == 10 * seed:
                fields[to][:1] = total
        return [field[::1000].sum() for field in fields]

    def make(rng):
        return put(rng.integers(0, 99, 5)), *(
            put(rng.integers(0, 9, 200_000), i32) for _ in range(12)
        )

    check(step, make, calls=6)


def test_a_result_that_is_one_of_the_packages_named_tuples():
    check(tp.linalg.qr, lambda rng: (on_cpu(rng.random((3, 3))),))


@pytest.mark.heavy
def test_prints_keep_their_order(put, capsys):
    """On CUDA, kernels that share no memory could otherwise overtake each other in a graph."""
    tell = tp.kernel("""kernel tell(x: i32[n], number: i32) grid(1) {
        var total = i32(0);
        for i in range(n) { total += load(x[i]); }
        print(number, total);
    }""")

    @tp.jit
    def step(*fields):
        for number, field in enumerate(fields):
            tell(field, number)

    fields = [put(np.ones(size), i32) for size in (20_000, 1, 5000, 1, 1, 1)]
    for _ in range(4):
        step(*fields)
        tp.synchronize(fields[0].device)
        assert capsys.readouterr().out.splitlines() == [
            f"{i} {x.size}" for i, x in enumerate(fields)
        ]
    assert step.replays == 3, step.explain()
