"""Choosing consts by timing them."""

import uuid

import numpy as np
import pytest
import tinplate as tp
from support import KERNELS, Counting, f32

TUNED = (KERNELS / "axpy.tile").read_text().replace("B = 1024", "B in (100, 4, 1 << 20, 1024)")


def test_tuning_skips_what_does_not_fit_and_leaves_the_arrays_alone(put):
    kernel, x, y = tp.kernel(TUNED), put(np.ones(50_000), f32), put(np.ones(100_001), f32)
    kernel(2, x, y[:0:-2])
    with Counting() as used:
        kernel(2, x[:-1], y[:2:-2])
    assert used.launches == 1
    assert (y[:5].tolist(), float(y.sum())) == ([1, 1, 3, 1, 5], 299_999)
    with pytest.raises(tp.CompileError, match="B is 100"):
        tp.kernel(TUNED.replace("4, 1 << 20, 1024", "7"))(2, x, x + 0)


SIZED = {
    "grid": ("grid(ceil_div(count, B))", "", True),
    "shape": ("grid(1)", "", True),
    "for": ("grid(1)", "let end = count * 2; for i in range(0, end) { store(y[0], i); }", True),
    "while": ("grid(1)", "var i = 0; i += count; while i > 0 { i -= B; store(y[0], i); }", True),
    "fn": ("grid(1)", "store(y[0], total(count));", True),
    "value": ("grid(1)", "for i in range(0, 3) { store(y[0], count + i); }", False),
}


@pytest.mark.parametrize("use", SIZED)
def test_tuning_sees_the_scalars_that_size_the_work(use):
    grid, body, retunes = SIZED[use]
    size = "count" if use == "shape" else 1
    source = f"""// {uuid.uuid4()} keeps it from the cache.
    fn total(n) {{ var all = 0; for i in range(0, n) {{ all += i; }} return all; }}
    kernel k<const B in (1, 2)>(count: i64, out y: i64[{size}]) {grid} {{
        store(y[0], 0); {body}
    }}"""
    kernel = tp.kernel(source).on("cpu")
    kernel(3)
    for count, tunes in ((4, False), (60, retunes), (3, False)):
        with Counting() as used:
            kernel(count)
        assert (used.launches > 1) == tunes


def test_a_tuned_choice_outlives_the_process(device, fresh):
    script = f"""x = tp.asarray(np.ones(50_000, np.float32))
kernel = tp.kernel({TUNED!r})
kernel(2, x, tp.asarray(np.ones(50_000, np.float32)))
print(tp.stats()["launches"], kernel.tuning.was_cached, kernel.tuning.trials)"""
    first, second = (fresh(script, TINPLATE_DEVICE=device).split(maxsplit=2) for _ in range(2))
    assert int(first[0]) > 2 and first[1] == "False" and "B is 100" in first[2]
    assert second == ["1", "True", first[2]]


def unseen(source):
    return f"{source}// {uuid.uuid4()} keeps it from the cache."


def on_cpu(data):
    return tp.asarray(np.asarray(data, f32), device="cpu")


# The more TRIPS, the slower. It says which consts it ran with.
SLOW = """
kernel k<const TRIPS = 1, const B = 4, const C in (1, 2)>(x: f32[n], out y: i64[4]) grid(1) {
    var v = i64(sum(load(x[0 +: B])));
    for i in range(TRIPS) { v = v * 3 + (v >> 7) + i; }
    store(y[0], TRIPS); store(y[1], B); store(y[2], C); store(y[3], v);
}"""


def test_whole_configurations_and_what_became_of_each():
    rows = [{"TRIPS": 3_000_000, "B": 8}, {"B": 3}, {"B": 2}, {"B": 2, "TRIPS": 1}]
    kernel, x = tp.kernel(unseen(SLOW), tune=rows), on_cpu([1])
    assert kernel.tuning is None
    assert kernel(x, C=2).tolist()[:3] == [1, 2, 2]
    best, slow, unfit = kernel.tuning.trials
    assert (best.consts, slow.consts) == ({"TRIPS": 1, "B": 2}, rows[0])
    assert kernel.tuning.best == best.consts and kernel.tuning.device == "cpu"
    assert 0 < best.seconds < slow.seconds and not best.skipped
    assert unfit.seconds is None and "B is 3" in unfit.skipped
    assert "TRIPS=1, B=2 " in str(kernel.tuning).splitlines()[1]

    assert kernel(x, TRIPS=1, C=1).tolist()[0] == 1
    assert sorted(trial.consts["B"] for trial in kernel.tuning.trials) == [2, 3, 8]
    with Counting() as used:
        assert kernel(x, TRIPS=2, B=1, C=1).tolist()[:3] == [2, 1, 1]
    assert used.launches == 1


def test_values_for_each_const_combine_with_the_sources_candidates():
    kernel = tp.kernel(unseen(SLOW), tune={"B": (2, 4)})
    kernel(on_cpu([1]))
    tried = sorted((trial.consts["B"], trial.consts["C"]) for trial in kernel.tuning.trials)
    assert tried == [(2, 1), (2, 2), (4, 1), (4, 2)]
    kernel = tp.kernel(unseen(SLOW), tune={"C": [7]})
    assert kernel(on_cpu([1])).tolist()[2] == 7 and len(kernel.tuning.trials) == 1


def test_when_every_trial_fails_each_says_why():
    kernel = tp.kernel(SLOW, tune={"B": (3, 5)})
    with pytest.raises(tp.CompileError, match="B is 3"):
        kernel(on_cpu([1]), C=1)
    assert kernel.tuning.best is None and "B is 5" in kernel.tuning.trials[1].skipped


def test_strides_are_tuned_apart():
    kernel, x = tp.kernel(unseen(SLOW)), on_cpu(np.ones(24))
    for view, tunes in ((x[:8], True), (x[::3], True), (x[8:16], False), (x[1::3], False)):
        with Counting() as used:
            kernel(view)
        assert (used.launches > 1) == tunes


# WINDOW changes the results. So does B, if the kernel is `uneven`.
BLOCKS = """
kernel k<const B = 16, const WINDOW = 2>(x: f32[n], uneven: f32, out y: f32[n], inout all: f32[])
    grid(ceil_div(n, B))
{
    let at = program_id(0) * B;
    var v = zeros(f32, B);
    for i in range(WINDOW) { v += load(x[at + i +: B]); }
    store(y[at +: B], v - uneven * max(v));
    atomic_add(all[], sum(v));
}"""


@pytest.mark.heavy
def test_a_search_varies_only_what_divides_the_work(put, rng):
    kernel, x, total = tp.kernel(unseen(BLOCKS), tune=True), rng.random(100, f32), put(0, f32)
    y = kernel(put(x), 0, all=total)
    np.testing.assert_allclose(np.asarray(y), x + np.append(x[1:], 0), rtol=1e-6)
    assert float(total) == pytest.approx(2 * x.sum() - x[0], rel=1e-5)
    trials = kernel.tuning.trials
    assert {4, 8, 16, 32, 64} <= {trial.consts["B"] for trial in trials if not trial.skipped}
    assert all(list(trial.consts) == ["B"] for trial in trials)


@pytest.mark.parametrize("name, uneven, default", [("B", 1, 16), ("WINDOW", 0, 2)])
def test_a_search_refuses_what_changes_the_results(name, uneven, default, rng):
    kernel = tp.kernel(unseen(BLOCKS), tune=name)
    kernel(on_cpu(np.zeros(200)), uneven, all=on_cpu(0))
    assert kernel.tuning.is_inconclusive and len(kernel.tuning.trials) == 1
    kernel(on_cpu(rng.random(100)), uneven, all=on_cpu(0))
    best, *others = kernel.tuning.trials
    assert best.consts == {name: default} and not kernel.tuning.is_inconclusive
    assert {trial.skipped for trial in others} == {"it changes the values of `y`"}


@pytest.mark.parametrize(
    "tune, error, message",
    [
        ({"D": (1, 2)}, TypeError, "no const called `D`"),
        ("n", TypeError, "no const called `n`"),
        ("C", ValueError, "default of `C`"),
        (True, ValueError, "no const to search"),
        ({"B": (1.5,)}, TypeError, "`B` must be an integer"),
        ({"B": ()}, ValueError, "from 1 to 1024 configurations"),
        ({"B": range(40), "TRIPS": range(40)}, ValueError, "1600 combinations"),
        ([{"B": 2}, "C"], TypeError, "tune takes"),
        (4, TypeError, "tune takes"),
    ],
)
def test_mistakes(tune, error, message):
    with pytest.raises(error, match=message):
        tp.kernel(SLOW, tune=tune)
