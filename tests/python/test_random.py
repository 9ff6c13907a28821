"""Random arrays."""

from functools import partial

import numpy as np
import pytest
import tinplate as tp
from ml_dtypes import bfloat16, finfo
from scipy import stats
from support import FLOATS, INTEGERS, Counting, assert_same, f16, f32, f64, i8, i64, u8, u64
from tinplate._scalar import Scalar


def philox(seed, counter):
    """Philox4x32-10, as its paper gives it."""
    c, k = [counter % 2**32, counter >> 32, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        first, second = divmod(0xD2511F53 * c[0], 2**32), divmod(0xCD9E8D57 * c[2], 2**32)
        c = [second[0] ^ c[1] ^ k[0], second[1], first[0] ^ c[3] ^ k[1], first[1]]
        k = [(k[0] + 0x9E3779B9) % 2**32, (k[1] + 0xBB67AE85) % 2**32]
    return c


def test_the_stream_is_philox_on_every_device(device):
    assert philox(0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    seed = 0xFEDCBA9876543210
    rng = tp.random.default_rng(seed, device=device)
    words = np.array([philox(seed, counter) for counter in range(1024)], u64)
    uniform = (words[:512] >> 8).reshape(2, 256, 4).mT.reshape(-1) / 2**24
    assert_same(rng.random(1500, f32), uniform[:1500].astype(f32))
    wide = [int(a) << 96 | int(b) << 64 | int(c) << 32 | int(d) for a, b, c, d in words[512:]]
    assert rng.integers(-5, 10**18, 200).tolist() == [
        (w * (10**18 + 5) >> 128) - 5 for w in wide[:200]
    ]
    assert rng.integers(1, 7, 200).tolist() == [((w >> 64) * 6 >> 64) + 1 for w in wide[256:456]]


@pytest.mark.parametrize("dtype", [f32, f64])
def test_normals_are_box_and_mullers(device, dtype):
    w = np.array([philox(5, counter) for counter in range(256)], u64).T
    if dtype == f32:
        u, along, half = ((w[::2] >> 1) + 0.5) / 2**31, (w[1::2] >> 8) / 2**24, w[1::2] & 1
        u = u.astype(f32).astype(f64)
    else:
        u, along = (w[::2] << 32 | w[1::2])[:, None] // 2**12 / 2**52
        u, half = 1 - u, w[3:] & 1
    radius, angle = np.sqrt(-2 * np.log(u)), np.pi * (along - 0.5 + half)
    want = np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1).ravel()
    got = tp.to_numpy(tp.random.default_rng(5, device=device).standard_normal(want.size, dtype))
    assert np.abs(got - want).max() < 30 * np.finfo(dtype).eps


def in_a_circle(draw):
    return (draw() ** 2 + draw() ** 2 < 1).sum()


def walk(draw):
    x = draw()
    for _ in range(9):
        x = x + draw()
    return x


# Each with its launches.
USES = {
    "compared": (lambda draw: draw() * 2 < 1, 1),
    "counted": (in_a_circle, 2),
    "transposed": (lambda draw: draw().T * 2, 2),
    "sliced": (lambda draw: draw()[1:] * 2, 2),
    "rows": (lambda draw: draw().max(1), 2),
    "walk": (walk, 4),
}


@pytest.mark.parametrize("name", [*list(USES)[:-1], pytest.param("walk", marks=pytest.mark.heavy)])
@pytest.mark.parametrize("kind", ["random", "standard_normal", "integers"])
def test_a_draw_joins_its_readers_and_keeps_its_values(device, name, kind):
    def draws(finish):
        rng, shape = tp.random.default_rng(3, device=device), (130, 301)
        if kind == "integers":
            return lambda: finish(rng.integers(-2, 3, shape, np.int32))
        return lambda: finish(getattr(rng, kind)(shape, f32))

    program, launches = USES[name]
    with Counting() as used:
        got = program(draws(lambda x: x))
        tp.eval(got)
    assert used.launches <= launches
    assert_same(got, program(draws(tp.to_numpy)))


def test_a_draw_that_has_a_name_is_made_once(device):
    x = tp.random.default_rng(3, device=device).random(9000, f32)
    with Counting() as used:
        assert_same(x * 2, 2 * tp.to_numpy(x * 1))
    with tp.profile() as p:
        tp.eval(x)
    assert used.launches == 2 and not p.launches


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats(device, dtype):
    rng = tp.random.default_rng(1, device=device)
    uniform, normal = (
        tp.to_numpy(draw((200, 1024), dtype)).astype(f64)
        for draw in (rng.random, rng.standard_normal)
    )
    assert uniform.min() >= 0 and uniform.max() < 1
    assert stats.kstest(uniform.ravel(), "uniform").statistic < 0.007
    assert stats.kstest(normal.ravel(), "norm").statistic < 0.005
    assert abs(stats.kurtosis(normal, None)) < 0.05
    runs = normal.reshape(200, 4, 256).swapaxes(0, 1).reshape(4, -1)
    for values in (runs, runs**2):
        assert np.abs(np.corrcoef(values) - np.eye(4)).max() < 0.02
    on_cpu = tp.random.default_rng(1, device="cpu")
    assert_same(on_cpu.random((200, 1024), dtype).astype(f64), uniform)


@pytest.mark.parametrize("dtype", [i8, i64, u64])
def test_integers_fill_a_types_range(device, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    drawn = tp.random.default_rng(2, device=device).integers(least, most, 50_000, dtype, True)
    shares = (tp.to_numpy(drawn).astype(f64) - least) / (most - least + 1.0)
    assert stats.chisquare(np.histogram(shares, 16, (0, 1))[0]).pvalue > 1e-3


def test_permutations(device):
    order = tp.to_numpy(tp.random.default_rng(3, device=device).permutation(5000))
    assert sorted(order) == list(range(5000))
    assert abs(np.corrcoef(order, np.arange(5000))[0, 1]) < 0.05
    assert_same(tp.random.default_rng(3, device="cpu").permutation(5000), order)


def test_what_is_built_on_them():
    rng, chances = tp.random.default_rng(4, device="cpu"), [0.1, 0, 0.6, 0.3]
    counts = tp.bincount(rng.choice(4, 40_000, p=chances))
    assert_same(counts / 40_000, np.array(chances), atol=0.01)
    assert sorted(rng.choice([5, 6, 7, 8], 3, replace=False, p=chances).tolist()) == [5, 7, 8]
    assert_same(rng.normal([1, -9], 0.1, (9999, 2)).mean(0), np.array([1.0, -9]), atol=0.01)
    assert 2 <= rng.uniform(2, 3) < 3
    draws = [(tp.random.seed(5), tp.random.rand(2, 3).tolist()) for _ in range(2)]
    assert draws[0] == draws[1]


def assert_chances(samples, chances):
    """Each of 0, 1, ... is drawn about as often as it should be, and never if it has no chance."""
    counts, chances = np.bincount(np.ravel(samples), minlength=len(chances)), np.asarray(chances)
    assert not counts[chances == 0].any()
    expected = chances[chances > 0] / chances.sum() * counts.sum()
    assert stats.chisquare(counts[chances > 0], expected).pvalue > 1e-4


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_keeps_to_its_bounds(device, dtype):
    rng, facts = tp.random.default_rng(5, device=device), finfo(dtype)
    step, most = float(facts.eps), float(facts.max) / (2 if dtype is f64 else 1)
    for low, high in [(10, 11), (0.1, 0.3), (-0.3, -0.1), (-1, 0), (-most, most), (0, most)]:
        drawn = rng.uniform(low, high, 100_000, dtype)
        values = tp.to_numpy(drawn).astype(f64)
        assert drawn.dtype == dtype and low <= values.min() and values.max() < high
        assert abs(((values - low) / (high - low)).mean() - 0.5) < 0.04
    few = tp.to_numpy(rng.uniform(1, 1 + 4 * step, 9999, dtype)).astype(f64)
    assert_chances(((few - 1) / step).astype(int), [1, 1, 1, 1, 0])
    assert_same(rng.uniform(0.1, 0.1, 3, dtype), np.full(3, 0.1, dtype))


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [bfloat16, f32])
def test_parameters_may_be_arrays_and_the_type_is_obeyed(device, put, dtype):
    rng = tp.random.default_rng(6, device=device)
    low, high = f32([0.1, -3e38, 1000]), f32([0.3, 3e38, 1016])
    for ends in [(f64(low), f64(high)), (put(low), put(high)), (put(low), high.tolist())]:
        drawn = rng.uniform(*ends, (9999, 3), dtype)
        values = tp.to_numpy(drawn).astype(f64)
        assert drawn.dtype == dtype and ((low <= values) & (values < high)).all()
        assert np.abs(((values - low) / (f64(high) - low)).mean(0) - 0.5).max() < 0.15
    assert_same(rng.normal(put([1, 2]), np.zeros(2), dtype=dtype), np.array([1, 2], dtype))
    assert_same(rng.normal(np.float64(3), np.int8(0), 2, dtype), np.array([3, 3], dtype))


def test_normals_of_16_bits_do_not_overflow_on_the_way(device):
    drawn = tp.random.default_rng(7, device=device).normal(-6e4, 2e4, 99_999, f16)
    assert 2e4 < float(drawn.max()) < np.inf


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [np.bool, *INTEGERS])
def test_integers_at_the_ends_of_a_type(device, dtype):
    rng = tp.random.default_rng(8, device=device)
    least, most = (0, 1) if dtype is np.bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert set(rng.integers(most - 1, most + 1, 99, dtype).tolist()) == {most - 1, most}
    assert set(rng.integers(least, least + 1, 99, dtype, True).tolist()) == {least, least + 1}
    drawn = rng.integers([least, most, least], [least + 2, most + 1, most + 1], (999, 3), dtype)
    first, second, third = zip(*drawn.tolist(), strict=True)
    assert (drawn.dtype, set(first), set(second)) == (dtype, {least, least + 1}, {most})
    assert_chances([2 * (n - least) // (most - least + 1) for n in third], [1, 1])
    for low, high in [(least - 1, most), (least, most + 2), ([least, most], [most, most + 2])]:
        with pytest.raises(ValueError, match="out of range"):
            rng.integers(low, high, dtype=dtype)


def test_integers_within_arrays(device, put):
    rng = tp.random.default_rng(9, device=device)
    drawn = rng.integers(put([-2, 0], i8), put([1, 3], u8), (9999, 2))
    assert_chances(tp.to_numpy(drawn) - [-2, 0], [1, 1, 1])
    on_cpu = tp.random.default_rng(9, device="cpu").integers([-2, 0], [1.0, 3.0], (9999, 2))
    assert_same(drawn, tp.to_numpy(on_cpu))
    assert rng.integers(0, size=(2, 0)).shape == (2, 0)


@pytest.mark.heavy
def test_choice_follows_its_chances(device, put):
    rng = tp.random.default_rng(10, device=device)
    long = (np.arange(50_000) % 7 < 5) * (np.arange(50_000) < 45_000)
    for p in (put(f32(long / long.sum())), long / long.sum()):
        assert_chances(tp.to_numpy(rng.choice(long.size, 500_000, p=p)), long)
    assert_chances(tp.to_numpy(rng.choice(3, 9999, p=f16([0.1, 0, 0.9]))), [0.1, 0, 0.9])
    assert rng.choice(2, 3, p=[False, True]).tolist() == [1, 1, 1]


@pytest.mark.heavy
def test_choice_without_replacement(device):
    rng = tp.random.default_rng(11, device=device)
    assert rng.choice(5, 3, False, [0, 1e-300, 0, 1, 1e-60]).tolist() == [3, 4, 1]
    few = tp.to_numpy(rng.choice(1 << 60, (40, 50), replace=False)).ravel()
    assert len(set(few)) == 2000
    assert_chances(few[:1000] >> 58, [1, 1, 1, 1])


def test_orders_have_their_chances():
    rng, p = tp.random.default_rng(12, device="cpu"), np.array([0.1, 0.6, 0, 0.3])
    pairs = np.array([rng.choice(4, 2, False, p).tolist() for _ in range(1500)])
    assert_chances(pairs @ [4, 1], (np.outer(p / (1 - p), p) * (1 - np.eye(4))).ravel())
    orders = np.array([rng.permutation(3).tolist() for _ in range(1500)])
    assert_chances(orders[:, :2] @ [3, 1], (1 - np.eye(3)).ravel())


def test_axes_are_obeyed():
    rng, host = tp.random.default_rng(13, device="cpu"), np.arange(60).reshape(3, 20)
    rng.shuffle(x := tp.asarray(host, device="cpu"), axis=-1)
    for mixed in (x, rng.permutation(host, 1), rng.choice(host, 20, False, axis=1, shuffle=False)):
        order = tp.to_numpy(mixed[0])
        assert sorted(order) == list(range(20)) != list(order)
        assert_same(mixed, host[:, order])
    assert rng.choice(host, (4, 5), axis=1).shape == (3, 4, 5)
    assert rng.choice(host).shape == rng.permutation(x[0].max() + 1).shape == (20,)
    assert rng.choice([], 0).shape == rng.choice(0, 0, False).shape == (0,)


def test_no_size_gives_a_scalar():
    rng = tp.random.default_rng(14, device="cpu")
    draws = [rng.random, rng.standard_normal, rng.uniform, rng.normal, partial(rng.integers, 5)]
    for draw in [*draws, partial(rng.choice, 5), partial(rng.choice, [1, 2], p=[0.5, 0.5])]:
        assert isinstance(draw(), Scalar)
        array = draw(size=())
        array[...] = 7
        assert array.tolist() == 7
    assert isinstance(tp.random.rand(), Scalar) and isinstance(tp.random.randn(), Scalar)


def test_out_and_seeds():
    def draws(seed):
        return tuple(tp.random.default_rng(seed, device="cpu").random(3).tolist())

    out = tp.zeros((2, 3), device="cpu")
    tp.random.default_rng(1, device="cpu").random(out=out[1])
    assert out.tolist() == [[0, 0, 0], list(draws(1))]
    assert draws(1) == draws(np.uint8(1)) == draws(tp.asarray([0, 1]).sum())
    assert draws(1) == draws(tp.random.default_rng(1))
    assert draws([1, 2]) == draws(np.array([1, 2])) == draws(np.random.SeedSequence([1, 2]))
    seeds = [0, 2**64, 2**100, [0, 1], *np.random.SeedSequence(0).spawn(2), np.random.PCG64(3)]
    assert len({*map(draws, seeds), draws(None), draws(None)}) == len(seeds) + 2
    assert 0 <= tp.random.uniform(1, 0) <= 1


@pytest.mark.parametrize(
    "call",
    """
    default_rng(-1); default_rng(1.5); default_rng("a"); default_rng([1, -1])
    r.random(-1); r.random(2.0); r.random(dtype=int); r.random(3, out=put([0.0]))
    r.random(out=put([0])); r.standard_normal(dtype=complex)
    r.uniform(1, 0); r.uniform([0, 2], 1); r.uniform(put([0, 2]), 1); r.uniform(0, np.inf)
    r.uniform(np.nan); r.uniform(-1e308, 1e308); r.uniform([0, 0], 1, 3); r.uniform([0, 0], 1, ())
    r.normal(0, -1); r.normal(0, [1, -1]); r.normal(0, put([-1.0])); r.normal(1j)
    r.normal([[0], [0]], 1, 2)
    r.integers(0); r.integers(3, 3); r.integers(3, 2, endpoint=True); r.integers([0, 3], 3)
    r.integers(2**63 + 1); r.integers(3, dtype=float); r.integers([1, 2], size=3)
    r.choice(0); r.choice(-1); r.choice([]); r.choice(2.5); r.choice(2, 3, False); r.choice(2, -1)
    r.choice(2, p=[1]); r.choice(2, p=[[1, 0]]); r.choice(2, p=[1, 1]); r.choice(2, p=[2, -1])
    r.choice(2, p=[1, np.nan]); r.choice(2, p=[np.inf, 0]); r.choice(3, p=[0.33333] * 3)
    r.choice(5, p=[1] * 5); r.choice(3, 2, False, [1, 0, 0]); r.choice(2**63 + 1)
    r.choice([1], axis=1); r.permutation([1], 1); r.shuffle(put([1]), 1); r.shuffle(put(1))
    """.replace("\n", ";")
    .strip("; ")
    .split(";"),
    ids=str.strip,
)
def test_what_numpy_refuses_is_refused(call):
    def attempt(xp):
        make = xp.random.default_rng
        eval(call.strip(), {"np": np, "default_rng": make, "r": make(0), "put": xp.asarray})

    kinds = (TypeError, OverflowError, IndexError, ValueError)
    with pytest.raises(kinds) as theirs:
        attempt(np)
    with pytest.raises(next(kind for kind in kinds if isinstance(theirs.value, kind))):
        attempt(tp)


def test_bounds_that_a_type_cannot_hold_are_refused():
    with pytest.raises(OverflowError, match="float16"):
        tp.random.uniform(0, 1e5, dtype=f16)
    with pytest.raises(ValueError, match="no float16"):
        tp.random.uniform(4097, 4098, dtype=f16)
