"""`jit` replays only what it can show to be the same call."""

import argparse
import collections
import dataclasses
import functools
import itertools
import pickle
import types
import weakref

import numpy as np
import pytest
import tinplate as tp
from replaying import Pair, line_of, on_cpu
from support import f32

GAIN = 2.0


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


def test_the_cache_is_bounded_and_recovers():
    jitted = tp.jit(lambda x, by: x + by)
    for by in range(200):
        assert jitted(on_cpu([1]), by).item() == by + 1
    assert len(jitted._recordings) <= 16 and jitted._recorded < 20
    for _ in range(4):
        jitted(on_cpu([1]), -1)
    assert jitted.replays == 2
    assert pickle.loads(pickle.dumps(tp.jit(helper)))(on_cpu([1])).item() == 2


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
