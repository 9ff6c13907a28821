"""Complex arrays."""

import itertools

import numpy as np
import pytest
import tinplate as tp
from support import EPSILON, Counting, assert_same, c64, c128, f16, f32, f64, i8, i64, sample

FUNCTIONS = "sqrt exp log log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


@pytest.mark.parametrize("name", [*FUNCTIONS.split(), "reciprocal", "square", "sign", "abs"])
@pytest.mark.parametrize("dtype", [c64, c128])
def test_functions_are_accurate_at_every_scale(put, rng, name, dtype):
    parts = rng.standard_normal((2, 4000)) * 10.0 ** rng.integers(-12, 13, (2, 4000))
    parts[:, :2000] = rng.standard_normal((2, 2000))
    edges = [complex(*p) for p in itertools.product([0.0, -0.0, 0.5, -1, 1, 2, -3], repeat=2)]
    host = np.array([*(parts[0] + 1j * parts[1]), *edges], dtype)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(host.astype(np.clongdouble))
        usual = (np.abs(want) < 1e30) & (np.abs(want) > 1e-30)
        if name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
            usual &= np.abs(host) < 1e4
        error = np.abs(tp.to_numpy(getattr(tp, name)(put(host))) - want) / np.abs(want)
    assert error[usual].max() < 24 * EPSILON[host.real.dtype.type]


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_special_values_are_cs(put, name):
    values = [0.0, -0.0, 1.5, -1.5, np.inf, -np.inf, np.nan]
    host = np.array([complex(*p) for p in itertools.product(values, repeat=2)], c64)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(host)
    got, signed = getattr(tp, name)(put(host)), np.isfinite(host)
    for own, part in ((got.real, want.real), (got.imag, want.imag)):
        assert_same(abs(own), abs(part), rtol=1e-5)
        assert_same(tp.signbit(own)[signed], np.signbit(part)[signed])


CASES = {
    "arithmetic": lambda xp, z, w: (z * w - z / (w + 9) + 2j) * w.real / 4,
    "whole powers": lambda xp, z, w: z**3 + (z + 9) ** -2,
    "powers": lambda xp, z, w: z ** xp.where(z == 0, abs(w), w / 8),
    "small": lambda xp, z, w: xp.expm1(z / 99) + xp.log1p(w / 99),
    "order": lambda xp, z, w: xp.where((z < w) ^ (z == w), xp.maximum(z, w), xp.conj(z)),
    "sums": lambda xp, z, w: xp.sum(z, axis=0) + xp.mean(w) + xp.var(z, axis=0),
    "prod": lambda xp, z, w: xp.prod(z[:7, :5], axis=0),
    "matmul": lambda xp, z, w: z @ w.T + z.real @ w.T + xp.vecdot(z, w),
    "views": lambda xp, z, w: xp.concat([z.T[::-1].reshape(-1), w.diagonal(), w.imag[0]]),
    "truth": lambda xp, z, w: xp.logical_and(z, w) | xp.isnan(z) | xp.all(w),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("shape", [(8, 9), (300, 301)])
def test_as_numpy(put, rng, name, shape):
    z, w = sample(rng, shape, c64), sample(rng, shape, c64)
    assert_same(CASES[name](tp, put(z), put(w)), CASES[name](np, z, w), rtol=2e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.bool, i8, i64, f16, f32, f64, c64])
def test_promotion(put, dtype):
    host = np.ones(2, dtype)
    assert_same(put(host) * 1j, host * 1j)
    assert_same(put(host) + put([1j], c64), host + np.array([1j], c64))


def test_parts_are_views_and_fuse(put, rng):
    host = sample(rng, 100_000, c64)
    z = put(host)
    with Counting() as used:
        tp.eval(y := (z * z + 1).imag * 2)
    assert used.launches == 1
    assert_same(y, (host * host + 1).imag * 2)
    for a in (host, z):
        a.real[::2] = 7
        a *= a[::-1]
        a.imag = a.real
    assert_same(z, host)
    assert_same(z.view(f32), host.view(f32))


def test_a_complex_number_as_a_condition(put):
    x = put([1, 2], f32)
    assert (tp.where(1j, x, 0).tolist(), tp.where(0j, x, 0).tolist()) == ([1, 2], [0, 0])


def test_mistakes(put):
    z = put([1j], c64)
    copy = tp.kernel("kernel k<T>(x: T[n], out y: T[n]) grid(1) { store(y[0], load(x[0])); }")
    for action in (tp.floor, copy, lambda z: z % 2):
        with pytest.raises(TypeError, match=r"complex|imaginary"):
            action(z)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_extremes_of_every_two_numbers(put, name):
    parts = [-np.inf, -2, -0.0, 0, 1e-30, 3, np.inf, np.nan]
    numbers = np.array([complex(re, im) for re in parts for im in parts], c64)
    pairs = np.stack(np.meshgrid(numbers, numbers), -1)
    assert_same(getattr(tp, name)(put(pairs), -1), getattr(np, name)(pairs, -1))
