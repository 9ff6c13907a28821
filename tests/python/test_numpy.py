"""NumPy's names. Each case runs through tinplate's functions, and through NumPy's own."""

import bisect
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tinplate as tp
from support import assert_same, f32, i32, output, sample, u8

# x is (4, 6) and v is (6,), of small whole floats; k is (4, 6), of integers from 0 to 3; and g is
# x with NaNs.
EXPRESSIONS = """
xp.concatenate([x, k[:1]]), xp.concatenate([x, v], axis=None), xp.stack([x, x + 1], axis=-1)
xp.hstack([x, x]), xp.vstack([x, v]), xp.dstack([x, x]), xp.column_stack([v, x.T]), xp.append(x, 1)
xp.roll(x, 8), xp.roll(x, (1, -2), (0, 1)), xp.flip(x), xp.rot90(x, 3), xp.moveaxis(x[None], 0, -1)
xp.repeat(x, 2), xp.repeat(x, k[0], axis=1), xp.tile(v, (2, 3)), xp.tile(x, 0)
xp.pad(x, 2), xp.pad(x, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4)))
[xp.pad(x[::-1], (9, 2), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
xp.tril(x, 1), xp.triu(x, -1), xp.diag(v, -1), xp.diag(x, 2), xp.trace(x), x.diagonal(-9)
xp.diff(x, 2), xp.diff(x, axis=0, prepend=v[0], append=x), xp.diff(k > 1)
xp.split(x, 3, 1), xp.array_split(v, 4), xp.split(v, [1, 9]), xp.unstack(x, axis=1)
xp.meshgrid(v, v[:2]), xp.meshgrid(v, v[:2], v[:3], indexing="ij", sparse=True)
xp.broadcast_arrays(x, v), xp.atleast_2d(v), xp.atleast_3d(v, x), xp.expand_dims(x, (0, -1))
x.reshape(6, 4, order="F"), x.T.ravel(), x.flatten(), x[:1].squeeze(), x.swapaxes(0, -1)
xp.lib.stride_tricks.sliding_window_view(x, (2, 3)).sum(axis=(-1, -2))
xp.zeros_like(x, shape=3), xp.full_like(k, 2.5), xp.ones_like(x, dtype=int), xp.copy(x, order="F")
xp.var(x), x.std(1, ddof=1, keepdims=True), xp.var(k, 0), xp.ptp(x, 0), xp.count_nonzero(x, 1)
xp.median(x), xp.median(k, 1), xp.median(g, 0), xp.nanmedian(g, (0, 1), keepdims=True)
xp.quantile(k, [0, 0.3, 1], axis=1), xp.nanpercentile(g, 75, axis=1)
xp.nansum(g, 0), xp.nanprod(g, 1), xp.nanmean(g, 0), xp.nanvar(g, 0, ddof=1), xp.nanstd(g)
xp.nanmax(g, 0), xp.nanmin(g), xp.nanargmax(g, 1), xp.nanargmin(g), xp.nancumsum(g, 1)
xp.sum(x, 0, where=k > 1), x.mean(where=k > 0), xp.max(x, 1, initial=2, where=k > 2)
xp.average(x, 1, weights=abs(v) + 1), xp.max(x[:0], 0, initial=-1), xp.cumprod(x[0])
xp.take(x, k, 1), xp.take(v, 9 * k, mode="wrap"), xp.take(v, [-9, 9], mode="clip"), x.take(7)
xp.take_along_axis(x, k, 1), xp.compress(v > 0, x, 1), xp.argwhere(x), xp.where(x > 0)
xp.unravel_index(xp.argmax(x), x.shape), xp.flatnonzero(k), xp.lexsort((x[0], k[0]))
xp.ravel_multi_index((k, k[0], 70), (4, 5, 99)), xp.interp(g, [-3, 0, 0.5, 2], v[:4], right=9)
xp.bincount(k[0], minlength=9), xp.bincount(k[0], v), xp.unique(k, return_counts=True)
xp.histogram(x), xp.histogram(k, 4, (1, 2), weights=x), xp.histogram(g, [-9, 0, 1], density=True)
xp.histogram(x[:0], 2), xp.histogram(0 * v), xp.histogram(x, 3, weights=x * x, density=True)
xp.digitize(g, [-1, 2]), xp.digitize(k, [2, 1], True), xp.digitize(x, [0, 0, 3], right=True)
xp.select([x > 1, v < 0], [g, 7]), xp.select([k == 1, k < 3], [1, 2], -1), xp.select([x > 0], [k])
xp.gradient(g), xp.gradient(k, 2, [0, 1, 3, 4, 8, 9], edge_order=2), xp.gradient(x[:2], 0.5, axis=0)
xp.trapezoid(x), xp.trapezoid(x, v), xp.trapezoid(k, x, axis=0), xp.trapezoid(v, dx=0.5)
[f(*p, m) for f in (xp.convolve, xp.correlate) for p in ((v, k[0, :4]), (v[:2], v + 1j)) for m in modes]
xp.cov(x), xp.cov(v), xp.cov(x, k, False, True), xp.cov(x + 1j * k, ddof=2), xp.corrcoef(x, v)
xp.union1d(v, k), xp.intersect1d(x, k), xp.setdiff1d(x, k), xp.isin(x, [1, 2], invert=True)
xp.clip(x, -1, v), x.clip(max=1), xp.clip(k, -999, 2), xp.round(x / 7, 2), xp.round(k * 17, -1)
xp.nan_to_num(g / 0), xp.isclose(g, x, equal_nan=True), xp.fmax(g, v), xp.fmin(v, g)
xp.fmod(x, 3), xp.divmod(x, -3), xp.exp2(x), xp.deg2rad(x), xp.angle(x + 1j), xp.arctan2(x, v)
xp.dot(x, v), x.dot(x.T), xp.outer(v, x), xp.inner(x, x), xp.kron(x, v), xp.vdot(x, x)
xp.tensordot(x, x), xp.tensordot(x, x.T, 1), xp.tensordot(x, v, 0), xp.dot(x, xp.stack([x.T] * 2))
xp.einsum("ij,kj", x, x), xp.einsum("ii->i", x[:, :4]), xp.einsum("ij->", k), xp.einsum("Ba", x)
xp.einsum("ij,j,kj,kl->li", x, v, x, x), xp.einsum("...j,...j->...", x[:, None], x[None])
xp.einsum(x, [0, 1], v[:1], [1], [1, 0]), xp.einsum("i...i", x.reshape(2, 6, 2))
xp.add(x, v, out=x), xp.multiply(x, 2, x, where=k > 1), xp.sum(x, 0, out=v), xp.add(k, k, dtype="f4")
""".strip().splitlines()  # noqa: E501


def compare(got, want):
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            compare(*pair)
    else:
        assert_same(got, want, rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:24])
def test_as_numpy(put, rng, expression):
    x, k = sample(rng, (4, 6), f32), rng.integers(0, 4, (4, 6), u8)
    g = np.where(np.arange(24).reshape(4, 6) % 5, x, np.nan)
    g[:, 2] = np.nan
    hosts = {"x": x, "v": sample(rng, 6, f32), "k": k, "g": g}

    def result(xp, place):
        names = {"xp": xp, "modes": ("valid", "same", "full")}
        return eval(expression, names | {name: place(a) for name, a in hosts.items()})

    for xp in (tp, np):
        compare(result(xp, put), result(np, np.copy))


def test_sequences(device):
    for make in (
        lambda xp, **where: xp.eye(3, 4, -1, **where),
        lambda xp, **where: xp.linspace(-1, 2, 7, **where),
        lambda xp, **where: xp.linspace(1j, 2, 4, False, **where),
        lambda xp, **where: xp.arange(2**64 - 5, 2**64 - 1, 2, dtype=np.uint64, **where),
    ):
        assert_same(make(tp, device=device), make(np), rtol=1e-6)


def test_ufunc_methods_and_like(put):
    host = np.arange(6, dtype=i32).reshape(2, 3)
    for call in (
        lambda a: np.add.reduce(a),
        lambda a: np.maximum.reduce(a, axis=None, keepdims=True),
        lambda a: np.add.accumulate(a, axis=1),
        lambda a: np.subtract.outer(a, a[0]),
        lambda a: np.ones(3, i32, like=a) + host,
        lambda a: np.asarray([a[0], a[1]], like=a),
        lambda a: np.clip(a=a, a_min=1, a_max=None),
    ):
        assert_same(call(put(host)), call(host))
    assert (np.shape(put(host)), np.result_type(put(host), 1.5)) == ((2, 3), np.float64)


def test_what_is_missing_raises():
    with pytest.raises(TypeError, match="order"):
        np.sort(tp.ones(3), order="name")
    with pytest.raises(AttributeError, match="tinplate"):
        tp.show_config()


def test_numpys_arrays_are_written_in_place(put, tmp_path):
    x = put([1, 2], f32)
    for make in (np.zeros, lambda n: np.memmap(tmp_path / "total", float, "w+", shape=n)):
        total = same = make(2)
        total += x
        total *= x.sum()
        np.add.at(total, put([0, 0]), x)
        assert total is same and same.tolist() == [6, 6]
    host = f32([np.nan, 1])
    assert tp.nan_to_num(host, copy=False) is host and host.tolist() == [0, 1]


@pytest.mark.parametrize(
    "action",
    [
        tp.asarray,
        lambda masked: tp.ones(3).__iadd__(masked),
        lambda masked: tp.ones(3)[masked],
        lambda masked: tp.ones(3).__setitem__(..., masked),
        lambda masked: tp.negative(tp.ones(3, int), out=masked),
    ],
)
def test_a_mask_is_never_dropped(action):
    with pytest.raises(TypeError, match="mask"):
        action(np.ma.masked_equal([0, 1, 2], 2))
    action(np.ma.masked_equal([0, 1, 2], 9))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_not_taken_for_an_array(put):
    x, matrix = put([[1, 2], [3, 4]]), np.matrix([[1, 2], [3, 4]])
    assert (x * matrix).tolist() == (matrix * x).tolist() == [[7, 10], [15, 22]]
    assert tp.asarray(matrix, device=x.device).tolist() == x.tolist()


def test_errstate_refuses_what_it_cannot_obey():
    with tp.errstate(divide="ignore"):
        assert np.geterr()["divide"] == "ignore"
    with pytest.raises(ValueError, match="over='raise'"):
        tp.errstate(over="raise")


def test_pickles(put):
    for x in (put([[1, 2], [3, 4]], tp.bfloat16).T, put([1j]) + 1):
        back = pickle.loads(pickle.dumps(x))
        assert back.device == x.device
        assert_same(back, tp.to_numpy(x))


def test_dump_and_data(put, tmp_path):
    x = put([1, 2], i32)
    x.dump(tmp_path / "x")
    assert_same(tp.load(tmp_path / "x", allow_pickle=True), i32([1, 2]))
    assert x.data.readonly and x.data.tolist() == [1, 2]


def test_a_pickle_keeps_a_column_major_layout(put):
    back = pickle.loads(pickle.dumps(put([[1, 2], [3, 4]]).T))
    back.T.ravel()[1] = -1
    assert back.tolist() == [[1, 3], [-1, 4]]


def test_elementwise_results_lie_as_numpys_do(rng):
    def operand(shape):
        order = rng.permutation(len(shape))
        own = [size if rng.random() < 0.8 else 1 for size in shape]
        host = sample(rng, [own[axis] for axis in order], f32)
        host = host.transpose(np.argsort(order))
        return host, tp.asarray(host, device="cpu")

    def steps(x):
        return [stride for stride, size in zip(x.strides, x.shape, strict=True) if size > 1]

    for _ in range(200):
        shape = rng.integers(2, 4, rng.integers(2, 5))
        (a, x), (b, y) = operand(shape), operand(shape)
        for call in (
            lambda xp, u, v: u + v,
            lambda xp, u, v: -u,
            lambda xp, u, v: 2 * u > 1,
            lambda xp, u, v: u.astype(i32) ** 2,
            lambda xp, u, v: xp.copy(u[::-1]),
            lambda xp, u, v: xp.ones_like(u, i32),
            lambda xp, u, v: xp.maximum(u, v, order="C"),
            lambda xp, u, v: xp.where(u > 0, u, v),
        ):
            want, got = call(np, a, b), call(tp, x, y)
            assert steps(got) == steps(want) and got.base is None
            assert_same(got, want)


def test_a_write_through_a_transposed_result_lands(put):
    result = put(np.zeros((2, 3), f32)).T + 1
    result.T.ravel()[1] = 5
    assert result.tolist() == [[1, 1], [5, 1], [1, 1]]


def test_integers_compare_with_those_that_no_type_holds(put):
    for host in (np.array([-(2**63), 2**63 - 1]), np.array([0, 2**64 - 1], np.uint64)):
        for huge in (2**64, -(2**63) - 1, 10**400):
            assert_same(put(host) > huge, host > huge)
            assert_same(tp.less_equal(huge, put(host)), np.less_equal(huge, host))
            assert_same(put(host) != huge, host != huge)


def test_numpys_shuffle_is_refused_before_it_loses_rows():
    program = """
import numpy as np, tinplate as tp
rows = tp.arange(6, device="cpu").reshape(3, 2)
for shuffle in (np.random.shuffle, np.random.default_rng(0).shuffle):
    try:
        shuffle(rows)
    except UserWarning:
        print(rows.tolist())
"""
    assert output(sys.executable, "-c", program) == "[[0, 1], [2, 3], [4, 5]]\n" * 2


def test_c_code_takes_an_array_for_a_sequence(put):
    assert bisect.bisect(put([1, 3, 5]), 4) == 2


def test_pandas_does_not_take_an_array_for_one_number(put):
    pd = pytest.importorskip("pandas")
    labels, x, gaps = pd.Series([0, 1, 2]), put([2, 1, 0]), put([1, np.nan], np.float32)
    assert (labels == x).tolist() == [False, True, False]
    assert (labels != x[0]).tolist() == [True, True, False]
    assert (labels < x.max()).tolist() == [True, True, False]
    assert pd.isna(gaps).tolist() == [False, True] and pd.isna(gaps[1])


@pytest.mark.parametrize("start,step", [(0, 1), (8, 1), (3, 1), (0, 2)])
def test_packbits_of_any_view_and_any_true_byte(put, rng, start, step):
    host = rng.choice(u8([0, 0, 0, 1, 2, 128, 255]), 40_000)
    x = put(host)
    for truths in (x.view(bool), put(host) != 0):
        part = np.s_[start : start + 16_000 : step]
        assert_same(tp.packbits(truths[part]), np.packbits(host[part]))


def test_packbits_follows_its_operand_through_transforms(put, rng):
    pack, hosts = tp.jit(tp.packbits), rng.random((5, 64)) > 0.5
    for host in hosts:
        assert_same(pack(put(host)), np.packbits(host))
    assert_same(tp.vmap(tp.packbits)(put(hosts)), np.packbits(hosts, 1))


def test_a_complex_product_overflows_to_its_true_direction():
    """NumPy's is NaN, since it goes on to subtract infinities."""
    z = tp.full(20, 1e4 + 1e4j, tp.complex64, device="cpu")
    assert tp.nanprod(z).item() == complex(-np.inf, 0)


def test_a_huge_array_prints_its_edges():
    x = tp.broadcast_to(tp.arange(10, device="cpu"), (10**12, 10))
    assert str(x) == str(np.broadcast_to(np.arange(10), x.shape))
    assert repr(x[:0]) == "Array([], shape=(0, 10), dtype=int64, device='cpu')"


def test_the_stub_lists_every_elementwise_function():
    stub = Path(tp.__file__).with_name("_ufuncs.pyi").read_text()
    assert sorted(re.findall(r"^(\w+): ", stub, re.M)) == sorted(tp._ufuncs.__all__)


@pytest.mark.parametrize(
    "words,action",
    [
        ("cannot be joined", lambda x: tp.concat([x, x.T])),
        ("at least one", lambda x: tp.stack([])),
        ("negative", lambda x: tp.repeat(x, [1, -1], 0)),
        ("too big", lambda x: tp.tile(x, 2**62)),
        ("widths", lambda x: tp.pad(x, -1)),
        ("from 0 to 1", lambda x: tp.quantile(x, 2)),
        ("does not fit", lambda x: tp.lib.stride_tricks.sliding_window_view(x, 4, 1)),
        ("out of range", lambda x: tp.bincount(-x[0])),
        ("only rise", lambda x: tp.digitize(x, [0, 2, 1])),
        ("estimator", lambda x: tp.histogram(x, "best")),
        ("not finite", lambda x: tp.histogram(x / 0)),
        ("weights of shape", lambda x: tp.histogram(x, weights=x.T)),
        ("1 conditions and 2", lambda x: tp.select([x > 0], [1, 2])),
        ("more than 2", lambda x: tp.gradient(x, edge_order=2)),
        ("coordinates", lambda x: tp.gradient(x[0], [1, 2])),
        ("takes vectors", lambda x: tp.convolve(x, x[0])),
        ("sizes 3 and 2", lambda x: tp.einsum("ij,jk", x, x)),
        ("do not match", lambda x: tp.einsum("ij", x, x)),
        ("do not match", lambda x: tp.einsum("ij,ij", x)),
        ("no operand", lambda x: tp.einsum("ij->k", x)),
        ("3 letters", lambda x: tp.einsum("ijk", x)),
        ("a letter", lambda x: tp.einsum("i$", x)),
        ("no view", lambda x: tp.reshape(x.T, 6, copy=False)),
    ],
)
def test_mistakes(words, action):
    with pytest.raises(ValueError, match=words):
        action(tp.ones((2, 3), int, device="cpu"))


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("edges", [[np.nan] * 4, [np.nan, 2, 1], [1, 2, np.nan], [2, 2, 1], [2, 2]])
def test_digitize_finds_the_direction_of_its_edges(device, edges, right):
    x, edges = f32([-1, 1, 2, 5, np.nan]), f32(edges)
    bins = tp.digitize(tp.asarray(x, device=device), tp.asarray(edges, device=device), right)
    assert bins.tolist() == np.digitize(x, edges, right).tolist()


@pytest.mark.parametrize("dtype", [np.float64])
@pytest.mark.parametrize("endpoint", [False, True])
def test_linspace_with_a_step_that_underflows(device, dtype, endpoint):
    ends = 0, 4 * float(np.finfo(dtype).smallest_subnormal)
    values = tp.linspace(*ends, 10, endpoint, dtype=dtype, device=device)
    assert values.tolist() == np.linspace(*ends, 10, endpoint).tolist()
