"""Special functions, against SciPy's."""

import pickle

import numpy as np
import pytest
import tinplate as tp
from limits import limits
from scipy import special
from support import Counting, assert_same, f16, f32, f64

pytestmark = pytest.mark.filterwarnings("ignore")

EDGES = [-np.inf, -1e30, -3, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, 1e30, np.inf, np.nan]
SMALL = np.geomspace(1e-30, 1, 600)
POSITIVE = [*SMALL, *np.linspace(0, 40, 2001), *np.geomspace(1, 1e30, 600)]
REAL = [*POSITIVE, *np.negative(POSITIVE), *np.linspace(-750, 750, 1999)]
CHANCES = [*SMALL, *(1 - SMALL), *np.linspace(0, 1, 2001), *np.geomspace(1e-300, 1, 300)]

# Each function's arguments, and its most error in units of the type's epsilon.
CASES = {
    "digamma": (REAL, 8), "entr": (REAL, 4), "erfc": (REAL, 8), "erfcinv": (CHANCES, 8),
    "erfcx": (REAL, 8), "erfinv": ([*CHANCES, *np.negative(CHANCES)], 8), "expit": (REAL, 4),
    "gamma": (REAL, 12), "gammaln": (REAL, 8), "gammasgn": (REAL, 0), "i0": (REAL, 8),
    "i0e": (REAL, 8), "log_expit": (REAL, 4), "log_ndtr": (REAL, 8), "logit": (CHANCES, 4),
    "ndtr": (REAL, 8), "ndtri": (CHANCES, 8),
}  # fmt: skip


def assert_within(got, want, units, scale=0):
    """The error is relative to the result, or to `scale` where that is larger."""
    facts, got = np.finfo(got.dtype), tp.to_numpy(got)
    rounded = want.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    errors = np.abs(got - want) - 100 * facts.tiny
    allowed = units * facts.eps * np.fmax(np.abs(want), scale)
    assert np.flatnonzero(finite & ~(errors <= allowed)).tolist() == []


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("name", CASES)
def test_functions_of_one_argument(device, put, name, dtype):
    values, units = CASES[name]
    x = np.array([*values, *EDGES], dtype)
    x = x[~(np.abs(x) < np.finfo(dtype).tiny) | (x == 0)]
    if name == "i0" and dtype is f64:  # SciPy's overflows early
        x = x[~(np.abs(np.abs(x) - 712) < 3)]
    want, scale = getattr(special, name)(f64(x)), 0
    if name in ("gammaln", "digamma"):  # whose negative roots are differences of larger terms
        scale = (x < 0) * (2 + np.abs(np.log(np.abs(f64(x)))))
        scale += (dtype is f64) * 0.3  # for SciPy's own error
    if name == "digamma":  # SciPy's loses digits beside a pole
        turns = np.pi / np.tan(np.pi * f64(x - np.round(x)))
        want = np.where((x < 0) & np.isfinite(want), special.psi(1 - f64(x)) - turns, want)
    if name == "gammasgn":  # SciPy's takes the parity of a 32-bit integer
        want = np.where((x < -1e9) & (x % 1 > 0), 1 - 2 * (np.floor(x) % 2), want)
    if name in ("erfc", "erfcx", "ndtr", "log_ndtr") and dtype is f64:  # SciPy rounds x squared
        scale = np.abs(want) * np.minimum(x * x, 1500) / 4
    got = getattr(tp.special, name)(put(x, dtype))
    assert_within(got, want, units * limits(device).ulps / 6, scale)


def test_the_tails_keep_their_digits():
    """These are mpmath's values, where SciPy's have lost a few hundred units."""
    x = tp.asarray([25.3], device="cpu")
    assert_same(tp.special.erfc(x), np.array([2.293036860845902e-280]), rtol=1e-15)
    assert_same(tp.special.ndtr(-x), np.array([1.5971151302422e-141]), rtol=1e-15)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("name", ["beta", "betaln", "xlogy", "xlog1py"])
def test_functions_of_two_arguments(device, put, name, dtype):
    values = [-7.25, -3, -2, -1, -0.375, 0, 1e-9, 0.5, 1, 2, 3, 9.5, 11, 31.125, 1e9]
    values += [] if "beta" in name else [-np.inf, np.inf, np.nan]
    x = np.array(values, dtype)
    want, scale = getattr(special, name)(f64(x[:, None]), f64(x)), 0
    if name == "betaln":
        scale = 8
    elif name == "beta":
        want[np.isinf(want)] = np.inf  # a pole has no sign
        scale = np.abs(want) * (8 + np.abs(np.log(np.abs(want))))
    assert_within(getattr(tp.special, name)(put(x[:, None], dtype), put(x, dtype)), want, 32, scale)


def test_factorials_are_exact():
    got = tp.special.gamma(tp.arange(1, 24, device="cpu"))
    assert_same(got, np.cumprod(np.maximum(np.arange(23.0), 1)))


@pytest.mark.heavy
@pytest.mark.parametrize(
    "options",
    [{}, {"axis": 1}, {"axis": (0, 1), "keepdims": True}, {"axis": 1, "b": f32([2, 0, 1])}],
    ids=str,
)
def test_logsumexp(device, put, options):
    rows = [[0, -40, -50], [900, 901, 2], [-np.inf] * 3, [1, np.inf, 2], [3, 3, 3]]
    for x in (f32(rows), f32(rows[:2]), f32([[1, 2, np.nan]]), np.ones((0, 3), f32)):
        want = special.logsumexp(x, **options) if x.size else np.log(x.sum(options.get("axis")))
        got = tp.special.logsumexp(put(x, f32), **options)
        assert_same(got if x.size else got.reshape(want.shape), want, rtol=2e-6)


def test_logsumexp_with_signs():
    x, b = np.array([[1.0, 2], [1, 1], [2, 1]]), np.array([1, -1])
    got = tp.special.logsumexp(tp.asarray(x, device="cpu"), 1, b, return_sign=True)
    for ours, theirs in zip(got, special.logsumexp(x, 1, b, return_sign=True), strict=True):
        assert_same(ours, theirs, rtol=1e-15)
    assert np.isnan(tp.special.logsumexp(x[0], b=b).item())


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(device, put, name):
    x = f32([[0, -4, -200], [900, 901, 2], [1, -np.inf, 2]])
    for axis in (None, 1):
        want = getattr(special, name)(x, axis)
        assert_same(getattr(tp.special, name)(put(x, f32), axis), want, 2e-6, 2e-7)


def test_types_options_and_scipys_own_ufuncs():
    x = tp.asarray([1, 2, 4], device="cpu")
    assert_same(special.gamma(x), np.array([1.0, 1, 6]))
    assert_same(special.psi(x), special.psi([1, 2, 4]), rtol=1e-15)
    assert_same(special.xlogy(2, x), special.xlogy(2, [1, 2, 4]), rtol=1e-15)
    assert_same(special.erf(x), special.erf([1, 2, 4]), rtol=1e-15)
    assert_same(np.i0(x), np.i0([1, 2, 4]), rtol=1e-15)
    assert_same(tp.special.gamma(x.astype(f16)), f16([1, 1, 6]))
    assert_same(tp.special.xlogy(x, 1, dtype=f32), f32([0, 0, 0]))
    out = tp.zeros(3, device="cpu")
    assert special.gamma(x, out=out, where=x > 1) is out and out.tolist() == [0, 1, 6]
    assert pickle.loads(pickle.dumps(tp.special.expit)) is tp.special.expit
    assert_same(special.jv(1, x), special.jv(1, [1, 2, 4]))  # which is SciPy's own
    with pytest.raises(TypeError):
        tp.special.gamma(x * 1j)


@pytest.mark.heavy
def test_they_fuse(device):
    x = tp.linspace(-3, 3, 9000, dtype=f32, device=device)
    with Counting() as used:
        tp.eval(y := tp.special.logit(tp.special.expit(x)) - x)
    assert used.launches == 1 and abs(y).max() < 1e-5
