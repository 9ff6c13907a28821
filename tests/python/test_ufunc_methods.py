"""The methods of ufuncs on long axes, and the rarer elementwise functions at every scale."""

import numpy as np
import pytest
import tinplate as tp
from limits import limits
from support import assert_same, f16, f32, f64, i8, i32, i64, sample, u8


@pytest.mark.parametrize("name", ["maximum", "bitwise_xor", "gcd"])
def test_trees_of_any_length(put, rng, name):
    ours, theirs = getattr(tp, name), getattr(np, name)
    for length in (1, 2, 7, 100):
        host = 6 * rng.integers(-50, 50, (3, length), i32)
        assert_same(ours.reduce(put(host), 1), theirs.reduce(host, 1))
        assert_same(ours.accumulate(put(host), 1), theirs.accumulate(host, 1))


@pytest.mark.parametrize(
    "name,dtype",
    [("maximum", f32), ("minimum", i64), ("add", i8), ("maximum", f16), ("bitwise_or", u8),
     ("subtract", i32), ("logical_or", np.bool), ("copysign", f32)],
)  # fmt: skip
def test_updates_at_repeated_positions(put, rng, name, dtype):
    host, values = sample(rng, (40, 3), dtype), sample(rng, (300, 3), dtype)
    x, rows = put(host), rng.integers(-40, 40, 300)
    getattr(tp, name).at(x[::-1], put(rows), put(values))
    getattr(np, name).at(host[::-1], rows, values)
    assert_same(x, host)
    starts = np.sort(rng.integers(0, 300, 20))
    assert_same(
        getattr(tp, name).reduceat(put(values), starts), getattr(np, name).reduceat(values, starts)
    )


@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
def test_each_update_of_an_integer_drops_its_fraction(put, name):
    x, host = put([5, 5], i32), i32([5, 5])
    getattr(tp, name).at(x, [0, 0], 1.5)
    getattr(np, name).at(host, [0, 0], 1.5)
    assert_same(x, host)


def test_facts_about_ufuncs():
    assert (tp.add.identity, tp.maximum.identity, tp.modf.nout, tp.gcd.nargs) == (0, None, 2, 3)
    assert isinstance(tp.add, tp.ufunc)


@pytest.mark.parametrize("dtype", [f32, f64])
def test_mantissas_and_exponents(device, put, rng, dtype):
    facts = np.finfo(dtype)
    least = facts.minexp - (0 if device.startswith(("webgpu", "metal")) else facts.nmant)
    powers = rng.integers(least + 1, facts.maxexp, 3000, i32)
    x = np.ldexp(rng.uniform(0.5, 1, 3000) * rng.choice([-1, 1], 3000), powers).astype(dtype)
    for got, want in zip(tp.frexp(put(x)), np.frexp(x), strict=True):
        assert_same(got, want)
    shifts = rng.permutation(powers) - powers
    assert_same(tp.ldexp(put(x), put(shifts)), np.ldexp(x, shifts))
    assert_same(tp.cbrt(put(x)), np.cbrt(x), rtol=4 * facts.eps)
    if limits(device).exact_roots:
        whole = np.arange(-200, 200, dtype=dtype)
        assert_same(tp.cbrt(put(whole**3)), whole)


def test_an_array_is_resized_and_locked_in_place(put):
    x = put([1, 2, 3], i32)
    x.resize(2, 2)
    assert x.tolist() == [[1, 2], [3, 0]]
    row = x[0]
    with pytest.raises(ValueError, match="shares its memory"):
        x.resize(9)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 5
    x.setflags(write=True)
    x[0] = 5
    assert row.tolist() == [5, 5]
    with pytest.raises(ValueError, match="repeats"):
        tp.broadcast_to(x, (2, 2, 2)).setflags(write=True)


def test_a_strided_view_stays_within_its_memory(put):
    as_strided, x = tp.lib.stride_tricks.as_strided, put(np.arange(6), i32)
    windows = as_strided(x + 0, (4, 3), (4, 4))
    assert windows.sum(1).tolist() == [3, 6, 9, 12] and not windows.flags.writeable
    as_strided(x[4:], (3,), (-8,))[...] = 9
    assert x.tolist() == [9, 1, 9, 3, 9, 5]
    with pytest.raises(ValueError, match="leave"):
        as_strided(x, (4,), (8,))


def test_a_cast_to_reals_warns_of_the_imaginary_parts(put):
    z, x = put([1 + 2j, 3], np.complex64), put([0, 0], f32)
    with pytest.warns(np.exceptions.ComplexWarning):
        x[:] = z
    with pytest.warns(np.exceptions.ComplexWarning):
        assert x.tolist() == z.astype(f32).tolist() == [1, 3]
