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
     ("multiply", i32), ("multiply", np.bool), ("bitwise_and", i32), ("bitwise_xor", i64),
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


@pytest.mark.parametrize("name,dtype", [("add", f32), ("maximum", f64), ("minimum", i32)])
def test_many_runs_along_memory(rng, name, dtype):
    host = rng.integers(-99, 99, (2, 3, 9001)).astype(dtype)
    if dtype is not i32:
        host[0, 0, ::500] = np.nan
    starts = [*np.sort(rng.integers(0, 9001, 150)), 7, 7, 9000, 8990]
    got = getattr(tp, name).reduceat(tp.asarray(host, device="cpu"), starts, 2)
    assert_same(got, getattr(np, name).reduceat(host, starts, 2))


def test_kernels_with_no_derivative_make_way_for_grad():
    def total(x):
        y = tp.ones(2, device="cpu")
        tp.multiply.at(y, [0, 0], x[:2])
        return y[0] + tp.add.reduceat(x, [2, 5000]).sum()

    assert tp.grad(total)(tp.full(9000, 3.0, device="cpu")).tolist() == [3, 3] + [1] * 8998


def test_updates_of_a_table_beyond_the_caches(rng):
    host, at = np.zeros(1 << 19, f32), rng.integers(0, 1 << 19, 9000)
    x = tp.asarray(host, device="cpu")
    tp.add.at(x, tp.asarray(at, device="cpu"), 1.5)
    np.add.at(host, at, 1.5)
    assert_same(x, host)


@pytest.mark.parametrize("dtype", [i8, i32, np.uint32])
@np.errstate(all="ignore")
def test_quotients_of_large_integers(rng, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = np.array([least, least + 1, -1, 0, 1, 2, 3, most - 1, most]).astype(dtype)
    x = np.r_[edges, rng.integers(least, most, 300, dtype)][:, None]
    y = np.r_[edges, x[:, 0] >> rng.integers(0, 8 * x.itemsize, len(x), dtype)]
    got = divmod(tp.asarray(x, device="cpu"), tp.asarray(y, device="cpu"))
    for ours, theirs in zip(got, divmod(x, y), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("beta", [5, -60])
def test_kaiser_windows(device, beta):
    got = tp.kaiser(301, beta, device=device)
    np.testing.assert_allclose(got, np.kaiser(301, beta), 100 * np.finfo(got.dtype).eps)


def test_few_insertions_among_many_elements(rng):
    host, at = sample(rng, (2, 70_000), f32), [69_999, 5, -3, 5, 0, 70_000]
    for values in (7, sample(rng, (2, 6), f32)):
        got = tp.insert(tp.asarray(host, device="cpu"), at, values, 1)
        assert_same(got, np.insert(host, at, values, 1))


def test_products_at_repeated_positions(put, rng):
    host, factors = sample(rng, 50, f32), rng.choice(f32([0.5, -1, 2]), 5000)
    x, at = put(host), rng.integers(0, 50, 5000)
    tp.multiply.at(x, put(at), put(factors))
    np.multiply.at(host, at, factors)
    assert_same(x, host)
    with pytest.raises(TypeError, match="bitwise_or"):
        tp.bitwise_or.at(x, [0], 1)


@pytest.mark.parametrize(
    "name,dtype",
    [("bitwise_and", i8), ("bitwise_or", i64), ("bitwise_xor", i32), ("logical_xor", np.bool)],
)
@pytest.mark.heavy
def test_bits_are_reduced_in_one_pass(put, rng, name, dtype):
    ours, theirs = getattr(tp, name), getattr(np, name)
    host = np.full((37, 3001), theirs.identity).astype(dtype)
    host.flat[rng.integers(0, host.size, 40)] ^= (1 << rng.integers(0, 7, 40)).astype(dtype)
    x = put(host)
    for axis in (None, 0, 1):
        with tp.profile() as p:
            assert_same(ours.reduce(x, axis), theirs.reduce(host, axis))
        assert len(p.launches) <= 2
    assert_same(ours.reduce(x[:0]), theirs.reduce(host[:0]))
    options = dict(initial=5, where=np.arange(3001) % 3 > 0, keepdims=True)
    assert_same(ours.reduce(x, 1, **options), theirs.reduce(host, 1, **options))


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


@pytest.mark.parametrize("dtype", [f32, f64])
@np.errstate(over="ignore")
def test_neighbours(put, dtype):
    facts = np.finfo(dtype)
    sizes = dtype([0, facts.smallest_subnormal, facts.tiny, 1, 1.5, facts.max, np.inf, np.nan])
    x, y = np.meshgrid(*[np.r_[sizes, -sizes]] * 2)
    got, want = np.asarray(tp.nextafter(put(x), put(y))), np.nextafter(x, y)
    assert (np.isnan(got) == np.isnan(want)).all()
    assert got[want == want].tobytes() == want[want == want].tobytes()


@pytest.mark.parametrize("dtype", [f16, i64, np.complex64])
def test_bytes_are_swapped_in_one_pass(put, rng, dtype):
    host = rng.integers(0, 256, (80, 800), u8).view(dtype)
    x = put(host)
    with tp.profile() as p:
        assert x.byteswap().tobytes() == host.byteswap().tobytes()
    assert len(p.launches) == 1


@pytest.mark.parametrize("name", ["heaviside", "hypot"])
@pytest.mark.heavy
def test_small_integers_take_the_least_float_that_holds_each(put, name):
    for types in (["i1", "u1"], ["i1", "u2"], ["u2", "i2"], ["?", "i2"]):
        x, y = (np.array([0, 1], dtype) for dtype in types)
        assert_same(getattr(tp, name)(put(x), put(y)), getattr(np, name)(x, y), rtol=1e-3)


@pytest.mark.heavy
def test_areas_under_bools(put):
    truths, numbers = np.array([1, 1, 0, 1, 0, 0], bool), f32([0, 1, 3, 7, 8, 10])
    for y, x in ((truths, numbers), (numbers, truths), (truths, ~truths)):
        assert float(tp.trapezoid(put(y), put(x))) == np.trapezoid(y, x)
    assert float(tp.trapezoid(put(truths))) == np.trapezoid(truths)


@pytest.mark.parametrize("dtype", [f32, i32])
@pytest.mark.heavy
def test_a_rule_for_bins_leaves_many_values_on_the_device(put, rng, dtype):
    host = (100 * rng.standard_normal(1 << 16)).astype(dtype)
    x = put(host)
    for rule in ("auto", "fd", "rice", "scott", "sqrt", "sturges"):
        for ends in (None, (-50, 80.5), (900, 901)):
            with tp.profile() as p:
                edges = tp.histogram_bin_edges(x, rule, ends)
            assert sum(each.bytes for each in p.transfers) < host.nbytes / 4
            np.testing.assert_allclose(edges, np.histogram_bin_edges(host, rule, ends), 1e-6)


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
