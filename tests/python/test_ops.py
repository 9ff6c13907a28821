"""The operations on host arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_product, f32
from tinplate.ops import MatrixOps, VectorOps, is_available


def test_availability():
    assert (is_available(), is_available("cuda:99")) == (True, False)


@pytest.mark.parametrize("n", [0, 1, 1000, pytest.param(9_000_001, marks=pytest.mark.heavy)])
def test_vectors(device, rng, n):
    ops, (a, b) = VectorOps(device), rng.standard_normal((2, n), f32)
    results = [ops.add(a, b), ops.subtract(a, b), ops.multiply(a[::-1], b), ops.scale(a, 0.1)]
    for got, want in zip(results, [a + b, a - b, a[::-1] * b, a * 0.1], strict=True):
        assert_array_equal(got, want, strict=True)
    assert_product(ops.dot(a, b), a, b, 1e-6)


@pytest.mark.parametrize("m,k,n", [(1, 1, 1), (3, 0, 2), (0, 4, 2), (513, 257, 1025)])
def test_matrices(device, rng, m, k, n):
    ops, a, b = (
        MatrixOps(device),
        rng.standard_normal((m, k), f32),
        rng.standard_normal((n, k), f32).T,
    )
    assert_product(ops.matmul(a, b), a, b, 1e-6)
    assert_product(ops.matvec(a, b[:, 0]), a, b[:, 0], 1e-6)
    for got, want in [(ops.transpose(a), a.T), (ops.add(a, a), a + a), (ops.scale(a, -3), a * -3)]:
        assert_array_equal(got, want, strict=True)
        assert got.flags.c_contiguous and got.flags.writeable


@pytest.mark.heavy
def test_products_of_many_bands(device, rng):
    ops, a, b = MatrixOps(device), rng.standard_normal((70_001, 96), f32), rng.random((96, 5), f32)
    assert_product(ops.matmul(a, b), a, b, 1e-6)
    assert_product(ops.matvec(a, b[:, 0]), a, b[:, 0], 1e-6)


def test_mistakes(device):
    vectors, matrices, v = VectorOps(device), MatrixOps(device), np.ones(3, f32)
    for error, words, action in [
        (TypeError, "float32", lambda: vectors.add(v, np.ones(3))),
        (TypeError, "NumPy array", lambda: vectors.scale([1.0], 2)),
        (TypeError, "number", lambda: vectors.scale(v, "2")),
        (TypeError, "real number", lambda: vectors.scale(v, np.complex64(1j))),
        (TypeError, "mask", lambda: vectors.dot(v, np.ma.masked_equal(v, 1))),
        (ValueError, "same shape", lambda: vectors.dot(v, v[:2])),
        (ValueError, "2D", lambda: matrices.transpose(v)),
        (ValueError, r"\(1, 3\) and \(2,\)", lambda: matrices.matvec(v[None], v[:2])),
    ]:
        with pytest.raises(error, match=words):
            action()


def test_results_are_new_and_any_layout_will_do():
    ops, row = MatrixOps("cpu"), f32([[1, -0.0, np.inf, np.nan, 1e-45]])
    for a in (row, row.astype(">f4"), np.broadcast_to(row, (2, 5)), row[:, ::-1]):
        for got, want in [(ops.transpose(a), a.T), (ops.scale(a, 1), a)]:
            assert got.tobytes() == want.astype(f32).tobytes()
            assert got.flags.writeable and not np.shares_memory(got, a)
