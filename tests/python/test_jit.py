"""`jit` replays what it can show to be the same call, and otherwise runs the function."""

import argparse
import collections
import dataclasses
import functools
import gc
import itertools
import pickle
import random
import sys
import threading
import time
import types
import weakref

import numpy as np
import pytest
import tinplate as tp
from limits import limits
from numpy.testing import assert_allclose
from support import Counting, assert_same, f32, i32
from tinplate._trees import flatten

Pair = collections.namedtuple("Pair", "first second")
GAIN = 2.0
HEAVY = pytest.mark.heavy


def on_cpu(data, dtype=f32):
    return tp.asarray(data, dtype, device="cpu")


def assert_alike(got, want):
    (ours, shape), (theirs, other) = flatten(got), flatten(want)
    assert shape == other
    for x, y in zip(ours, theirs, strict=True):
        assert type(x) is type(y)
        if isinstance(x, tp.Array):
            assert (x.dtype, x.strides, x.flags.writeable) == (
                y.dtype,
                y.strides,
                y.flags.writeable,
            )
            assert_allclose(tp.to_numpy(x), tp.to_numpy(y), rtol=1e-4, atol=1e-5)
        else:
            assert x == y


def check(function, make, calls=4, replays=None):
    """Each call has new arguments. What they all gave and wrote is compared at the end."""
    jitted, ours, plain = tp.jit(function), [], []
    for call in range(calls):
        for run, log in ((jitted, ours), (function, plain)):
            args = make(np.random.default_rng(call))
            log.append((run(*args), args))
    assert_alike(ours, plain)
    assert jitted.replays == (calls - 1 if replays is None else replays), jitted.explain()
    return jitted


def line_of(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}:"


# ---- Work on arrays ----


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


# ---- Python's side ----


@pytest.mark.parametrize(
    "values",
    [
        (1, 1.0, True, 2),
        (0.0, -0.0, float("nan"), np.float32(0)),
        ([1, 2], [1, 3], (1, 2), [1, 2, 3]),
        (list(range(30)), [*range(29), 29.0]),
        (np.ones(2), np.zeros(2), np.ones(2, f32)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {1: 1}, {True: 1}),
        (slice(1), slice(2), range(2), "a", None, np.dtype(f32), f32),
        (Pair(1, 2), Pair(1, 3), {1}, {2}),
    ],
    ids=str,
)
def test_other_arguments_are_guarded_by_value(values):
    x, jitted = on_cpu([1]), tp.jit(lambda x, value: (x + 1, repr(value)))
    for value in values * 3:
        assert jitted(x, value=value)[1] == repr(value)
    assert jitted.replays >= len(values), jitted.explain()


def helper(x):
    return x * GAIN


def test_globals_of_functions_that_it_calls_are_guarded(monkeypatch):
    x, jitted = on_cpu([1]), tp.jit(lambda x: helper(x) + len("a"))
    assert [jitted(x).item() for _ in range(3)] == [3] * 3
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert jitted(x).item() == 6
    assert f"{line_of(helper, 1)} recorded again, since `GAIN` has changed" in jitted.explain()
    monkeypatch.setitem(globals(), "helper", lambda x: -x)
    assert jitted(x).item() == 0
    monkeypatch.setitem(globals(), "len", lambda text: 9)
    assert jitted(x).item() == 8 and jitted.replays == 2


def test_attributes_are_guarded_wherever_they_are():
    settings = types.ModuleType("settings")
    settings.shift = 0

    class Base:
        scale = 1

        def __call__(self, x):
            return x * self.scale + settings.shift

    @dataclasses.dataclass(slots=True)
    class Options:
        power: int = 1

    class Model(Base):
        def __init__(self):
            self.options, self.weights, self.unused = Options(), [on_cpu([1])], 0

        @property
        def weight(self):
            return self.weights[-1]

        @tp.jit
        def run(self, x):
            return self(x) ** self.options.power * self.weight

    model, x = Model(), on_cpu([2])
    changes = [
        (lambda: None, 2),
        (lambda: setattr(Base, "scale", 2), 4),
        (lambda: setattr(Model, "scale", 3), 6),
        (lambda: setattr(model, "scale", 4), 8),
        (lambda: setattr(settings, "shift", 1), 9),
        (lambda: setattr(model.options, "power", 2), 81),
        (lambda: model.weights.append(on_cpu([2])), 162),
        (lambda: setattr(Base, "__call__", lambda self, x: x), 8),
    ]
    for change, expected in changes:
        change()
        for _ in range(3):
            model.unused += 1
            assert model.run(x).item() == expected
    assert model.run.replays == 2 * len(changes), model.run.explain()
    kept, model = weakref.ref(model), None
    assert kept() is None


def test_functions_as_arguments_and_jit_within_jit():
    inner = tp.jit(lambda x, by: x + by)
    outer, x = tp.jit(lambda g, x: g(x) * 2), on_cpu([1])
    for by in (1, 1, 2, 2):
        assert outer(lambda x, by=by: inner(x, by), x).item() == 2 + 2 * by
        assert outer(functools.partial(inner, by=by), x).item() == 2 + 2 * by
    assert outer.replays == 4, outer.explain()


def changing_functions():
    log, count, box, numbers = [], 0, types.SimpleNamespace(last=None), itertools.count()
    host = np.zeros(1)

    def appends(x):
        log.append(x + 1)
        return x * len(log)

    def counts(x):
        nonlocal count
        count += 1
        return x * count

    def stores(x):
        box.last = x if box.last is None else box.last + x
        return box.last * 1

    def iterates(x):
        return x * (1 + next(numbers))

    def adds_on_host(x):
        host[0] += 1
        return x * float(host[0])

    def hides(x):
        setattr(box, "n" + "1", getattr(box, "n" + "1", 0) + 1)
        return x * vars(box)["n" + "1"]

    return [appends, counts, stores, iterates, adds_on_host, hides]


@pytest.mark.parametrize("number", range(6))
def test_a_function_that_changes_pythons_state_is_run(number):
    function = changing_functions()[number]
    jitted, x = tp.jit(function), on_cpu([1])
    assert [jitted(x).item() for _ in range(30)] == list(range(1, 31))
    assert not jitted.replays and __file__ in jitted.explain()
    assert jitted._recorded < 10


@pytest.mark.parametrize(
    "number",
    [
        lambda: random.random(),
        lambda: np.random.rand(),
        lambda: time.perf_counter(),
        lambda: __import__("random").random(),
        np.random.default_rng(0).random,
    ],
)
def test_the_hosts_own_sources_are_not_frozen(number):
    jitted, x = tp.jit(lambda x: x * number()), on_cpu([1], np.float64)
    assert len({jitted(x).item() for _ in range(5)}) == 5


def test_printing_stops_replays_only_if_it_happens(capsys):
    def step(x, loud):
        if loud:
            print("step")
        return x + 1

    jitted, tracer = tp.jit(step), sys.gettrace()
    for loud in (False, True) * 3:
        jitted(on_cpu([1]), loud)
    assert (capsys.readouterr().out, jitted.replays) == ("step\n" * 3, 2)
    assert f"{line_of(step, 2)} ran the function, since it uses `print`" in jitted.explain()
    assert sys.gettrace() is tracer


@pytest.mark.parametrize(
    "read", [bool, float, lambda s: tp.to_numpy(s)[()], lambda s: len(tp.nonzero(s[None])[0])]
)
@pytest.mark.heavy
def test_a_read_by_the_host_is_explained(put, read):
    def step(x):
        doubled = x * 2
        return doubled if read(x[0] + 1) else -x

    jitted = tp.jit(step)
    assert [jitted(put([v], f32)).item() for v in (1, 1, 2, -1)] == [2, 2, 4, 1]
    assert not jitted.replays and f"{__file__}:" in jitted.explain()
    assert "reads an array's value to the host" in jitted.explain()


def test_state_that_is_set_up_once_costs_one_more_recording():
    class Layer:
        @functools.cached_property
        def weight(self):
            return on_cpu([3])

    jitted, layer = tp.jit(lambda layer, x: x * layer.weight), Layer()
    assert [jitted(layer, on_cpu([v])).item() for v in range(5)] == [0, 3, 6, 9, 12]
    assert jitted.replays == 3, jitted.explain()


def test_errors_and_results_that_cannot_be_made_again():
    def fails(x):
        x += 1
        raise KeyError("mine")

    x, failing = on_cpu([0]), tp.jit(fails)
    for _ in range(3):
        with pytest.raises(KeyError, match="mine"):
            failing(x)
    jitted = tp.jit(lambda x: collections.deque([x + 1]))
    assert [jitted(x)[0].item() for _ in range(3)] == [4] * 3
    assert "returns a deque" in jitted.explain()
    with pytest.raises(TypeError, match="takes a function"):
        tp.jit(3)


def test_an_input_whose_shape_is_set():
    def flat(x):
        x.shape = (4,)

    jitted, arrays = tp.jit(flat), [on_cpu(np.ones((2, 2))) for _ in range(3)]
    for x in arrays:
        jitted(x)
    assert [x.shape for x in arrays] == [(4,)] * 3


def test_the_cache_is_bounded_and_recovers():
    jitted = tp.jit(lambda x, by: x + by)
    for by in range(200):
        assert jitted(on_cpu([1]), by).item() == by + 1
    assert len(jitted._recordings) <= 16 and jitted._recorded < 20
    for _ in range(4):
        jitted(on_cpu([1]), -1)
    assert jitted.replays == 2
    assert pickle.loads(pickle.dumps(tp.jit(helper)))(on_cpu([1])).item() == 2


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


def test_code_that_is_reached_with_no_name():
    class Table(collections.UserDict):
        pass

    class Total:
        def sum(self, **_):
            return next(numbers)

    @tp.jit
    def counted(x):
        counted.calls += 1
        return x * counted.calls

    table, total, numbers, x = Table(a=0), Total(), itertools.count(), on_cpu([1])
    counted.calls, advance = -1, itertools.count().__next__
    stepped = np.vectorize(lambda _: table["a"])
    functions = [
        lambda x: x * table["a"],
        lambda x: x * np.sum(total),
        lambda x: x * advance(),
        lambda x: x * int(stepped(0)),
    ]
    for jitted in (counted, *map(tp.jit, functions)):
        for table["a"] in range(4):
            assert jitted(x).item() == table["a"], jitted.explain()


def test_state_within_numpys_and_pythons_own_objects():
    line, queue, x = np.poly1d([1.0, 0]), collections.deque([0], 1), on_cpu([1])

    def through_both(a, b):
        a += 1
        seen = x * b[0]
        a -= 1
        return seen

    def listed_twice(x):
        both = [x * 2]
        return both, both

    scaled, bounded = tp.jit(lambda: x * line(1.0)), tp.jit(lambda q: x * q.maxlen)
    shared, twice, host = tp.jit(through_both), tp.jit(listed_twice), np.zeros(1)
    for _ in range(3):
        assert (scaled()[0], bounded(queue)[0], shared(host, np.zeros(1))[0]) == (1, 1, 0)
        first, second = twice(x)
        assert first is second
    line[1] = 2
    assert (scaled()[0], bounded(collections.deque([0], 5))[0], shared(host, host[:])[0]) == (
        2,
        5,
        1,
    )


def test_a_long_series_of_tiny_work_needs_no_compiler():
    def orbit(y):
        for _ in range(60):
            y = y + 0.01 * tp.stack([y[1] - y[0], y[0] * (2 - y[2]), y[0] * y[1] - y[2]])
        return y

    jitted, start = tp.jit(orbit), on_cpu([1, 2, 3])
    with Counting() as counted:
        results = [jitted(start).tolist() for _ in range(2)]
    assert results == [orbit(start).tolist()] * 2 and jitted.replays and not counted.compiles


def test_what_the_collector_calls_does_not_end_a_recording():
    def litter(x):
        return x * len([[i] for i in range(5000)])

    phases, jitted = [], tp.jit(litter)
    gc.callbacks.append(note := lambda phase, _: phases.append(phase))
    try:
        assert [jitted(on_cpu([1])).item() for _ in range(3)] == [5000] * 3
    finally:
        gc.callbacks.remove(note)
    assert phases and jitted.replays == 2, jitted.explain()


def test_a_warning_is_given_each_time():
    jitted = tp.jit(lambda z: z.astype(f32))
    for _ in range(3):
        with pytest.warns(np.exceptions.ComplexWarning):
            jitted(on_cpu([1j], np.complex64))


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


def test_settings_that_the_code_does_not_name_are_guarded():
    third, large, x = np.float32([1 / 3]), np.float32(1e30), tp.ones(3)
    described = tp.jit(lambda x: (x + 1, f"{third}"))
    assert [described(x)[1] for _ in range(3)] == ["[0.33333334]"] * 3
    with np.printoptions(precision=2):
        assert described(x)[1] == "[0.33]"

    scaled = tp.jit(lambda x: x * min(large * large, 2))
    with np.errstate(over="ignore"):
        assert [scaled(x)[0] for _ in range(3)] == [2] * 3
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        scaled(x)
    assert (described.replays, scaled.replays) == (2, 2)


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_records_as_arguments_and_results(options):
    @dataclasses.dataclass(**options)
    class State:
        position: tp.Array
        notes: object

    @tp.jit
    def step(state, settings):
        return State(
            state.position * settings.gain + 1, types.SimpleNamespace(old=state.position.sum())
        )

    settings, states = argparse.Namespace(gain=2), [State(tp.ones(2), None)]
    for _ in range(6):
        states.append(step(states[-1], settings))
    assert [state.position[0] for state in states] == [1, 3, 7, 15, 31, 63, 127]
    assert [state.notes.old for state in states[1:]] == [2, 6, 14, 30, 62, 126]
    assert step.replays >= 4, step.explain()
    settings.gain = 0
    assert step(states[-1], settings).position[0] == 1
