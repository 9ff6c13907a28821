"""Making arrays, views, and writes."""

import copy

import numpy as np
import pytest
import tinplate as tp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import DTYPES, Counting, assert_same, f32, f64, i32, sample, u8

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)


def counting(shape):
    return np.arange(np.prod(shape, dtype=int), dtype=i32).reshape(shape)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (300, 301)])
def test_round_trip(put, rng, dtype, shape):
    host = sample(rng, shape, dtype)
    assert_same(put(host), host)


def test_a_transfer_of_many_pieces(put):
    host = np.arange(10_000_003, dtype=i32)
    assert_same(put(host), host)


def test_host_layouts_are_read_and_copied(device):
    host = counting((4, 6))
    for view in (host.T, host[::-1, ::2], host.astype(">i4")):
        assert_same(tp.asarray(view, device=device), view.astype(i32))
    x = tp.asarray(host, device=device) + 1
    host[:] = 0
    assert_same(x, counting((4, 6)) + 1)


def test_creation(device):
    assert_same(tp.zeros((2, 3), device=device), np.zeros((2, 3)))
    assert_same(tp.ones(4, u8, device=device), np.ones(4, u8))
    assert_same(tp.full((2,), -7, device=device), np.full(2, -7))
    assert_same(tp.full_like(tp.empty(3, f32, device=device), 0.1), np.full(3, 0.1, f32))
    for args in [(5,), (0,), (3, 11, 2), (4, -4, -3), (0.5, 2, 0.25), (70_000,)]:
        assert_same(tp.arange(*args, device=device), np.arange(*args))


@given(st.data(), shapes)
def test_indexing(put, data, shape):
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    host, x = counting(shape), put(counting(shape))
    assert_same(x[key], host[key])
    x[key] = -x[key]
    host[key] = -host[key]
    assert_same(x, host)


@given(st.data(), hnp.array_shapes(max_dims=4, max_side=4))
def test_reshape_is_a_view_when_numpys_is(put, data, shape):
    host, x = counting(shape), put(counting(shape))
    key = data.draw(hnp.basic_indices(shape, min_dims=1))
    order = data.draw(st.permutations(range(host[key].ndim)))
    view = host[key].transpose(order)
    first = data.draw(st.sampled_from([n for n in range(1, 65) if view.size % n == 0]))
    flat, own = view.reshape(first, -1), x[key].transpose(order).reshape(first, -1)
    assert_same(own, flat)
    own += 100
    flat += 100
    assert_same(x, host)


@pytest.mark.parametrize(
    "shape", [(3, 70_000), (70_000, 3), (513, 1025), (40, 50, 60), (5, 4, 3, 2, 7)]
)
@pytest.mark.parametrize("dtype", [u8, np.float16, f32, f64])
def test_transposes(put, rng, shape, dtype):
    host = rng.integers(0, 250, shape).astype(dtype)
    assert_same(tp.ascontiguousarray(put(host).T), host.T)


def test_the_greatest_rank(put):
    host = counting((2,) * 16 + (1,) * 16)
    assert_same(put(host).T + put(host).T.copy(), 2 * host.T)
    with pytest.raises(ValueError, match="32 axes"):
        put(np.ones((1,) * 33))


@pytest.mark.parametrize("n", [10, 300_000])
def test_writes_behave_as_numpys(put, n):
    def program(a):
        before = a * 2
        a[1:] -= a[:-1]
        a[::2] = a[1::2]
        a[...] = a[::-1]
        a[3:] = 5
        a *= a
        return a, before

    for got, want in zip(program(put(counting(n))), program(counting(n)), strict=True):
        assert_same(got, want)


def test_an_update_in_place_is_one_launch_and_takes_no_memory(put):
    x, y = put(np.ones(1 << 18), f32), put(np.ones(1 << 18), f32)
    x.device.trim()
    with Counting() as used:
        x -= 0.5 * y
    assert (used.launches, used.bytes_live, used.bytes_cached) == (1, 0, 0)
    assert_same(x, np.full(1 << 18, 0.5, f32))


def test_an_update_that_reads_other_elements(put):
    host = counting((4, 4))
    x = put(host)
    x @= x
    x += x.T
    assert_same(x, host @ host + (host @ host).T)


def test_equal_values_do_not_share_memory(device, put):
    a, b = tp.ones(3, i32, device=device), tp.ones(3, i32, device=device)
    copies = [copy.copy(a), +a, a.astype(i32), tp.array(a)]
    a[1] = 9
    for other in (b, *copies):
        assert_same(other, np.ones(3, i32))
    small = put(np.arange(7), u8)
    small[1:4] += 100
    assert small.tolist() == [0, 101, 102, 103, 4, 5, 6]


def test_numbers_and_text(put):
    assert (float(put(2.5)), int(put([7])), bool(put(0)), [1, 2, 3][put(1)]) == (2.5, 7, False, 2)
    assert repr(put([1, 2], i32)).startswith("Array([1, 2], dtype=int32, device=")
    assert f"{put(2.5):.2f}" == "2.50"
    assert [row.tolist() for row in put([[1], [2]])] == [[1], [2]]
    assert_same(np.ones(2, f32) + put([1, 2], f32), np.array([2, 3], f32))


def test_moving_between_devices(put):
    assert_same(put(counting((3, 4))).T.to_device("cpu"), counting((3, 4)).T)


def test_devices_do_not_mix(cuda):
    with pytest.raises(ValueError, match="cpu and another on cuda"):
        tp.ones(2, device="cpu") + tp.ones(2, device=cuda)


@pytest.mark.parametrize(
    "error,words,action",
    [
        (IndexError, "index 2 is out of bounds", lambda x: x[2]),
        (IndexError, "too many", lambda x: x[0, 0, 0]),
        (IndexError, "float", lambda x: x[0.5]),
        (IndexError, "axis 2", lambda x: x.sum(axis=2)),
        (ValueError, "repeated", lambda x: x.transpose(0, 0)),
        (ValueError, r"\(2, 3\) to \(4, -1\)", lambda x: x.reshape(4, -1)),
        (ValueError, "broadcast", lambda x: tp.broadcast_to(x, (2, 4))),
        (ValueError, "read-only", lambda x: tp.broadcast_to(x, (2, 2, 3)).__setitem__(0, 1)),
        (ValueError, "in place", lambda x: x[0].__iadd__(x)),
        (TypeError, "in place", lambda x: x.__itruediv__(2)),
        (ValueError, "one element", bool),
        (ValueError, "negative", lambda x: tp.zeros(-1, device=x.device)),
        (ValueError, "too big", lambda x: tp.zeros((2**32, 2**32), device=x.device)),
        (MemoryError, "out of memory", lambda x: tp.eval(tp.zeros(2**50, device=x.device))),
    ],
)
def test_mistakes_are_named_and_lose_nothing(put, error, words, action):
    x = put(counting((2, 3)))
    with pytest.raises(error, match=words):
        action(x)
    assert_same(x + 0, counting((2, 3)))


def test_setting_the_shape_changes_one_name_and_never_copies(put):
    x = put(np.arange(12), np.int32)
    view, pending = x[::2], x + 1
    for _ in range(3):
        x.shape = -1
        x.shape = 3, 4
    x[1, 0] = -1
    assert (x.shape, view.tolist(), pending.shape) == ((3, 4), [0, 2, -1, 6, 8, 10], (12,))
    with pytest.raises(AttributeError, match="cannot be set in place"):
        x.T.shape = 12
    with pytest.raises(AttributeError, match="cannot be set in place"):
        x[0, 0].shape = 1
    with pytest.raises(ValueError, match="cannot reshape"):
        x.shape = 5
