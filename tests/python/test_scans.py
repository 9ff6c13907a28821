"""Running sums and products."""

import numpy as np
import pytest
import tinplate as tp
from support import DTYPES, assert_same, c64, f32, f64, i32, sample

SHAPES = [(1,), (0, 3), (5, 7), (300_001,), (3, 9000), (9000, 3), (40, 50, 60), (600, 4100)]


@pytest.mark.parametrize(
    "dtype,shape,axis",
    [(i32, shape, axis) for shape in SHAPES for axis in range(len(shape))]
    + [(dtype, (3, 50), 1) for dtype in (*DTYPES, c64)],
)
def test_sums(put, rng, dtype, shape, axis):
    host = sample(rng, shape, dtype)
    assert_same(tp.cumsum(put(host)[::-1], axis), np.cumsum(host[::-1], axis))


@pytest.mark.parametrize("dtype", [i32, f32, pytest.param(c64, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("n", [6, pytest.param(10_000, marks=pytest.mark.heavy)])
def test_products(put, rng, dtype, n):
    host = rng.choice([1, -1, 1j if dtype is c64 else 1], (2, n)).astype(dtype)
    host[:, :5] *= 2
    options = {"axis": 1, "include_initial": True}
    assert_same(tp.cumulative_prod(put(host), **options), np.cumulative_prod(host, **options))


def test_long_sums_do_not_drift(put, rng):
    host = rng.random(3_000_000, f32)
    assert_same(tp.cumsum(put(host)), np.cumsum(host, dtype=f64).astype(f32), rtol=3e-6)


def test_special_values_reach_only_what_follows(put):
    host = np.full(9000, -0.0, f32)
    host[5000:] = 1, np.inf, *[1] * 3997, np.nan
    got = tp.cumsum(put(host))
    assert_same(got, np.cumsum(host))
    assert tp.signbit(got[:100]).all()


@pytest.mark.parametrize("shape", [(300_000,), (20_000, 3), (3, 20_000)])
@pytest.mark.parametrize("signs", [[1], [-1], [1, -1]], ids=["rising", "falling", "both"])
def test_a_running_sum_moves_only_as_its_terms_do(put, rng, shape, signs):
    x = (rng.random(shape) ** 40 * rng.choice(signs, shape) * (rng.random(shape) < 0.3)).astype(f32)
    axis = int(np.argmax(shape))
    np.moveaxis(x, axis, 0)[5000:15000] = 0
    sums = tp.cumsum(put(x), axis)
    steps = np.diff(tp.to_numpy(sums), axis=axis, prepend=f32(0))
    assert np.all((steps == 0) | (np.sign(steps) == np.sign(x)))
    assert_same(sums, np.cumsum(x.astype(np.float64), axis).astype(f32), 1e-5, 1e-4)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, np.float64, np.complex64])
@pytest.mark.parametrize("case", ["from zero", "pairs", "valley"])
def test_products_overflow_only_where_the_true_ones_do(put, dtype, case):
    large = float(np.finfo(dtype).max) ** 0.8
    factors = {
        "from zero": np.arange(9000),
        "pairs": [large, 1 / large, -100, 0.01] * 2250,
        "valley": [1 / large, large, large, 1 / large] * 2250,
    }[case]
    x = np.asarray(factors, dtype)
    want = np.cumprod(x.astype(np.result_type(dtype, np.float64))).astype(dtype)
    assert_same(tp.cumprod(put(x)), want, 1e-3)
    for n in 4, 64, 200, 9000:
        assert_same(tp.prod(put(x[:n])), want[n - 1], 1e-3)
    assert_same(tp.prod(put(np.stack([x, x], 1)), 0), want[[-1, -1]], 1e-3)


def test_products_that_do_overflow(put):
    rows = [[1e30, 1e30, 2], [-1e30, 1e30, 2], [1e-30, 1e-30, 2], [np.inf, 0, 2], [np.inf, 2, -1]]
    assert_same(tp.prod(put(rows, f32), 1), f32([np.inf, -np.inf, 0, np.nan, -np.inf]))


def test_a_product_of_subnormal_factors():
    x = f32([2.0**-140, 2.0**127, 2.0**13] * 100 + [2.0**-149])
    assert tp.prod(tp.asarray(x, device="cpu")).item() == 2.0**-149
