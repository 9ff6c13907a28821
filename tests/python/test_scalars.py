"""Scalars: results of rank 0 that cannot change, and that Python takes for numbers."""

import copy
import math
import numbers
import operator
import pickle
import statistics
import weakref
from fractions import Fraction

import numpy as np
import pytest
import tinplate as tp
from support import DTYPES, Counting, assert_same, c64, f32, i32, u64

# Each is tried on a vector, under NumPy and under tinplate.
RESULTS = [
    "x[1]", "x[1, ...]", "x[1, ...][()]", "x[1][...]", "x[1][()]", "x[1][None]", "x.sum()",
    "x.sum(keepdims=True)", "x.argmax()", "x.std()", "xp.median(x)", "x @ x", "xp.dot(x, x)",
    "xp.einsum('i,i', x, x)", "xp.tensordot(x, x, 1)", "xp.linalg.norm(x)", "x.take(1)",
    "-x[1]", "x[1] < 2", "x[1, ...] + 1", "xp.sqrt(x[1, ...])", "xp.clip(x[1], 0, 1)",
    "xp.where(x[0] > 0, x[1], x[2])", "xp.asarray(x[1])", "xp.array(x[1])", "xp.copy(x[1])",
    "x[1].copy()", "x[1, ...].copy()", "x[1].astype('i4')", "x[1, ...].astype('i4')", "x[1].real",
    "x[1].imag", "x[1].T", "x[1].reshape(1)", "x[1].ravel()", "x[1].squeeze()",
    "x[1:2].reshape(())", "x[1:2].squeeze()", "xp.atleast_1d(x[1])", "xp.zeros_like(x[1])",
    "xp.searchsorted(x, 2)", "copy.deepcopy(x[1])", "pickle.loads(pickle.dumps(x[1]))",
    "pickle.loads(pickle.dumps(x[1, ...]))", "next(iter(x))", "next(reversed(x))",
]  # fmt: skip


@pytest.mark.parametrize("source", RESULTS)
def test_a_result_is_a_scalar_where_numpys_is(source):
    outcomes = []
    for xp, x in (np, f32([1, 2, 3])), (tp, tp.asarray(f32([1, 2, 3]), device="cpu")):
        alias = result = eval(source, {"xp": xp, "x": x, "copy": copy, "pickle": pickle})
        is_scalar = xp.isscalar(result)
        result += result
        outcomes.append((is_scalar, x.tolist(), alias.tolist(), result.tolist()))
    assert outcomes[1][:2] == outcomes[0][:2]
    np.testing.assert_allclose(f32(outcomes[1][2:]), f32(outcomes[0][2:]), 1e-6)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift"]
)
def test_an_operator_in_place_rebinds(put, name):
    first = put([6, 1], i32)[0]
    second = getattr(operator, f"__i{name}__")(first, 4)
    assert first.item() == 6
    assert second.item() == getattr(operator, f"__{name}__")(6, 4)


def test_nothing_writes_to_a_scalar(put):
    x = put([1, 2], f32)
    element, total = x[0], x.sum()
    x += 1
    total.reshape(1)[0] = 9
    total[None][0] = 9
    tp.asarray(total)[...] = 9
    double = tp.kernel("kernel double(inout y: f32[]) grid(1) { store(y[], 2 * load(y[])); }")
    for write in (
        lambda: total.__setitem__(..., 9),
        lambda: tp.add(total, 1, out=total),
        lambda: total.fill(9),
        lambda: double(total),
    ):
        with pytest.raises((TypeError, ValueError), match="scalar"):
            write()
    assert (element.item(), total.item()) == (1, 3)


def test_another_library_cannot_write_to_a_scalar():
    total = tp.ones(3, device="cpu").sum()
    np.from_dlpack(total)[...] = 9
    assert total.item() == 3


def test_scalars_stay_pending(put):
    x = put([1, 2, 3], f32)
    with Counting() as counted:
        now = x.max()
        now += x[0] / x.sum()
    assert counted.launches == 0
    assert now.device == x.device


def test_an_integer_scalar_indexes_as_an_int(put):
    m, at = put(np.zeros((3, 2)), f32), put([0, 1, 5], i32)
    m[at.argmin()][1] = 1
    m[at[1], :][0] = 2
    m[:, at[1]] += 10
    m[tp.asarray([2], device="cpu")[0]][0] = 3
    m[at[1, ...]][0] = 99  # an array of rank 0 gives a copy
    assert m.tolist() == [[0, 11], [2, 10], [3, 10]]
    assert "abc"[at[1]] == "b" and list(range(at[2]))[: at[1]] == [0]
    with pytest.raises(IndexError, match="index 5"):
        m[at[2]]
    with pytest.raises(IndexError):
        m[m[0, 0]]


@pytest.mark.parametrize("dtype", [*DTYPES, c64])
def test_a_scalar_hashes_and_compares_as_its_number(put, dtype):
    x = put([1, 0, 1], dtype)
    assert set(x) == {0, 1} and {1: "one"}[x[0]] == "one"
    assert x[0] == Fraction(1) and x[0] != object() and x[0] != None  # noqa: E711
    assert type(x[0].item()) is type(np.ones(1, dtype).item())
    for kind in numbers.Integral, numbers.Real, numbers.Complex:
        assert isinstance(x[0], kind) == (dtype is not np.bool and isinstance(x[0].item(), kind))
    assert not np.iterable(x[0])


def test_python_computes_with_scalars(put):
    x, n = put([2.5, -0.5, np.nan], f32), put([2, 2**64 - 1], u64)
    assert [7] * n[0] == n[0] * [7] == [7, 7] and "a" * n[0] == "aa"
    assert (round(x[0]), math.floor(x[1]), math.ceil(x[0]), math.trunc(x[1])) == (2, -1, 3, 0)
    assert type(round(x[0])) is int and math.floor(n[1]) == 2**64 - 1
    assert Fraction(n[0]) == 2 and x[0].as_integer_ratio() == (5, 2) and not x[0].is_integer()
    assert f"{x[0]:.2f} {n[0]:03d}" == "2.50 002" and statistics.fmean(x[:2]) == 1
    unordered = x[2]
    assert unordered in {unordered}


def test_base_is_the_array_that_owns_the_memory(put):
    x = put(np.ones((2, 3)), f32)
    assert all(view.base is x for view in (x[1], x[1][1:], x.T.T, x.reshape(-1), x[..., 0, 0]))
    assert all(new.base is None for new in (x, x + 1, x.copy(), x[0, 0], x[[0]], x.sum(0)))


def test_an_array_is_compared_with_any_object(put):
    x = put([1, 2], i32)
    assert (x == None).tolist() == [False, False]  # noqa: E711
    assert (x != "a").tolist() == [True, True]
    assert (x < Fraction(3, 2)).tolist() == [True, False]
    with pytest.raises(TypeError):
        operator.lt(x, None)


def test_a_loop_over_elements_launches_nothing_on_the_cpu(rng):
    def smooth(a):
        for i in range(1, len(a)):
            if a[i] > 0.5:
                a[i] = a[i - 1] * 0.5 + abs(a[i] - 1) ** 1.5
        return a

    host = rng.random(200, f32)
    x = tp.asarray(host, device="cpu")
    with Counting() as counted:
        smooth(x)
    assert counted.launches == 0
    np.testing.assert_allclose(tp.to_numpy(x), smooth(host), 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_element_gives_the_bits_that_a_whole_array_does(rng, dtype):
    values = rng.integers(0, 256, (2, 6, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]
    x, y = tp.asarray(values, device="cpu")
    for name in (tp._core.unary_names + tp._core.binary_names).split():
        function = getattr(tp._core, name)
        arrays = (x, y) if "x2" in function.__text_signature__ else (x,)
        try:
            whole = tp.to_numpy(function(*arrays))
        except (TypeError, ValueError):
            continue
        singly = [tp.to_numpy(function(*elements)) for elements in zip(*arrays, strict=True)]
        np.testing.assert_array_equal(np.float64(singly), np.float64(whole), name)


@pytest.mark.parametrize("number", [np.float32(1.5), np.int8(-3), np.uint8(200), np.True_])
def test_numpys_scalars_keep_their_types_as_operands(put, number):
    host = np.arange(6, dtype=np.float32)
    x = put(host)
    x *= number
    assert_same(x, host * number)
    whole = np.arange(6, dtype=np.int8)
    assert_same(tp.where(put(whole) > 2, put(whole), number), np.where(whole > 2, whole, number))


def test_a_new_array_has_nothing_of_a_dead_one(put):
    x = put(np.arange(6, dtype=np.float32))
    view = x[:]
    view.shape = (2, 3)
    dead = weakref.ref(view)
    del view
    y = x + 1
    assert dead() is None and y.base is None and not weakref.getweakrefs(y)
    y.shape = (2, 3)
    assert_same(y, np.arange(1, 7, dtype=np.float32).reshape(2, 3))


def test_the_outcome_of_a_comparison_keeps_its_value(put):
    x = put([1.0, 2.0, 3.0])
    kept = [x[i] > x[1] for i in range(3)] + [x[0] < x[1]]
    assert not x[0] > x[1] and int((kept[-1] * x).sum()) == 6 and not x[2] < x[1]
    assert [bool(truth) for truth in kept] == [False, False, True, True]
