"""Each operation in a kernel that is a Python function gives NumPy's values, type and shape."""

import itertools
import math
import operator

import numpy as np
import pytest
import tinplate as tp
from tinplate._kernels.arithmetic import ARITY
from undecorated import assert_alike, assert_means_the_same, in_a_cell

rng = np.random.default_rng(20)
# No length is a power of two, and zeros in the padding would change most results.
ARRAYS = {
    "m": rng.random((5, 6), np.float32) - 3,
    "w": rng.random((6, 3), np.float32),
    "v": rng.random(6, np.float32) + 1,
    "c": rng.random((3, 5, 6), np.float32),
    "k": np.int32([4, -1, 0, 2, -5, 2]),
    "u": np.uint8([200, 3, 255, 0, 17, 128]),
    "n": 2,
    "s": 0.75,
}

EXPRESSIONS = """
m + v; m * s; m / n; k / 2; k // n; k % -3; -k; u + u; u * 2; u - 1; k + u; k * 0.5; m ** 2; v ** s
k ** 2; k << 1; u >> n; ~u; (m > -2.5) & (v < 1.5); (k > 0) + (k > 1); (k > 0) * 3; u > -1; u < 300
k == u; k.astype(np.uint64) > k; m[:, :1] + v; v[:, None] * v; np.where(k > 0, v, 0); abs(k)
np.where(k > 0, 1, 2.5); m.astype(np.float16) * 3; m.astype(np.int8); np.float32(n) * v
np.clip(m, -2.7, -2.2); m.clip(max=-2.5); np.fmod(k, 3); np.fmod(m, 0.7); np.fmax(m, np.nan)
np.rint(m); np.fabs(k); np.deg2rad(v); np.reciprocal(v); np.cbrt(m); np.bitwise_count(k)
m.sum(); m.sum(0); m.sum(axis=-1, keepdims=True); c.sum((0, 2)); u.sum(); (k > 0).sum(); v.prod()
m.max(); m.max(1); v.min(); u.min(); k.max(); m.argmax(); m.argmax(1); c.argmin(); v.argmin()
(m < 0).all(); (m > 0).any(0); m.mean(); m.mean(0); k.mean(); m.var(1); np.std(v, ddof=1)
np.exp(m).sum(); (m + 1).T.sum(1); np.count_nonzero(k); np.linalg.norm(m, axis=1); m[:0].sum()
v.cumsum(); m.cumsum(1); m.cumsum(); np.cumprod(v); u.cumsum(); np.sort(m); np.argsort(v)
np.argsort(k * 0 + (2**31 - 1)) < 6; np.sort(np.where(k > 0, np.nan, v))
m @ w; np.exp(m) @ np.exp(w); m @ v; v @ w; v @ v; c @ w; m @ m.T; k[:, None] @ k[None]
m @ w + 1; m[:, :3] + m @ w; np.outer(v, k); np.dot(m, v); np.vecdot(m, v); u @ u
m[1] * 1; m[-1, -2]; m[n, n - 3]; m[1:4] * 1; m[:, ::2] * 1; m[::-1] * 1; m[-2:, :-1] * 1
v[n:] * 1; v[-n:] * 1; v[:100] * 1; v[4:1:-2] * 1; v[5:2] * 1; c[..., 0] * 1; c[1, None, :, 2] * 1
v[k]; m[:, k]; w[k]; w[k, 1]; c[0, :, k]; c[:, k[:3], k[3:]]; c[k[2:4], :, k[:2]]; v[::-1][k]
v[k[:, None]]; m[[0, 2]]; m[1, [0, n]]; m[[3, 0, 1][1:]]; m[[0] * 2, (1, 2)]
m[1:][2][3]; m.T[2] * 1; c.transpose(2, 0, 1) * 1; np.flip(m, 0) * 1; c.mT * 1
(m * 2)[1]; (m * 2)[:, n]; (v * 2)[1:]; (v[:1] * 2)[1:].sum(); np.argsort(v[:1])
(v * 2)[::-1]; (v * 2)[k]; (m * 2)[None, ..., 2:4]
(m * 2).reshape(6, 5); m.reshape(-1) * 1; c.reshape(3, -1).sum(1); v.reshape(n, 3) * 1
np.concatenate([v, v[:2]]); np.concatenate((m, w.T)); np.stack([v, k], 1); np.roll(v, n)
np.array([1, 2.5, s]); np.arange(n, 11, 3); np.arange(len(v))[::-1] * 1
np.broadcast_to(v, (n, 6)) * 1
np.zeros((n, 3), np.int8); np.full_like(v, s); np.ones_like(m).sum(); v.view(np.int32) * 1
v[k[0]] + 1; k[0] / k[3]; n / 4; 7 // -n; -7 % n; n ** 3; s // 0.2; u[0] + u[2]; k[0] * s
int(m[0, 0]); float(k[0]); round(v[0] * 3); min(v[0], v[1], 1.5); int(min(u[2], n * 150))
max(n, 1); divmod(k[0], 3)
math.sqrt(v[0]); math.floor(m[0, 0]); math.hypot(s, n); math.log(v[0], 2); math.isnan(s)
k[2] or k[0]; k[0] and k[1]; not k[2]; 0 <= k[1] < 5; k[0] in (1, 4); v[0] if k[1] < 0 else 2
sum(v[i] * i for i in range(len(v))); max(x for x in v); any(x > 250 for x in u); (1, 5, 9)[k[3]]
len(m), m.shape, m.size, m.ndim; sum([v[i] for i in range(3)]); np.finfo(v.dtype).eps * v
tp.associative_scan(np.maximum, m, 1); tp.associative_reduce(lambda a, b: a * b, v)
tp.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (v, m), axis=1)
np.diff(m); np.take(m, k); np.take_along_axis(m, m.argmax(1)[:, None], 1); np.ptp(m, 0); 17 in u
np.tril(m); np.triu(c, 1); np.eye(n, 3, 1); np.isclose(v, v[1]); np.nan_to_num(v / k * k)
np.heaviside(k, 0.5); np.cumulative_sum(k); sum(m[i] for i in np.ndindex(m.shape))
sum(v[part].sum() * at for at, part in enumerate(reversed(tp.tiles(len(v), 4))))
np.swapaxes(c, 0, -1) * 1; (c * 2).swapaxes(1, 1); np.flip(m * 2); np.expand_dims(v, -1) * 1
np.expand_dims(s, 0) * 1; np.stack([s, v[0]]); np.squeeze(m[:, :1], 1) * 1
n << int(k[0]); n ** int(k[0]); v[: 1 << n] * 1
sum(a * b for a, b in zip(v, k, strict=True)); sum(v[i] for i in range(5, 0, int(k[1])))
tp.fma(m, v, 2); tp.fma(k, k, n); tp.fast_exp2(m)
tp.random_bits(n, k); tp.random_uniform(7, k[0]); tp.random_normal(n, np.arange(5))
"""


def each(table):
    return [case for line in table.strip().splitlines() for case in line.split("; ")]


@pytest.mark.parametrize("expression", each(EXPRESSIONS))
def test_an_expression(device, expression):
    function = in_a_cell(f"def kernel({', '.join(ARRAYS)}):\n    return {expression}")
    assert_means_the_same(device, function, *ARRAYS.values())


ASSIGNMENTS = """
m[1] = v; m[:, 2] = s; m[1:3, ::2] = w[:2]; m[...] = v; m[::-1] = m * 2; v[1:] = v[:-1]
v[k[:4]] = 0; m[:, k[:3]] = w[:5]; m.T[1] = m[:, 0]; m[None, 2] = v; k[:] = v * 3; k[n] = 2.9
v[v > 1.5] = 0; m[-1, -1] = n; v[:3] = m[:1, :3]; m += v; m[1:] -= 1; k[::2] *= k[1::2]; u += 100
v[k[:4]] += 1; v[0] /= 3; k[0] /= 3; m[:0] = 1; v[0], v[1] = v[1], v[0]; m[0], m[1] = m[1], m[0]
m[2].fill(s); v[n : n + 2] = 7; c[1, :, 2] = m[:, 0]; c[:, 1:3] = w.T[:, None]
"""


@pytest.mark.parametrize("statement", each(ASSIGNMENTS))
@pytest.mark.parametrize("place", ["memory", "tile"])
def test_an_assignment(device, place, statement):
    """A tile is assigned by integers, plain slices and masks, and not through its views."""
    names = ", ".join(ARRAYS)
    if place == "memory":
        function = in_a_cell(f"def kernel({names}):\n    {statement}")
    else:
        copies = "m, v, c, k, u = m * 1, v * 1, c * 1, k * 1, u * 1"
        function = in_a_cell(
            f"def kernel({names}):\n {copies}\n {statement}\n return m, v, c, k, u"
        )
    target = statement.split("= ")[0]
    if place == "tile" and any(
        mark in target for mark in ("::", "k[:4", "k[:3", ".T", "fill", ", m[")
    ):
        with pytest.raises(tp.CompileError, match=r"plain slices|share its memory|has changed"):
            assert_means_the_same(device, function, *ARRAYS.values())
    else:
        assert_means_the_same(device, function, *ARRAYS.values())


TYPES = [np.bool, np.int8, np.uint8, np.int32, np.uint64, np.float16, tp.bfloat16, np.float32]


@pytest.mark.parametrize("name", [name for name in ARITY if name not in ("fast_exp2", "fma")])
def test_every_function_has_the_types_of_tinplates_own(name):
    function = getattr(tp, name)
    kernel = tp.kernel(lambda *operands: function(*operands))
    arrays = [tp.asarray([3, 1, 2], device="cpu").astype(dtype) for dtype in TYPES]
    for operands in itertools.product([*arrays, 2, 1.5, True], repeat=ARITY[name]):
        if not isinstance(operands[0], tp.Array):
            continue
        try:
            expected = tp.to_numpy(function(*operands))
        except TypeError:
            with pytest.raises(TypeError):
                kernel(*operands)
        else:
            assert_alike("cpu", kernel(*operands), expected)


OF_NETWORKS = """
nn.relu; nn.sigmoid; nn.silu; nn.gelu; nn.softmax; nn.log_softmax; nn.layer_norm; nn.rms_norm
special.erf; special.expit; special.logsumexp; special.softmax
"""


@pytest.mark.parametrize("name", each(OF_NETWORKS))
def test_the_functions_of_networks(put, device, name):
    function, x = operator.attrgetter(name)(tp), put(ARRAYS["m"] * 4 + 10)
    assert_alike(device, tp.kernel(lambda x: function(x))(x), tp.to_numpy(function(x)))


ATOMICS = {
    "add": [12, 12], "mul": [60, 35], "min": [3, 5], "max": [5, 7], "and": [0, 5], "or": [7, 7],
    "xor": [2, 2],
}  # fmt: skip


@pytest.mark.parametrize("name", ATOMICS)
def test_an_atomic_updates_an_element_each_time_it_is_named(put, name):
    atomic = getattr(tp, f"atomic_{name}")

    def update(totals, places, values):
        for part in tp.grid(len(places), tile=2):
            atomic(totals, places[part], values[part])

    for function in (update, tp.kernel(update)):
        totals = put([4, 5], np.int32)
        function(totals, put([0, 0, -1], np.int32), put([3, 5, 7], np.int32))
        assert totals.tolist() == ATOMICS[name]


def test_atomics_give_the_old_values(device):
    def swap(cells, out):
        out[0] = tp.atomic_exchange(cells, (0, 1), 9)
        out[1] = tp.atomic_compare_exchange(cells, (0, 1), 8, 1)
        out[2] = tp.atomic_compare_exchange(cells, (0, 1), 9, 2)
        out[3:] = tp.atomic_add(cells, (-1, slice(1, None)), out[:2])

    cells = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert_means_the_same(device, swap, cells, np.zeros(5, np.int32))


def test_the_iterators_with_no_decorator():
    assert list(tp.grid(3)) == [0, 1, 2]
    assert list(tp.grid((2,))) == [(0,), (1,)]
    assert list(tp.grid(1, 2)) == [(0, 0), (0, 1)]
    assert list(tp.grid(5, tile=4)) == list(tp.tiles(5, 4)) == [slice(0, 4), slice(4, 5)]
    assert list(tp.grid((1, 3), tile=(None, 2))) == [(0, slice(0, 2)), (0, slice(2, 3))]
    assert list(tp.tiles(tp.asarray(2)[()], 5, 2)) == [slice(2, 4), slice(4, 5)]
    assert list(reversed(tp.tiles(5, 4))) == [slice(4, 5), slice(0, 4)]
    with pytest.raises(ValueError, match="positive"):
        tp.tiles(4, 0)


def test_a_scan_by_a_function_with_no_decorator(put):
    x = ARRAYS["v"]
    pair = tp.associative_scan(lambda a, b: (a[0] * b[0], a[1] + b[1]), (put(x), put(x)))
    assert np.allclose(pair[0].tolist(), x.cumprod()) and np.allclose(pair[1].tolist(), x.cumsum())
    assert math.isclose(tp.associative_reduce(tp.add, put(x)), x.sum(), rel_tol=1e-6)
