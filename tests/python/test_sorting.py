"""Sorts, searches and sets."""

import numpy as np
import pytest
import tinplate as tp
from limits import limits
from numpy.testing import assert_array_equal
from support import DTYPES, assert_same, c64, f32, f64, i8, i32, i64, sample, u8, u64


def varied(rng, shape, dtype):
    """Values over the type's whole range, with ties, and with the special floats."""
    if np.dtype(dtype).kind in "bc":
        return sample(rng, shape, dtype)
    if np.dtype(dtype).kind in "iu":
        pool = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 999, dtype, endpoint=True)
    else:
        specials = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0] * 9
        pool = np.array([*rng.standard_normal(999) * 100, *specials]).astype(dtype)
    return rng.choice(pool, shape)


def stable_order(host, axis, descending):
    host = host.astype(f32) if host.dtype.name == "bfloat16" else host
    if not descending:
        return np.argsort(host, axis, stable=True)
    return host.shape[axis] - 1 - np.flip(np.argsort(np.flip(host, axis), axis, stable=True), axis)


SHAPES = [
    ((7,), 0),
    ((3, 0), 1),
    ((33, 20), 0),
    ((3, 300, 2), 1),
    ((2, 4097), 1),
    ((70_001,), 0),
    ((2, 32_769), 1),
]


@pytest.mark.parametrize(
    "dtype,shape,axis",
    [(dtype, *case) for dtype in (f32, i64) for case in SHAPES]
    + [(dtype, (5000,), -1) for dtype in (*DTYPES, c64)],
)
@pytest.mark.parametrize("descending", [False, True])
def test_sorts(put, rng, dtype, shape, axis, descending):
    host = varied(rng, shape, dtype)
    x, order = put(host), stable_order(host, axis, descending)
    assert_same(tp.argsort(x, axis, descending=descending), order)
    assert_same(tp.sort(x, axis, descending=descending), np.take_along_axis(host, order, axis))
    assert_same(x, host)


@pytest.mark.parametrize("dtype", [i32, f64])
def test_the_cpu_sorts_every_short_length_and_lopsided_rows(rng, dtype):
    ramp = np.arange(150_000)
    rows = [varied(rng, n, dtype) for n in range(2, 300)]
    rows += [ramp * 0, ramp, -ramp, abs(ramp - 75_000), ramp % 3, 2 ** (ramp % 31), ramp > 9]
    rows.append(np.append(1 + rng.integers(0, 600, 3000) * 2.0**-52, -1e9))  # they nearly tie
    for host in [row.astype(dtype) for row in rows]:
        x = tp.asarray(host, device="cpu")
        assert_array_equal(tp.to_numpy(tp.sort(x)), np.sort(host))
        assert_same(tp.argsort(x), np.argsort(host, stable=True))


@pytest.mark.parametrize(
    "dtype,least,span",
    [
        (i64, -(2**63), 255),
        (i64, -100, 256),
        (i64, 2**63 - 2**32, 2**32 - 1),
        (i64, -(2**31), 2**32),
        (u64, 2**63 - 9, 2**16 - 1),
        (i32, 2**31 - 2**16, 2**16 - 1),
        (i32, -(2**31), 2**32 - 1),
    ],
)
def test_integers_that_lie_close_together(device, put, rng, dtype, least, span):
    """They are sorted as narrower ones, so each span is at the edge of a type."""
    n = 2**13 + 1 if device == "cpu" or limits(device).slow else 2**19 + 1
    host = rng.integers(least, least + span, (2, n), dtype, endpoint=True)
    host[0, 5], host[1, 7] = least + span, least
    assert_same(tp.sort(put(host)), np.sort(host))
    assert_same(tp.argsort(put(host), descending=True), stable_order(host, 1, True))


@pytest.mark.parametrize(
    "dtype,shape",
    [(f32, (2, 600_001)), (i64, (2, 2**18 + 4096)), (f64, (2**18 + 9,)), (u64, (2**18,))]
    + [(dtype, (3, 2**14 + 1)) for dtype in (u8, np.float16, i32, np.uint32, c64)],
)
@pytest.mark.parametrize("descending", [False, True])
def test_rows_long_enough_for_cudas_radix_sort(cuda, rng, dtype, shape, descending):
    host = varied(rng, shape, dtype)
    x, order = tp.asarray(host.T.copy(), device=cuda).T, stable_order(host, -1, descending)
    assert_same(tp.argsort(x, descending=descending), order)
    assert_same(tp.sort(x, descending=descending), np.take_along_axis(host, order, -1))
    assert_same(x, host)


@pytest.mark.parametrize("dtype", [u8, i32, f32, f64])
@pytest.mark.parametrize("n", [0, 9, 20_000])
def test_searches_and_sets(put, rng, dtype, n):
    host, other = varied(rng, n, dtype), varied(rng, (3, 500), dtype)
    other[0, : min(n, 99)] = host[:99]
    for side in ("left", "right"):
        got = tp.searchsorted(put(np.sort(host)), put(other), side)
        assert_same(got, np.searchsorted(np.sort(host), other, side))
    assert_same(tp.isin(put(other), put(host)), np.isin(other, host))
    for equal_nan in (False, True):
        found = (
            xp.unique(a, True, True, True, equal_nan=equal_nan)
            for xp, a in ((tp, put(host)), (np, host))
        )
        for got, want in zip(*found, strict=True):
            assert_same(got, want)


@pytest.mark.parametrize(
    "dtype,n,bins",
    [(i64, 0, 1), (np.bool, 999, 2), (u8, 200_001, 256), (u64, 70_001, 3), (i32, 70_001, 90_000)],
)
def test_bincount(put, rng, dtype, n, bins):
    host, weights = rng.integers(0, bins, n), sample(rng, n, f32)
    x = put(host, dtype)
    assert_same(tp.bincount(x), np.bincount(host))
    got = tp.bincount(x[::-1], put(weights), minlength=7)
    assert_same(got, np.bincount(host[::-1], weights, minlength=7))


@pytest.mark.parametrize("dtype,bins", [(u8, 256), (i32, 1), (i64, 1000), (u64, 8192), (i32, 8193)])
def test_values_enough_for_cuda_to_count_in_shared_memory(cuda, rng, dtype, bins):
    host = rng.integers(0, bins, 2**22 + 77).astype(dtype)
    x = tp.asarray(host, device=cuda)
    assert_same(tp.bincount(x[::-1]), np.bincount(host.astype(i64)))
    edges = np.linspace(0.25 * bins, 0.75 * bins, bins + 1)
    assert_same(tp.histogram(x, edges)[0], np.histogram(host, edges)[0])


@pytest.mark.parametrize("dtype,wrong", [(i8, -1), (i64, -(2**63)), (u64, 2**63), (i64, 2**63 - 1)])
def test_bincount_refuses_what_is_no_bin(put, dtype, wrong):
    with pytest.raises(ValueError, match="out of range"):
        tp.bincount(put([3, wrong, 1], dtype))


def knots_of(kind, n, dtype):
    """Ascending values on which a guess by arithmetic is right, is nearly right, or is wrong."""
    even = np.linspace(-50, 50, n)
    if kind == "uneven":
        return (even**3 / 2500).astype(dtype)
    if kind == "bent":  # at a third of its length it looks even
        return np.where(even > 0, even**2 / 50, even).astype(dtype)
    return (even if kind == "even" else even // 7 * 7).astype(dtype)


def points_about(rng, knots, n):
    """On the knots, a step to each side of them, and anywhere."""
    near = [np.nextafter(knots, knots.dtype.type(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([knots, *near, rng.uniform(-60, 60, n).astype(knots.dtype)])


@pytest.mark.parametrize("kind", ["even", "uneven", "bent", "tied"])
@pytest.mark.parametrize("size", [1, 2, 777])
@pytest.mark.parametrize("ordered", [False, True])
def test_tables(put, rng, kind, size, ordered):
    knots, heights = knots_of(kind, size, f32), rng.standard_normal(size, f32)
    host = np.append(points_about(rng, knots, 5000), f32([np.nan, np.inf, -np.inf]))
    host = np.sort(host) if ordered else host
    x, weights = put(host), sample(rng, host.size, i32)
    for side in ("left", "right"):
        assert_same(tp.searchsorted(put(knots), x, side), np.searchsorted(knots, host, side))
    assert_same(tp.isin(x, put(knots)), np.isin(host, knots))
    assert_same(tp.interp(x, put(knots), put(heights)), np.interp(host, knots, heights), 0, 2e-6)
    assert_same(tp.histogram(x, knots)[0], np.histogram(host, knots)[0])
    for w in (weights, weights.astype(f32)):
        got = tp.histogram(x, knots, weights=put(w))[0]
        assert_same(got, np.histogram(host, knots, weights=w)[0])


def test_interp_of_complex_heights_with_ends_of_its_own(put, rng):
    knots, heights = knots_of("uneven", 9, f32), sample(rng, 9, c64)
    host = points_about(rng, knots, 3).reshape(5, 6).T
    got = tp.interp(put(host), put(knots), put(heights), 2j, -7)
    assert_same(got, np.interp(host, knots, heights, 2j, -7), 0, 1e-5)


@pytest.mark.parametrize("dtype", [f32, i32])
def test_equal_bins_divide_values_as_numpys_do(put, rng, dtype):
    host = (rng.standard_normal(70_001) * 3).astype(dtype)
    for got, want in zip(tp.histogram(put(host), 999), np.histogram(host, 999), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    "dtype,least,span",
    [(i8, -128, 255), (i64, -(2**63), 300), (u64, 2**64 - 301, 300), (i64, -5, 2**40)],
)
def test_isin_of_integers(put, rng, dtype, least, span):
    among = rng.integers(least, least + span, 99, dtype, endpoint=True)
    host = np.concatenate([varied(rng, 2000, dtype), among, among + 1, among - 1])
    assert_same(tp.isin(put(host), put(among)), np.isin(host, among))


@pytest.mark.parametrize("n,most", [(5, 0), (5, 3000), (70_001, 3)])
def test_repeat_by_counts(put, rng, n, most):
    host, counts = sample(rng, (2, n), f32), rng.integers(0, most + 1, n)
    assert_same(tp.repeat(put(host), put(counts), 1), np.repeat(host, counts, 1))
    for wrong in ([1, -1], [2**62, 2**62]):
        with pytest.raises(ValueError, match="negative, or their sum is too big"):
            tp.repeat(put(host), put(wrong), 0)


def assert_partitioned(got, host, kth):
    assert_array_equal(np.sort(got), np.sort(host))
    for k in np.ravel(kth) % host.shape[-1]:
        assert_array_equal(np.sort(got[..., :k]), np.sort(host)[..., :k])
        assert_array_equal(got[..., k], np.sort(host)[..., k])


def check_partitions(put, host, kth):
    x = put(host)
    assert_partitioned(tp.to_numpy(tp.partition(x, kth)), host, kth)
    order = tp.to_numpy(tp.argpartition(x, kth))
    assert (np.sort(order) == np.arange(host.shape[-1])).all()
    assert_partitioned(np.take_along_axis(host, order, -1), host, kth)
    assert_same(x, host)


@pytest.mark.parametrize("kth", [0, 700, -1, (5, -9, 5, 6), range(0, 4000, 100)])
def test_partitions(put, rng, kth):
    check_partitions(put, varied(rng, (2, 4097), f32), kth)


@pytest.mark.parametrize("dtype", [np.bool, i8, u64, f64])
@pytest.mark.parametrize("shape", [(99, 65), (3, 2**18 + 5)])
def test_partitions_of_ties_and_patterns_on_the_cpu(rng, dtype, shape):
    host = varied(rng, shape, dtype)
    host[1], host[2] = np.sort(host[1])[::-1], 0
    host[2, :: shape[1] // 2048 | 1] = 1  # so that a sample misleads
    for kth in (0, shape[1] // 3, (1, 40, -1)):
        check_partitions(lambda a: tp.asarray(a, device="cpu"), host, kth)


@pytest.mark.heavy
@pytest.mark.parametrize("kth", [3, 10**6])
def test_a_partition_of_one_long_row(put, rng, kth):
    check_partitions(put, rng.standard_normal(2**21 + 5, f32), kth)


def test_quantiles_of_long_rows(put, rng):
    host = rng.standard_normal((2, 4097), f32)[:, 1:]
    host[1, 77] = np.nan
    assert_same(tp.median(put(host), 1), np.median(host, 1))
    assert_same(tp.quantile(put(host[0]), [0.9, 0.1]), np.quantile(host[0], [0.9, 0.1]), 1e-6)
