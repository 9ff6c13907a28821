"""Random programs of views, writes, loops and scalars give NumPy's results, however they fuse."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import tinplate as tp
from support import assert_same, i32, i64


def random_step(rng, arrays):
    """One operation on a list of matrices, as a function of the namespace and the list."""
    i, j = rng.integers(len(arrays), size=2)
    rows, cols = arrays[i].shape
    top, left = rng.integers(rows // 3 + 1), rng.integers(cols // 3 + 1)
    axis, number = int(rng.integers(2)), int(rng.integers(-3, 4))
    height, width = min(rows, arrays[j].shape[0]), min(cols, arrays[j].shape[1])

    def pair(xs):
        return xs[i][:height, :width], xs[j][-height:, -width:]

    def assign(xp, xs):
        target, value = pair(xs)
        target[...] = value

    def update(xp, xs):
        target, value = pair(xs)
        target -= value

    def assign_computed(xp, xs):
        target, value = pair(xs)
        target[...] = kept = target * number + value
        return kept

    def replace(xp, xs):
        xs[i][...] = xp.roll(xs[i], number, axis) - xs[i][::-1]

    def scale(xp, xs):
        kept = xs[i] * number
        xs[i] -= kept
        return kept

    def loop(xp, xs):
        x, y = pair(xs)
        for _ in range(40 * abs(number)):
            x, y = y + 1, x ^ y
        return x - y

    def relax(xp, xs):
        x = xs[i]
        for _ in range(abs(number)):
            x = xp.roll(x, 1, axis) + xp.roll(x, -2, 1 - axis) - x
        return x + 0

    def move_elements(xp, xs):
        total = xs[j][0, 0]
        for row in range(min(rows, 5)):
            total += xs[i][row, left]
            xs[i][row, 0] = total - xs[i][row - 1, 0]
        xs[i][xs[i][:, 0].argmax()][0] = total

    def look(xp, xs):
        int(xs[i][top, left] + xs[j].sum())

    def product(xp, xs):
        x, y = pair(xs)
        return x[:600] @ y[:600].T

    def assign_product(xp, xs):
        x, y = pair(xs)
        side = min(height, width, 600)
        x[:, :side] = kept = x @ y[:side].T * number + x[:, :side]
        return kept

    def draw(xp, xs):
        device = "cpu" if xp is np else xs[i].device
        drawn = tp.random.default_rng(top, device=device).integers(-9, 9, xs[i].shape)
        return tp.to_numpy(drawn) if xp is np else drawn

    def few_rows(xp, xs):
        x, y = (z.reshape(-1)[:50_000] for z in pair(xs))
        v = xp.stack([x + number, y, x * y])
        return v + xp.stack([v[1], v[2] - v[0], v[0]])

    def nested_sums(xp, xs):
        x = xs[i][:300, :3]
        gaps = x[:, None] - x[::-1]
        return (gaps * (gaps * gaps).sum(-1, keepdims=True)).sum(1)

    def react(xp, xs):
        x, y = pair(xs)
        for _ in range(abs(number)):
            both = x ^ y
            x, y = (xp.roll(z, 1, axis) + xp.roll(z, -1, 1 - axis) - both for z in (x, y))
        return x - y

    steps = [
        few_rows,
        nested_sums,
        react,
        product,
        lambda xp, xs: xp.maximum(product(xp, xs) + xs[j][: min(height, 600), :1], number),
        lambda xp, xs: (xs[i] @ xs[i][0])[:, None] + xs[i][:, 0] @ xs[i],
        assign_product,
        draw,
        lambda xp, xs: xs[i] * draw(xp, xs),
        lambda xp, xs: xs[i] * number + 1,
        lambda xp, xs: xp.subtract(*pair(xs)),
        lambda xp, xs: xp.where(xp.less(*pair(xs)), *pair(xs)),
        lambda xp, xs: xs[i].T,
        lambda xp, xs: xs[i][top:, left:],
        lambda xp, xs: xs[i][::-1, ::2],
        lambda xp, xs: xs[i].copy().reshape(cols, rows),
        lambda xp, xs: xs[i] - xp.max(xs[i], axis=axis, keepdims=True),
        lambda xp, xs: xp.sum(xs[i], axis=axis, keepdims=True) + xs[i][:1, :1],
        lambda xp, xs: xp.argmin(xs[i], axis=axis, keepdims=True) + xs[i],
        lambda xp, xs: xs[i] ^ xp.sum(xs[j]),
        lambda xp, xs: xs[i][xs[j][0] % rows],
        lambda xp, xs: xp.take_along_axis(xs[i], xp.argsort(xs[i], axis=axis, stable=True), axis),
        lambda xp, xs: xp.cumsum(xs[i], axis=axis),
        lambda xp, xs: xp.concat([xs[i][top:], xs[i][:top]]),
        lambda xp, xs: xs[i].__setitem__(xs[i] > number, -number),
        lambda xp, xs: xs[i].__setitem__(xs[j][0] % rows, xs[i][0].copy()),
        lambda xp, xs: xp.concat(pair(xs), axis=axis)[::-1, ::2],
        lambda xp, xs: xp.concat([xs[i][:, k % cols, None] + k for k in range(7)], axis=1),
        lambda xp, xs: xp.concat([xs[i][xs[j][0] % rows], xs[i].max(0, keepdims=True), xs[i] * 2]),
        lambda xp, xs: xp.stack(pair(xs), axis=2 * axis).sum(2 * axis),
        lambda xp, xs: xp.stack(pair(xs), axis=axis).reshape(height, -1).copy(),
        lambda xp, xs: xp.roll(xs[i], (number, top), (0, 1)),
        lambda xp, xs: xp.pad(xs[i], ((top, 1), (0, left)), constant_values=number),
        lambda xp, xs: xs[i] + xp.roll(xp.arange(cols, device=xs[i].device), number),
        assign,
        update,
        assign_computed,
        replace,
        scale,
        loop,
        relax,
        move_elements,
        look,
    ]
    return steps[rng.integers(len(steps))]


@pytest.mark.parametrize(
    "side,seed",
    [(9, seed) for seed in range(30)]
    + [pytest.param(9, seed, marks=pytest.mark.heavy) for seed in range(30, 60)]
    + [pytest.param(side, side, marks=pytest.mark.heavy) for side in (400, 700)],
)
def test_random_programs_of_views_writes_and_pending_reads(put, side, seed, either_way):
    rng = np.random.default_rng(seed)
    hosts = [rng.integers(-9, 10, rng.integers(side // 2, side, 2), i64) for _ in range(2)]
    arrays = [put(h) for h in hosts]
    for _ in range(14):
        if len(hosts) > 2 and rng.random() < 0.3:
            dropped = rng.integers(len(hosts))
            del hosts[dropped], arrays[dropped]
        step = random_step(rng, hosts)
        for xp, values in ((np, hosts), (tp, arrays)):
            if (result := step(xp, values)) is not None:
                values.append(result)
    for got, want in zip(arrays[::-1], hosts[::-1], strict=True):
        assert_same(got, want)


# Each is a statement of a loop, in which k counts the trips and s is a scalar that is kept.
STATEMENTS = """
a[k % 9, j] += b[j, k % 7]
a[i, k % 11] = s - a[i, (k + 1) % 11]
s = a[k % 9, j] ^ s
s = (s + b[k % 11, : 1 + k % 7].sum()) % 99
b[k % 11] = b[k % 11, ::-1] - s
a[1:, j] -= a[:-1, j]
a[i:, : 1 + k % 5] += b[j, 2 : 3 + k % 5]
b[:, j] = xp.where(b[:, j] > s, b[:, i], k)
a[k % 9] = xp.roll(a[k % 9], k) + 1
a[:3, :3] = a[:3, :3] @ b[:3, :3] % 5
b[i, :4] = a[j][picks[k % 3 : k % 3 + 4]]
a[picks[k % 5], j] += 1
a[:, k % 11] -= a.max(1)
log.append(a[k % 9, :3] * 2)
log.append(b[j, k % 7])
log.append((b[i] > s).astype(np.uint8) + 1)
s = s + 1 if a[i, k % 11] > b[j, k % 7] else s - 1
a[int(b[i, j]) % 9, j] = k
b[b > 50 + k] = s % 50
a, b = a + 1, b.copy()
wide[k] = s; wide += 1
""".strip().splitlines()


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(8, 60))]
)
def test_random_loops_of_small_statements(put, seed):
    rng = np.random.default_rng(seed)
    hosts = {
        "a": rng.integers(-9, 10, (9, 11), i32),
        "b": rng.integers(-9, 10, (11, 7), i32),
        "picks": rng.integers(0, 9, 8),
        "wide": np.zeros(5000, i32),
    }
    lines = ["s, log = a[0, 0], []"]
    for _ in range(2):
        lines += [f"i, j = {rng.integers(7)}, {rng.integers(7)}", "for k in range(90):"]
        lines += [f"    {line}" for line in rng.choice(STATEMENTS, rng.integers(1, 5))]
    ours, theirs = {name: put(host) for name, host in hosts.items()}, dict(hosts)
    for xp, names in ((tp, ours), (np, theirs)):
        with np.errstate(over="ignore"):
            exec("\n".join(lines), {"xp": xp, "np": np}, names)
    for name in ("s", "a", "b", "wide"):
        assert_same(ours[name], theirs[name], note="\n".join(lines))
    for got, want in zip(ours["log"], theirs["log"], strict=True):
        assert_same(got, want, note="\n".join(lines))


def reads_or_seeds(step):
    """Whether a step does what cannot be replayed."""
    names = {step.__name__, *step.__code__.co_freevars}
    return bool(names & {"look", "draw", "move_elements"})


@pytest.mark.heavy
@pytest.mark.parametrize("side,seed", [*((9, seed) for seed in range(40)), (150, 150)])
def test_random_programs_under_jit(put, side, seed):
    rng = np.random.default_rng(seed)
    shapes = [rng.integers(side // 2, side, 2) for _ in range(2)]
    trial, steps = [np.zeros(shape, i64) for shape in shapes], []
    while len(steps) < 10:
        step = random_step(rng, trial)
        if seed % 4 == 3 or not reads_or_seeds(step):
            steps.append(step)
            if (result := step(np, trial)) is not None:
                trial.append(result)

    def program(xp, *given):
        values = list(given)
        for step in steps:
            if (result := step(xp, values)) is not None:
                values.append(result)
        return values[::2]

    jitted, calls = tp.jit(program), []
    for _ in range(3):
        hosts = [rng.integers(-9, 10, shape, i64) for shape in shapes]
        arrays = [put(host) for host in hosts]
        calls += zip(jitted(tp, *arrays) + arrays, program(np, *hosts) + hosts, strict=True)
    for got, want in calls:
        assert_same(got, want, note=jitted.explain())
    assert jitted.replays == 2 or any(map(reads_or_seeds, steps)), jitted.explain()


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.heavy] * (seed != 5)) for seed in range(40)]
)
def test_random_loops_under_jit(put, seed):
    rng = np.random.default_rng(seed)
    statements = [line for line in STATEMENTS if " if " not in line and "int(" not in line]
    statements.remove("a[picks[k % 5], j] += 1")  # whose index is a scalar, which the host reads
    lines = ["def loops(xp, a, b, picks, wide):", " s, log = a[0, 0], []"]
    for _ in range(2):
        lines += [f" i, j = {rng.integers(7)}, {rng.integers(7)}", " for k in range(60):"]
        lines += [f"  {line}" for line in rng.choice(statements, rng.integers(1, 5))]
    text, names = "\n".join([*lines, " return [s, a, b, *log]"]), {"np": np}
    exec(text, names)
    jitted = tp.jit(names["loops"])
    for _ in range(3):
        hosts = [rng.integers(-9, 10, shape, i32) for shape in ((9, 11), (11, 7))]
        hosts += [rng.integers(0, 9, 8), np.zeros(5000, i32)]
        arrays = [put(host) for host in hosts]
        with np.errstate(over="ignore"):
            expected = names["loops"](np, *hosts) + hosts
        for got, want in zip(jitted(tp, *arrays) + arrays, expected, strict=True):
            assert_same(got, want, note=text)
    assert jitted.replays == 2, jitted.explain()


def random_function(rng, hosts):
    """Steps that suit these matrices, as a function from them to one number for each array."""
    steps, trial = [], [host.copy() for host in hosts]
    while len(steps) < 10:
        step = random_step(rng, trial)
        with suppress(TypeError, IndexError):  # bits and indices, where the matrices are floats
            step(np, [x.copy() for x in trial])
            steps.append(step)
            if (result := step(np, trial)) is not None:
                trial.append(result)

    def function(xp, arrays):
        arrays = [x.copy() for x in arrays]
        for step in steps:
            if (result := step(xp, arrays)) is not None:
                arrays.append(result)
        return xp.stack([(x[::2] * x[:1]).sum() + x.sum() for x in arrays])

    return function


SEEDS = range(16)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_under_vmap(put, seed, either_way):
    rng = np.random.default_rng(seed)
    hosts = [rng.integers(-9, 10, (3, *rng.integers(4, 9, 2)), i64) for _ in range(2)]
    function = random_function(rng, [host[0] for host in hosts])
    want = np.stack([function(np, example) for example in zip(*hosts, strict=True)])
    assert_same(tp.vmap(partial(function, tp))([put(host) for host in hosts]), want)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_under_grad(put, seed, either_way):
    rng = np.random.default_rng(seed)
    hosts = [rng.uniform(-1, 1, rng.integers(4, 9, 2)) for _ in range(2)]
    along = [rng.normal(size=host.shape) for host in hosts]
    function = random_function(rng, hosts)
    ends = [
        function(np, [x + s * v for x, v in zip(hosts, along, strict=True)]) for s in (1e-7, -1e-7)
    ]
    weights = 1 / (1 + abs(ends[0]))
    slopes = tp.grad(lambda xs: function(tp, xs) @ put(weights))([put(host) for host in hosts])
    terms = np.concatenate(
        [(tp.to_numpy(g) * v).ravel() for g, v in zip(slopes, along, strict=True)]
    )
    room = (1e-5 if slopes[0].dtype == np.float64 else 1e-3) * abs(terms).sum()
    assert terms.sum() == pytest.approx((ends[0] - ends[1]) @ weights / 2e-7, abs=room)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", SEEDS[:8])
def test_random_programs_under_all_three(put, seed):
    rng = np.random.default_rng(seed)
    shapes = [(2, *rng.integers(4, 9, 2)) for _ in range(2)]
    function = random_function(rng, [rng.uniform(-1, 1, shape[1:]) for shape in shapes])
    slopes = tp.grad(lambda xs: function(tp, xs).sum())
    together = tp.jit(tp.vmap(slopes))
    for _ in range(3):
        batches = [put(rng.uniform(-1, 1, shape)) for shape in shapes]
        each = [slopes([x[i] for x in batches]) for i in range(2)]
        for got, want in zip(
            together(batches), map(np.stack, zip(*each, strict=True)), strict=True
        ):
            assert_same(got, np.asarray(want), 1e-3, 1e-4 * float(abs(want).max()))
