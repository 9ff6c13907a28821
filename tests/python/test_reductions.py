"""Reductions and matrix products."""

import numpy as np
import pytest
import tinplate as tp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from limits import default_float
from numpy import inf, nan
from support import (
    DTYPES,
    EPSILON,
    FLOATS,
    assert_product,
    assert_same,
    f16,
    f32,
    f64,
    i32,
    sample,
    softmax,
)

pytestmark = pytest.mark.usefixtures("either_way")

NAMES = ["sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "mean"]


@pytest.mark.heavy
@given(
    st.data(),
    hnp.array_shapes(min_dims=0, max_dims=4, max_side=5),
    st.sampled_from(NAMES),
    st.booleans(),
)
def test_small_reductions(device, put, rng, data, shape, name, keepdims):
    host = sample(rng, shape, i32)
    one = st.integers(-len(shape), len(shape) - 1) if shape else st.none()
    axis = data.draw(st.none() | (one if "arg" in name else hnp.valid_tuple_axes(len(shape))))
    want = getattr(np, name)(host, axis=axis, keepdims=keepdims)
    assert_same(
        getattr(tp, name)(put(host), axis=axis, keepdims=keepdims),
        want,
        rtol=2 * EPSILON[default_float(device)],
    )


@pytest.mark.parametrize(
    "shape,axis",
    [
        ((1_000_003,), None),
        ((3, 200_001), 1),
        ((200_001, 3), 0),
        ((200_001, 3), 1),
        ((700, 1100), 0),
        ((700, 1100), 1),
        ((2100, 2050), 0),
        ((2, 3500, 610), 1),
        ((60, 70_501), 0),
        ((30, 500, 40), 1),
        ((30, 500, 40), (0, 2)),
    ],
)
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x[::-1, ...][..., 1:]], ids=["whole", "strided"]
)
def test_large_reductions(put, rng, shape, axis, view):
    host = rng.integers(-1000, 1000, shape).astype(f32)
    x, host = view(put(host)), view(host)
    assert_same(tp.sum(x, axis=axis), host.sum(axis=axis, dtype=f64).astype(f32), atol=1)
    if not isinstance(axis, tuple):
        assert_same(tp.argmax(x, axis=axis), host.argmax(axis=axis))


@pytest.mark.parametrize("shape", [(1001, 2), (256, 32), (3, 700, 10)])
def test_many_short_rows(put, rng, shape):
    host = sample(rng, shape, f32)
    x = put(host)
    assert_same(tp.argmin(x[..., ::-1], axis=-1), host[..., ::-1].argmin(axis=-1))
    assert_same(tp.sum(x * x[0], axis=-1), (host * host[0]).sum(axis=-1))
    assert_same(softmax(tp, x), softmax(np, host), rtol=2e-6)


def test_a_search_counts_in_row_major_order_whatever_the_strides(put, rng):
    host = rng.integers(0, 50, (300, 700)).astype(i32)
    assert_same(tp.argmin(put(host).T), host.T.argmin())
    assert_same(tp.argmax(put(host)[:, :5].T), host[:, :5].T.argmax())


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_type(put, rng, dtype):
    host = sample(rng, (5, 20), dtype)
    assert_same(tp.max(put(host), axis=1), host.max(axis=1))
    assert_same(tp.argmin(put(host), axis=0), host.argmin(axis=0))
    assert_same(tp.sum(put(host)), host.sum())


@pytest.mark.parametrize("n", [5, 3000, 300_000])
def test_nan_and_infinity(put, n):
    host = np.full(n, -inf, f32)
    assert (int(tp.argmax(put(host))), float(tp.max(put(host)))) == (0, -inf)
    host[[n // 2, n - 1]] = nan
    assert int(tp.argmax(put(host))) == int(tp.argmin(put(host))) == n // 2
    assert np.isnan(float(tp.max(put(host)))) and np.isnan(float(tp.min(put(host))))


def test_sums_do_not_drift_and_repeat(put, rng):
    n = 2**24 + 2**22
    assert_same(tp.broadcast_to(put([1, 1], f32), (n, 2)).sum(axis=0), np.full(2, n, f32))
    assert_same(put(np.full(60_000, 0.1), f16).sum(), f16(60_000 * float(f16(0.1))))
    host = rng.random(5_000_000, f32)
    first = tp.sum(put(host))
    assert_same(first, f32(host.sum(dtype=f64)), rtol=3e-7)
    assert_same(tp.sum(put(host)), tp.to_numpy(first))


@pytest.mark.parametrize("shape", [(1,), (5,), (4096,), (8192, 2), (2, 8192), (3, 1)])
def test_a_sum_of_negative_zeros_is_positive(put, shape):
    x = put(np.full(shape, -0.0, f32))
    for total in (x.sum(), x.sum(-1), x.mean(0), x @ -x.reshape(-1)[: shape[-1]]):
        assert not np.signbit(tp.to_numpy(total)).any()


def test_a_median_of_large_integers_is_rounded_once(put):
    x = put(np.array([[-(2**31), 2**31 - 1], [-(2**30) - 1, 2**30 + 7]], np.int32))
    assert tp.median(x, 1).tolist() == tp.trapezoid(x).tolist() == [-0.5, 3]


def test_empty_axes(put):
    x = put(np.zeros((0, 4)), f32)
    assert_same(x.sum(axis=0), np.zeros(4, f32))
    assert_same(x.prod(), f32(1))
    assert_same(x.argmax(axis=1), np.zeros(0, np.int64))
    assert (bool(x.any()), bool(x.all())) == (False, True)
    with pytest.raises(ValueError, match="empty axis"):
        x.max(axis=0)


@pytest.mark.parametrize(
    "left,right",
    [
        ((7,), (7,)),
        ((5, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 0), (0, 20)),
        ((0, 3), (3, 2)),
        ((2, 70_000), (70_000, 3)),
        ((65_537, 2, 2), (2, 2)),
        ((20, 1), (1, 30)),
        ((4, 1, 20, 9), (3, 9, 17)),
        ((130, 70), (70, 515)),
    ],
)
@pytest.mark.parametrize("dtype", [i32, f32])
def test_product_shapes(put, rng, left, right, dtype):
    a, b = sample(rng, left, dtype), sample(rng, right, dtype)
    assert_same(put(a) @ put(b), a @ b)


@pytest.mark.parametrize("dtype", FLOATS)
def test_product_accuracy_and_layouts(put, rng, dtype):
    a, b = (rng.standard_normal((2, 200, 200)).astype(dtype) for _ in range(2))
    for view in (
        lambda x: x,
        lambda x: x.mT,
        lambda x: x[::-1, 1::2, ::-2],
        lambda x: x[0, 3:, :-3],
    ):
        got = view(put(a)) @ view(put(b))
        assert got.dtype == dtype
        assert_product(tp.to_numpy(got), view(a), view(b), 8 * EPSILON[dtype])


def test_products_of_other_types(put, rng):
    for dtype in (np.bool, np.int8, np.uint64):
        a = sample(rng, (40, 40), dtype)
        assert_same(put(a) @ put(a), a @ a)


def test_product_mistakes(put):
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\).*inner"):
        put(np.ones((2, 3))) @ put(np.ones((2, 3)))
    with pytest.raises(ValueError, match="batches"):
        put(np.ones((2, 3, 3))) @ put(np.ones((4, 3, 3)))
    with pytest.raises(ValueError, match="no axes"):
        put(np.ones(3)) @ 2


@pytest.mark.heavy
@pytest.mark.parametrize("shape,axis", [((3, 701, 1001), 1), ((3, 701, 1001), (1, 2))])
def test_large_variances_do_not_cancel(put, rng, shape, axis):
    close = rng.standard_normal(shape, f32) + f32(1e5)
    outlier, constant, huge = close.copy(), np.full(shape, 0.1, f32), close * f32(1e25)
    outlier.flat[0] = -1e9
    for host in (close, outlier):
        want = host.var(axis, np.float64, ddof=1, keepdims=True).astype(f32)
        assert_same(tp.var(put(host), axis, ddof=1, keepdims=True), want, 3e-4)
    assert 0 <= float(tp.std(put(constant), axis).max()) < 1e-7
    assert tp.isinf(tp.var(put(huge), axis)).all()
    close.flat[-1] = np.inf
    assert int(tp.isnan(tp.var(put(close), axis)).sum()) == 1


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, f64, i32])
@pytest.mark.parametrize("shape", [(4001, 11), (1203, 100), (301, 333), (70, 1029)])
def test_ragged_rows_and_columns_are_each_counted_once(put, rng, shape, dtype):
    host = sample(rng, shape, dtype)
    m = put(host)
    assert_same(m[:, 0] @ m[:, 1:], host[:, 0] @ host[:, 1:])
    assert_same(m @ m[0], host @ host[0])
    assert_same(m.max(0), host.max(0))
    m[0] += m[1:, 0] @ m[1:]
    host[0] += host[1:, 0] @ host[1:]
    assert_same(m, host)
