"""What several test files share."""

import gc
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tinplate as tp
from limits import as_default
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

ROOT = Path(__file__).parents[2]
KERNELS = ROOT / "examples" / "kernels"

f16, f32, f64 = np.float16, np.float32, np.float64
i8, i16, i32, i64 = np.int8, np.int16, np.int32, np.int64
c64, c128 = np.complex64, np.complex128
u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64
INTEGERS = [i8, i16, i32, i64, u8, u16, u32, u64]
FLOATS = [f16, bfloat16, f32, f64]
DTYPES = [np.bool, *INTEGERS, *FLOATS]
EPSILON = {f16: 2.0**-10, bfloat16: 2.0**-7, f32: 2.0**-23, f64: 2.0**-52}


def output(*words, **options):
    """What a command prints. It must succeed."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def example(name):
    return tp.kernel((KERNELS / f"{name}.tile").read_text())


def sample(rng, shape, dtype):
    """Small values, so that sums and products of a few are exact in every type."""
    if np.dtype(dtype).kind == "c":
        return (sample(rng, shape, f64) + 1j * sample(rng, shape, f64)).astype(dtype)
    low = 0 if np.dtype(dtype).kind in "bu" else -4
    return rng.integers(low, 2 if dtype is np.bool else 5, shape).astype(dtype)


def assert_same(got, want, rtol=0.0, atol=0.0, note=""):
    """Compares type, shape and values."""
    got, want = tp.to_numpy(got), as_default(got.device, want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), note
    if got.dtype.kind in "biu":
        assert_array_equal(got, want, err_msg=note)
    else:
        wide = c128 if got.dtype.kind == "c" else f64
        assert_allclose(got.astype(wide), want.astype(wide), rtol, atol, err_msg=note)


def assert_product(got, a, b, tolerance):
    a, b = a.astype(f64), b.astype(f64)
    got = np.asarray(got).astype(f64)
    assert got.shape == (a @ b).shape
    assert np.all(np.abs(got - a @ b) <= tolerance * (np.abs(a) @ np.abs(b)))


def softmax(xp, x, axis=-1):
    e = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return e / xp.sum(e, axis=axis, keepdims=True)


@contextmanager
def small_work_fused():
    """Small arrays take the fused kernels that large ones do."""
    tp._core.set_small_work_apart(False)
    try:
        yield
    finally:
        tp._core.set_small_work_apart(True)


class Counting:
    """How far the library's counters move within a `with` block.

    The collector is off meanwhile, since it might free the arrays of earlier tests.
    """

    def __enter__(self):
        gc.disable()
        self.before = tp.stats()
        return self

    def __exit__(self, *_):
        vars(self).update({name: n - self.before[name] for name, n in tp.stats().items()})
        gc.enable()
