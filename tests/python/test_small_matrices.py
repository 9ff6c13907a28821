"""Batches of many small matrices, which tile kernels take, against NumPy's doubles."""

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, f16, f32, f64, i32
from tinplate import linalg

BATCH = (3, 47)  # enough for the kernels, and it ends within a tile
CASES = [(1, f32), (3, f32), (7, f64), (16, f32), (19, f64), (32, f32)]
each_case = pytest.mark.parametrize(("n", "dtype"), CASES)


def assert_small(errors, scales, n, dtype):
    """Each matrix's errors are a few roundings of its scale."""
    assert (abs(errors) <= (8 + n) * np.finfo(dtype).eps * scales).all()


def largest(x):
    return abs(x).max((-2, -1), keepdims=True)


def as_doubles(x, dtype):
    assert x.dtype == dtype
    return tp.to_numpy(x).astype(f64)


def definite(rng, shape, dtype):
    root = rng.standard_normal(shape)
    return (root @ root.mT + np.eye(shape[-1])).astype(dtype)


@each_case
def test_solutions_leave_small_residuals(put, rng, n, dtype):
    a = rng.standard_normal((*BATCH, n, n)).astype(dtype)
    if n > 1:
        a[0, :, 0, 0] = 0
    for shape in ((*a.shape[:-1], 1), (a.shape[1], n, 2 * n + 1)):
        b = rng.standard_normal(shape).astype(dtype)
        x = as_doubles(linalg.solve(put(a), put(b)), dtype)
        assert_small(a @ x - b, largest(abs(a) @ abs(x)), n, dtype)
    inverse = as_doubles(linalg.inv(put(a)), dtype)
    assert_small(a @ inverse - np.eye(n), largest(abs(a) @ abs(inverse)), n, dtype)


@each_case
def test_determinants(put, rng, n, dtype):
    a = rng.standard_normal((*BATCH, n, n)).astype(dtype)
    wide = a.astype(f64)
    want, condition = np.linalg.det(wide), np.linalg.cond(wide)
    assert_small(as_doubles(linalg.det(put(a)), dtype) / want - 1, condition, n, dtype)
    sign, logarithm = linalg.slogdet(put(a * dtype(2**40)))
    assert_same(sign, np.sign(want).astype(dtype))
    want = np.linalg.slogdet(wide * 2**40).logabsdet
    assert_small(as_doubles(logarithm, dtype) - want, condition + want, n, dtype)


@each_case
def test_cholesky_reads_one_triangle(put, rng, n, dtype):
    a = definite(rng, (*BATCH, n, n), dtype)
    lower = put(np.where(np.tri(n, dtype=bool), a, np.nan))
    factor = as_doubles(linalg.cholesky(lower), dtype)
    assert not np.triu(factor, 1).any()
    assert (factor.diagonal(0, -2, -1) > 0).all()
    assert_small(factor @ factor.mT - a, largest(a), n, dtype)
    assert_same(linalg.cholesky(lower.mT, upper=True), factor.mT.astype(dtype))


@each_case
def test_eigh_reads_one_triangle(put, rng, n, dtype):
    a = rng.standard_normal((*BATCH, n, n))
    turn = np.linalg.qr(a[0, 0]).Q
    a[0, :3] = [np.zeros((n, n)), np.ones((n, n)), turn * (np.arange(n) % 2) @ turn.T]
    a[1, :3] = [-np.eye(n), np.eye(n, k=1), 1 / (1 + np.add.outer(range(n), range(n)))]
    a = (a + a.mT).astype(dtype)
    lower = put(np.where(np.tri(n, dtype=bool), a, np.nan))
    want = np.linalg.eigvalsh(a.astype(f64))[..., None, :]
    values, vectors = (as_doubles(x, dtype) for x in linalg.eigh(lower))
    assert (np.diff(values) >= 0).all()
    assert_small(values[..., None, :] - want, largest(want), n, dtype)
    assert_small(a @ vectors - vectors * values[..., None, :], largest(want), n, dtype)
    assert_small(vectors.mT @ vectors - np.eye(n), 2, n, dtype)
    alone = as_doubles(linalg.eigvalsh(lower.mT, "U"), dtype)
    assert_small(alone[..., None, :] - want, largest(want), n, dtype)


@pytest.mark.heavy
def test_small_eigenvalues_of_graded_matrices_are_accurate(put, rng):
    scales = np.array([1e-4, 1, 1e-2])
    a = f32(definite(rng, (1100, 3, 3), f64) * np.outer(scales, scales))
    assert_same(linalg.eigh(put(a))[0], f32(np.linalg.eigvalsh(f64(a))), rtol=1e-5)


def test_the_eigenvalues_of_diagonal_matrices_are_exact(put, rng):
    diagonals = f32(rng.choice([0, 1, -3, 1e-9, 0.1, 7e8], (1100, 3)))
    a = put(diagonals[:, None] * np.eye(3, dtype=f32))
    assert_same(linalg.eigvalsh(a), np.sort(diagonals))
    assert_same(linalg.eigh(a)[0], np.sort(diagonals))


def test_partial_products_of_pivots_do_not_overflow(put):
    pivots = f32([[1e17, 1e17, 1e17, -1e-17], [1e-17, 1e-17, 1e-17, 1e17], [1e17] * 4, [1e-17] * 4])
    a = put(np.tile(pivots[:, None] * np.eye(4, dtype=f32), (300, 1, 1)))
    assert_same(linalg.det(a), np.tile(f32([-1e34, 1e-34, np.inf, 0]), 300), rtol=1e-6)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, f64])
def test_unusual_matrices_give_what_they_give_alone(put, rng, dtype):
    facts = np.finfo(dtype)
    for call, refuses_others in [
        (linalg.inv, False),
        (linalg.det, False),
        (lambda x: linalg.slogdet(x)[1], False),
        (lambda x: linalg.solve(x, x[..., :1]), False),
        (linalg.cholesky, True),
        (linalg.eigvalsh, True),
        (lambda x: linalg.eigh(x)[0], True),
    ]:
        a = definite(rng, (1100, 3, 3), dtype)
        a[[5, 70]] /= largest(a[[5, 70]])
        a[5] *= facts.max / 4
        a[70] *= facts.tiny * 2**10
        if not refuses_others:
            a[71, 1, 0], a[1099, 0, 2] = np.nan, np.inf
        together = call(put(a))
        for i in (4, 5, 70, 71, 1099):
            alone = tp.to_numpy(call(put(a[i])))
            noise = 100 * facts.eps * abs(alone[np.isfinite(alone)]).max(initial=0)
            assert_same(together[i], alone, rtol=100 * facts.eps, atol=noise)


@pytest.mark.heavy
def test_unsuitable_matrices_are_named(put, rng):
    a = definite(rng, (2, 550, 3, 3), f32)
    a[0, 3] *= 1e30
    for call, bad, complaint in [
        (linalg.inv, [[3, 7, 1], [1, 2, 4], [3, 7, 1]], "inv: matrix 557 of the batch is singular"),
        (lambda x: linalg.solve(x, x[0, 0, 0]), 0, "solve: matrix 557 of the batch is singular"),
        (linalg.cholesky, 1, "cholesky: matrix 557 of the batch is not positive definite"),
        (linalg.eigh, np.inf, "eigh: matrix 557 of the batch holds an infinity or a NaN"),
    ]:
        a[1, [7, 90]] = bad
        with pytest.raises(np.linalg.LinAlgError, match=complaint):
            call(put(a))
    assert_same(linalg.det(put(np.ones_like(a))), np.zeros((2, 550), f32))
    with pytest.raises(ValueError, match="incompatible"):
        linalg.solve(put(a), put(a[:, :7]))


@pytest.mark.heavy
def test_other_types_and_new_results(put, rng):
    a = rng.integers(-3, 4, (1100, 3, 3), i32) + 10 * np.eye(3, dtype=i32)
    x = put(a)
    assert_same(tp.round(linalg.det(x)), np.round(np.linalg.det(a)))
    assert_same(linalg.inv(put(a, f16)), f32(np.linalg.inv(a)), atol=1e-7)
    x = put(a, f32)
    for result in (linalg.inv(x), linalg.cholesky(x, upper=True), *linalg.eigh(x), linalg.det(x)):
        result.ravel()[:] = 7
        assert (tp.to_numpy(result) == 7).all()
    assert_same(x, f32(a))


@pytest.mark.parametrize("dtype", [f32, f64, f16, i32, np.bool_])
@pytest.mark.parametrize(
    "sides", [(2, 2, 2), (3, 3, 3), (4, 1, 4), (2, 7, 5), (9, 1, 2), (9, 16, 12), (20, 31, 32)]
)
def test_products(put, rng, sides, dtype):
    m, k, n = sides
    a = rng.integers(-3, 4, (3, 67, m, k)).astype(dtype)
    b = rng.integers(-3, 4, (3, 67, n, k)).astype(dtype)
    assert_same(put(a) @ put(b).mT, a @ b.mT)
    assert_same(put(a) @ put(b[0, 0].T), a @ b[0, 0].T)


@pytest.mark.parametrize("shape", [(6, 8, 40), (2, 3, 1, 40), (2, 130, 40)])
def test_a_batch_times_one_matrix(put, rng, shape):
    a, b = f32(rng.integers(-3, 4, shape)), f32(rng.integers(-3, 4, (1, 1, 1, 40, 50)))
    assert_same(put(a) @ put(b), a @ b)
    assert_same(put(a)[::-1] @ put(b[0, 0, 0]), a[::-1] @ b[0, 0, 0])


@pytest.mark.heavy
def test_the_work_is_one_kernel_and_a_look_at_its_flags(put, rng, fused):
    a = put(definite(rng, (1100, 3, 3), f32))
    for call in (linalg.det, linalg.cholesky, linalg.eigh):
        with Counting() as used:
            call(a)
        assert used.launches == 2


def test_one_matrix_needs_no_compiler(fresh):
    script = """
a = tp.asarray(np.eye(3) + 1, device="cpu")
tp.eval(tp.linalg.inv(a), tp.linalg.det(a[None]), tp.linalg.cholesky(a), *tp.linalg.eigh(a))
print(tp.stats()["compiles"])"""
    assert fresh(script) == "0"
