"""What the tests of `jit` share."""

import collections

import numpy as np
import tinplate as tp
from numpy.testing import assert_allclose
from support import f32
from tinplate._trees import flatten

Pair = collections.namedtuple("Pair", "first second")


def on_cpu(data, dtype=f32):
    return tp.asarray(data, dtype, device="cpu")


def assert_alike(got, want):
    (ours, shape), (theirs, other) = flatten(got), flatten(want)
    assert shape == other
    for x, y in zip(ours, theirs, strict=True):
        assert type(x) is type(y)
        if isinstance(x, tp.Array):
            assert (x.dtype, x.strides, x.flags.writeable) == (
                y.dtype,
                y.strides,
                y.flags.writeable,
            )
            assert_allclose(tp.to_numpy(x), tp.to_numpy(y), rtol=1e-4, atol=1e-5)
        else:
            assert x == y


def check(function, make, calls=4, replays=None):
    """Each call has new arguments. What they all gave and wrote is compared at the end."""
    jitted, ours, plain = tp.jit(function), [], []
    for call in range(calls):
        for run, log in ((jitted, ours), (function, plain)):
            args = make(np.random.default_rng(call))
            log.append((run(*args), args))
    assert_alike(ours, plain)
    assert jitted.replays == (calls - 1 if replays is None else replays), jitted.explain()
    return jitted


def line_of(function, offset):
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno + offset}:"
