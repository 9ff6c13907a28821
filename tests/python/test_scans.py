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


@pytest.mark.parametrize("dtype", [i32, f32, c64])
@pytest.mark.parametrize("n", [6, 10_000])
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
