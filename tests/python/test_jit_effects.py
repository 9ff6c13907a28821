"""`jit` runs a function that has effects in Python, and says why."""

import collections
import functools
import gc
import itertools
import random
import sys
import time
import types

import numpy as np
import pytest
import tinplate as tp
from replaying import line_of, on_cpu
from support import f32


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
