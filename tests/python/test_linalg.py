"""Linear algebra against NumPy. On CUDA, the larger matrices are those that cuSOLVER gets."""

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, c64, c128, f16, f32, f64, i32
from tinplate import linalg
from tinplate._scalar import Scalar

TYPES = [f32, f64, c64, c128]
each_type = pytest.mark.parametrize("dtype", TYPES)
RECTANGLES = [(5, 3), (2, 3, 4), (135, 130), (2, 140, 34), (3, 130), (0, 3), (130, 0), (0, 2, 2)]
SQUARES = [(1, 1), (2, 4, 4), (2, 67, 67), (0, 0), (0, 3, 3)]


def matrices(rng, shape, dtype):
    real, imaginary = rng.standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def well_conditioned(rng, shape, dtype):
    """Its largest elements are off the diagonal, so that rows are exchanged."""
    n = shape[-1]
    return (matrices(rng, shape, dtype) / (4 * n**0.5 + 1) + np.eye(n)[rng.permutation(n)]).astype(
        dtype
    )


def adjoint(x):
    return x.conj().mT


def close(got, want):
    """To within some rounding errors of the largest element, and more for a larger matrix."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    limit = (
        (100 + 3 * max(want.shape, default=0))
        * np.finfo(want.dtype).eps
        * np.abs(want).max(initial=0)
    )
    assert np.abs(got - want).max(initial=0) <= limit


def assert_orthonormal(columns):
    products = adjoint(columns) @ columns
    close(
        products, np.broadcast_to(np.eye(products.shape[-1], dtype=products.dtype), products.shape)
    )


def on_host(results, device):
    assert all(x.device == tp.device(device) for x in results)
    return [tp.to_numpy(x) for x in results]


@each_type
def test_cholesky_reads_one_triangle(put, rng, dtype):
    for shape in SQUARES:
        root = well_conditioned(rng, shape, dtype)
        x = root @ adjoint(root)
        close(linalg.cholesky(put(np.tril(x))), np.linalg.cholesky(x))
        close(linalg.cholesky(put(np.triu(x)), upper=True), np.linalg.cholesky(x, upper=True))


@pytest.mark.heavy
@each_type
def test_qr(device, put, rng, dtype):
    for shape in RECTANGLES:
        x = matrices(rng, shape, dtype)
        for mode in ("complete", "reduced"):
            q, r = on_host(linalg.qr(put(x), mode=mode), device)
            assert (q.shape, r.shape) == tuple(part.shape for part in np.linalg.qr(x, mode))
            assert_orthonormal(q)
            assert not np.tril(r, -1).any()
            close(q @ r, x)
        close(linalg.qr(put(x), mode="r"), r)


def check_svd(device, x, full):
    u, s, vh = on_host(linalg.svd(tp.asarray(x, device=device), full_matrices=full), device)
    want = np.linalg.svd(x, full_matrices=full)
    assert (u.shape, vh.shape) == (want.U.shape, want.Vh.shape)
    close(s, want.S)
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))
    k = s.shape[-1]
    close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], x)


@pytest.mark.heavy
@each_type
def test_svd(device, put, rng, dtype):
    for shape in RECTANGLES:
        x = matrices(rng, shape, dtype)
        check_svd(device, x, True)
        check_svd(device, x, False)
        close(linalg.svdvals(put(x)), np.linalg.svdvals(x))


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, c128])
def test_svd_of_awkward_matrices(device, rng, dtype):
    x = matrices(rng, (140, 130), dtype)
    scale = np.finfo(dtype).max ** 0.7
    for awkward in (0 * x, x[:, :3] @ x[:3], x * (np.arange(130) % 7 > 0), x * scale, x / scale):
        check_svd(device, awkward, False)


@pytest.mark.heavy
@each_type
def test_eigh_reads_one_triangle(device, put, rng, dtype):
    for shape in SQUARES:
        x = matrices(rng, shape, dtype)
        x += adjoint(x)
        lower = np.where(np.tri(shape[-1], dtype=bool), x, np.nan)
        for given, triangle in ((lower, "L"), (adjoint(lower), "U")):
            values, vectors = on_host(linalg.eigh(put(given), triangle), device)
            close(values, np.linalg.eigvalsh(x))
            close(linalg.eigvalsh(put(given), triangle), values)
            assert_orthonormal(vectors)
            close(vectors * values[..., None, :], x @ vectors)


@pytest.mark.heavy
@each_type
def test_eig(device, put, rng, dtype):
    for shape in SQUARES:
        x = matrices(rng, shape, dtype)
        values, vectors = on_host(linalg.eig(put(x)), device)
        assert values.dtype == vectors.dtype == np.result_type(dtype, c64)
        close(vectors * values[..., None, :], x @ vectors)
        close(np.linalg.norm(vectors, axis=-2), np.ones_like(values.real))
        want = np.linalg.eigvals(x).astype(values.dtype)
        for got in (values, tp.to_numpy(linalg.eigvals(put(x)))):
            close(np.sort(got.real), np.sort(want.real))
            close(np.sort(got.imag), np.sort(want.imag))


@pytest.mark.heavy
@each_type
def test_solutions_inverses_and_determinants(put, rng, dtype):
    for shape in SQUARES:
        a, n = well_conditioned(rng, shape, dtype), shape[-1]
        for right in ((n,), (n, 3), (3, 1, n, 2), (n, 0)):
            b = matrices(rng, right, f32)
            close(linalg.solve(put(a), put(b)), np.linalg.solve(a, b))
        close(linalg.inv(put(a)), np.linalg.inv(a))
        close(linalg.det(put(a)), np.linalg.det(a))
        for got, want in zip(linalg.slogdet(put(2 * a)), np.linalg.slogdet(2 * a), strict=True):
            close(got, want)


@pytest.mark.heavy
def test_determinants_at_the_edges(put):
    assert_same(linalg.det(put([[2, 1], [4, 8]], i32)), 12.0)
    assert [float(x) for x in linalg.slogdet(put([[1.0, 2], [2, 4]]))] == [0, -np.inf]
    assert_same(linalg.det(put(np.ones((70, 70)))), 0.0)
    for order in ([0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 0]):
        assert_same(linalg.det(put(np.diag(f32([1e30, 1e-30])[order]))), f32(1), rtol=1e-4)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, c128])
def test_matrices_of_low_rank(put, rng, dtype):
    x = matrices(rng, (2, 40, 3), dtype) @ matrices(rng, (2, 3, 6), dtype)
    assert_same(linalg.matrix_rank(put(x)), [3, 3])
    assert_same(linalg.matrix_rank(put(x), rtol=put(f32([1e-4, 1]))), [3, 0])
    assert_same(linalg.matrix_rank(put(x), 1e3), [0, 0])
    close(linalg.pinv(put(x), rtol=None), np.linalg.pinv(x, 1e-4))
    for a in (x[0], matrices(rng, (40, 6), dtype), matrices(rng, (40, 50), dtype)):
        for b in (matrices(rng, (40,), dtype), matrices(rng, (40, 2), dtype)):
            got, want = linalg.lstsq(put(a), put(b), 1e-4), np.linalg.lstsq(a, b, 1e-4)
            assert int(got[2]) == want[2]
            for i in (0, 1, 3):
                close(got[i], want[i])


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, c128])
def test_norms(put, rng, dtype):
    x = matrices(rng, (3, 4, 5), dtype)
    for order in (None, 0, 1, 2, -1, 3.5, np.inf, -np.inf):
        close(linalg.norm(put(x), order, 1), np.linalg.norm(x, order, 1))
    for order in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        close(linalg.norm(put(x), order, (2, 0), True), np.linalg.norm(x, order, (2, 0), True))
    close(linalg.norm(put(x)), np.linalg.norm(x))
    assert_same(linalg.vector_norm(put([300, 400], f16)), f16(500))
    assert_same(linalg.vector_norm(put([], f32), ord=np.inf), f32(0))


@pytest.mark.heavy
def test_products_and_powers(put, rng):
    x, y = rng.integers(-3, 4, (2, 2, 3, 3), i32)
    assert_same(linalg.cross(put(x), put(y[0]), axis=-2), np.linalg.cross(x, y[0], axis=-2))
    assert_same(linalg.outer(put(x[0, 0]), put(y[0, 0])), np.outer(x[0, 0], y[0, 0]))
    assert_same(linalg.trace(put(x), offset=1), np.linalg.trace(x, offset=1))
    for n in (0, 1, 6):
        assert_same(linalg.matrix_power(put(x), n), np.linalg.matrix_power(x, n))
    a = well_conditioned(rng, (3, 3), f32)
    close(linalg.matrix_power(put(a), -3), np.linalg.matrix_power(a, -3))


@pytest.mark.heavy
def test_numpys_functions_reach_ours_and_operands_are_unchanged(put, rng):
    host = well_conditioned(rng, (66, 66), f32)
    x = put(host)
    inverse = np.linalg.solve(x.T, np.eye(66, dtype=f32))
    assert isinstance(inverse, tp.Array)
    close(inverse, np.linalg.inv(host.T))
    close(np.linalg.svd(x, compute_uv=False), np.linalg.svdvals(host))
    assert_same(x, host)


@pytest.mark.parametrize("n", [2, 130])
def test_unsuitable_matrices_are_named(put, capfd, n):
    good, flat = np.eye(n, dtype=f32), np.ones((n, n), f32)
    for call, x, message in [
        (linalg.inv, flat, "inv: the matrix is singular"),
        (lambda a: linalg.solve(a, good), [good, flat], "solve: matrix 1 of the batch is singular"),
        (linalg.cholesky, -good, "is not positive definite"),
        (linalg.svd, flat * np.nan, "svd: the matrix holds an infinity or a NaN"),
        (linalg.eigh, flat * np.inf, "infinity"),
        (linalg.eigvals, flat * np.nan, "NaN"),
        (linalg.det, flat[1:], "det needs square matrices"),
        (linalg.qr, flat[0], rf"qr needs matrices, but the shape is \({n},\)"),
    ]:
        with pytest.raises(np.linalg.LinAlgError, match=message) as caught:
            call(put(x))
        assert isinstance(caught.value, tp.Error)
    assert capfd.readouterr() == ("", "")


def test_bad_arguments():
    x = tp.eye(3, device="cpu")
    for call, message in [
        (lambda: linalg.solve(x, x[:2]), "incompatible"),
        (lambda: linalg.lstsq(x, x[0, :2]), "incompatible"),
        (lambda: linalg.cross(x, x[:, :2]), "size 3"),
        (lambda: linalg.outer(x, x[0]), "two vectors"),
        (lambda: linalg.norm(x, 3), "order"),
        (lambda: linalg.norm(x[0], "fro"), "order"),
        (lambda: linalg.norm(x[None], axis=(0, 1, 2)), "axes"),
        (lambda: linalg.vector_norm(x, ord="fro"), "order"),
        (lambda: linalg.matrix_rank(x, 1, rtol=1), "not both"),
        (lambda: linalg.pinv(x, 1, rtol=1), "not both"),
        (lambda: linalg.svd(x[:2], hermitian=True), "square"),
        (lambda: linalg.qr(x, "full"), "mode"),
        (lambda: linalg.eigh(x, "both"), "UPLO"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("dtype", [f32, f64, c64])
def test_norms_of_the_largest_and_least_numbers(put, dtype):
    facts = np.finfo(dtype)
    exponents = np.arange(facts.minexp, facts.maxexp - 3)
    sizes, sides = np.ldexp(1.0, exponents), np.array([3, 0, -4j if dtype is c64 else -4])
    x = put((sizes[:, None] * sides).astype(dtype))
    if dtype is not f64:  # whose squares have NumPy's range
        assert_same(linalg.norm(x, axis=1), (5 * sizes).astype(facts.dtype), rtol=2 * facts.eps)
    for order in (3, -2):
        want = (np.linalg.norm([3, 4], order) * sizes).astype(facts.dtype)
        assert_same(linalg.norm(x[:-2, ::2], order, 1), want[:-2], rtol=1e-6)
    rows = np.array([[0, 0], [np.inf, 1], [np.nan, 1], [np.inf, np.nan], [0, 1]], dtype)
    with np.errstate(all="ignore"):
        for order in (2, 3, -2):
            want = np.linalg.norm(abs(rows), order, 1)
            assert_same(linalg.norm(put(rows), order, 1), want, rtol=1e-6)


def test_the_norms_of_rows_take_one_pass(put, fused):
    x = put(np.full((8, 64), 1e-30), f32)
    with Counting() as used:
        assert_same(linalg.norm(x, axis=1), np.full(8, 8e-30, f32), rtol=1e-6)
    assert used.launches == 1


@pytest.mark.heavy
@pytest.mark.parametrize("size", [3e38, 1e25, 1e-25, 2e-38])
def test_floats_near_the_ends_of_their_range(put, size):
    a = f32([[1, 1], [1, -1]]) * f32(size)
    wide = a.astype(f64)
    assert_same(linalg.slogdet(put(a))[1], f32(np.linalg.slogdet(wide)[1]), rtol=1e-6)
    assert_same(linalg.solve(put(a), put(a[1])), f32([0, 1]))
    assert_same(linalg.lstsq(put(a), put(a[1]))[0], f32([0, 1]), atol=1e-6)
    assert_same(linalg.matrix_rank(put(a)), 2)
    for inverse in (linalg.inv, linalg.pinv):
        assert_same(inverse(put(a)), f32(np.linalg.inv(wide)), rtol=1e-5, atol=2e-39)
    unit, b = put(np.sign(a)), put(a[1])
    for x in (linalg.solve(unit, b), linalg.lstsq(unit, b)[0]):
        assert_same(x, f32([0, size]), atol=1e-6 * size)


@pytest.mark.parametrize("size", [1.7e308, 1e-310])
def test_doubles_near_the_ends_of_their_range(size):
    a = tp.asarray([[size, size], [size, -size]], device="cpu")
    x, _, rank, values = linalg.lstsq(a, a[1])
    assert int(rank) == int(linalg.matrix_rank(a)) == 2
    assert_same(x, np.array([0.0, 1]), atol=1e-12)
    assert_same(values, np.full(2, 2**0.5 * size), rtol=1e-12)
    assert int(linalg.matrix_rank(a / 2, size)) == 0


@pytest.mark.heavy
def test_what_numpy_finds_by_working_in_doubles(put):
    assert_same(linalg.det(put([[2**24 + 1, 2**24], [1, 1]], i32)), 1.0, rtol=1e-6)
    assert_same(linalg.det(put([[1e30, 1e30], [1e-30, 2e-30]], f32)), f32(1), rtol=1e-6)
    thin, flat = np.diag(f32([1, 1e-8])), f32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    for x in (thin, flat):
        close(linalg.pinv(put(x)), np.linalg.pinv(x))
        for tol in (None, 1e-10):
            assert int(linalg.matrix_rank(put(x), tol)) == np.linalg.matrix_rank(x, tol)
    powers = np.vander(np.linspace(1, 2, 2000), 6).astype(f32)
    for rcond in (None, -1, 0, 1):
        got = linalg.lstsq(put(powers), put(powers[:, 2]), rcond)
        want = np.linalg.lstsq(powers, powers[:, 2], rcond)
        assert_same(got[0], want[0], atol=1e-5)
        assert_same(got[2], want[2])


def test_a_determinant_passes_through_subnormal_numbers():
    x = tp.asarray(np.diag([1.1e-160, 1.1e-160, 1e160, 1e160]), device="cpu")
    assert_same(linalg.det(x), 1.21, rtol=1e-12)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, c64])
def test_hermitian_reads_the_lower_triangle(put, rng, dtype):
    x = matrices(rng, (2, 4, 4), dtype)
    close(linalg.svd(put(x), hermitian=True).S, np.linalg.svd(x, hermitian=True).S)
    close(linalg.pinv(put(x), hermitian=True), np.linalg.pinv(x, hermitian=True))
    assert_same(linalg.matrix_rank(put([[1, 5], [1, 1]], dtype), hermitian=True), 1)


@pytest.mark.heavy
def test_other_edges(put):
    cycle = np.roll(np.eye(5, dtype=f32), 1, 0)
    for n in (2**64 + 1, -(2**130) - 2):
        assert_same(linalg.matrix_power(put(cycle), n=n), np.linalg.matrix_power(cycle, n % 5))
    assert_same(linalg.cross(put([300, 300, 0], f16), put([300, 301, 0], f16)), f16([0, 0, 300]))
    assert_same(linalg.matrix_rank(put([np.nan, 0], f32), 5), 1)


RESULTS = """
cholesky(x), cholesky(x, upper=True), inv(x), pinv(x), solve(x, x), solve(x, x[0, 0]), det(x)
*qr(x), *qr(x[:, :2]), *qr(x[..., :2], "complete"), qr(x, "r"), *svd(x), *svd(x[:, :2], False)
*eigh(x), *eig(x), eigvals(x), *slogdet(x), *lstsq(x[0], x[1]), *lstsq(x[0, :, :2], x[1, 0])
matrix_power(x, 0), matrix_power(x.mT, 1), matrix_power(x, -1), cross(x, x, axis=1), trace(x)
norm(x, 1, (2, 0), True), matrix_norm(x[0], keepdims=True), norm(x[0], 2, None, True)
det(x[0]), *slogdet(x[0]), norm(x), norm(x[0], 1), matrix_rank(x[0]), trace(x[0])
""".strip().splitlines()


@pytest.mark.heavy
@pytest.mark.parametrize("calls", RESULTS, ids=lambda text: text[:20])
def test_results_are_new_and_row_major_or_else_scalars(put, calls):
    host = f32([np.eye(3) + 1, np.eye(3) + 2])
    x = put(host)
    theirs = eval(f"[{calls}]", vars(np.linalg) | {"x": host})
    for got, want in zip(eval(f"[{calls}]", vars(linalg) | {"x": x}), theirs, strict=True):
        assert got.shape == want.shape
        assert isinstance(got, Scalar) == (not isinstance(want, np.ndarray))
        if got.ndim:
            got.ravel()[:] = 7
            assert (tp.to_numpy(got) == 7).all()
    assert_same(x, host)
