"""Index arrays and masks, for reading and writing."""

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, c64, f16, f32, i8, i32, i64, sample, u8, u64


def random_key(rng, shape):
    """Some arrays, among the other kinds of index."""
    common, key, axis = tuple(rng.integers(1, 4, rng.integers(3))), [], 0
    has_mask = False
    while axis < len(shape) and rng.random() < 0.9:
        size, kind = shape[axis], rng.integers(7)
        if kind == 0:
            key.append(None)
            continue
        if kind == 1:
            key += [..., rng.integers(-shape[-1], shape[-1], common if not has_mask else ())]
            break
        axis += 1
        if kind == 2:
            key.append(int(rng.integers(-size, size)))
        elif kind == 3:
            key.append(slice(rng.integers(size), None, rng.choice([1, 2, -1])))
        elif kind == 4 and not any(isinstance(k, np.ndarray) for k in key):
            axes = shape[axis - 1 : axis + rng.integers(2)]
            key.append(rng.random(axes) < 0.5)
            axis, has_mask = axis + len(axes) - 1, True
        else:
            own = [n if rng.random() < 0.7 else 1 for n in common] * (not has_mask)
            key.append(rng.integers(-size, size, own).astype(rng.choice([i32, i64])))
    return tuple(key)


@pytest.mark.parametrize("seed", range(120))
def test_random_keys(put, seed):
    rng = np.random.default_rng(seed)
    dtype = [i32, f32, u8, c64][seed % 4]
    shape = rng.integers(2, 30 if seed % 20 == 0 else 6, rng.integers(1, 5))
    whole = sample(rng, shape, dtype)
    x_whole = put(whole)
    host, x = whole[::-1].T, x_whole[::-1].T
    key = random_key(rng, host.shape)
    own = tuple(put(k) if isinstance(k, np.ndarray) and seed % 3 else k for k in key)
    got, want = x[own], np.array(host[key])
    values = sample(rng, want.shape[seed % 2 :], dtype)
    host[key], x[own] = values, put(values)
    assert_same(x_whole, whole, note=str(key))
    assert_same(got, host[key] if tp.shares_memory(got, x) else want, note=str(key))


@pytest.mark.parametrize("n", [0, 5, 2049, 300_000])
@pytest.mark.parametrize("dtype", [np.bool, i8, f16, i64])
def test_masks(put, rng, n, dtype):
    host, mask = sample(rng, (n, 2), dtype), rng.random((n, 2)) < 0.3
    x = put(host)
    assert_same(x[put(mask)], host[mask])
    assert_same(x[put(mask[:, 0])], host[mask[:, 0]])
    for got, want in zip(tp.nonzero(x), np.nonzero(host), strict=True):
        assert_same(got, want)
    x[put(mask)] = host[mask] = 1
    assert_same(x, host)


@pytest.mark.heavy
@pytest.mark.parametrize("n", [40, 200_000])
def test_the_last_of_repeated_positions_stays(put, rng, n):
    at, values = rng.integers(0, 17, n), np.arange(n, dtype=f32)
    host = np.zeros(20, f32)
    x, sums = put(host), put(host, i32)
    host[at], x[put(at)] = values, put(values)
    assert_same(x, host)
    np.add.at(sums, put(at), 2)
    assert_same(sums, 2 * np.bincount(at, minlength=20).astype(i32))


def test_a_write_may_read_its_own_array(put):
    host = np.array([3, 0, 1, 2])
    x = put(host)
    for a in (host, x):
        a[a] = a[::-1]
        a[0], a[1] = a[1], a[0]
        a += a[a]
    assert_same(x, host)


def test_a_gather_fuses_with_its_neighbours(put, rng):
    host, at = sample(rng, (500, 64), f32), rng.integers(0, 250, 3000)
    x, rows = put(host), put(at)
    with Counting() as used:
        y = tp.sum(x[2 * rows - 300] * 3, axis=1)
        tp.eval(y)
    assert used.launches == 1
    assert_same(y, np.sum(host[2 * at - 300] * 3, axis=1))


@pytest.mark.parametrize("n,bad", [(3, 7), (3, -8), (100_000, 2**40), (3, u64(2**64 - 1))])
def test_a_bad_index_spoils_only_what_depends_on_it(put, tmp_path, n, bad):
    at = np.zeros(n, np.asarray(bad).dtype)
    at[-1] = bad
    x, kept = put(np.arange(7), f32), put(np.ones(n), f32)
    spoilt, sound = x[put(at)], x[put(at[:-1])]
    tp.eval(spoilt, sound)
    tp.synchronize(x.device)
    for action in (
        lambda: tp.to_numpy(spoilt),
        lambda: float(tp.sum(spoilt * 2) + tp.sum(sound)),
        lambda: tp.sort(spoilt),
        lambda: tp.save(tmp_path / "x.npy", spoilt),
        lambda: kept.__iadd__(x[put(at)]),
        lambda: x.__setitem__(put(at), 1),
    ):
        with pytest.raises(IndexError, match="out of bounds for an axis of size 7"):
            action()
    assert (x.tolist(), float(sound.sum()), float(kept.sum())) == (list(range(7)), 0, n)


@pytest.mark.parametrize(
    "use",
    ["x[at][:0]", "(x[at] + 1)[:0, 1].sum()", "x[at, :0]", "tp.concat([x[at][5:5], x])",
     "x[at][0, 0]", "x[at][:2] + 1", "(2 * x[at])[::2].sum()"],
)  # fmt: skip
def test_a_bad_index_that_is_sliced_away_still_raises(put, either_way, use):
    names = {"tp": tp, "x": put(np.ones((7, 2)), f32), "at": put([0, 1, 2, 9])}
    with pytest.raises(IndexError, match="index 9"):
        eval(use, names).tolist()
    names["at"][-1] = 3
    eval(use, names).tolist()


def test_a_bad_index_outlasts_many_good_ones(put):
    x = put([1, 2, 3])
    with Counting() as used:
        total = x[put([9])]
        for i in range(12):
            tp.eval(total := total + x[put([i % 3])])
        with pytest.raises(IndexError, match="index 9"):
            total.item()
        del total
    assert used.bytes_live == 0


@pytest.mark.parametrize(
    "error,words,action",
    [
        (IndexError, "integers, not f32", lambda x: x[x.astype(f32)]),
        (IndexError, "mask of shape", lambda x: x[[True, False, True]]),
        (IndexError, "do not broadcast", lambda x: x[[0, 1], [0, 1, 2]]),
        (IndexError, "size 0", lambda x: x[:0][[0]]),
        (IndexError, "str", lambda x: x["a"]),
        (ValueError, "broadcast", lambda x: x.__setitem__([0, 1], [1, 2])),
        (ValueError, "rank", lambda x: tp.take_along_axis(x, x[0], 0)),
        (TypeError, "imaginary", lambda x: x.__setitem__([0], 1j)),
    ],
)
def test_mistakes(put, error, words, action):
    x = put([[0, 1, 0], [1, 1, 0]])
    with pytest.raises(error, match=words):
        action(x)
    assert x.tolist() == [[0, 1, 0], [1, 1, 0]]


def test_add_at_keeps_subnormal_numbers(put, device):
    if not device.startswith(("cpu", "cuda")):
        pytest.skip("the device may flush subnormal numbers")
    x = put([0, 1], np.float32)
    tp.add_at(x, [0, 0, 0, 1], put([2.0**-140, 2.0**-141, 0, 2.0**-140], np.float32))
    assert x.tolist() == [3 * 2.0**-141, 1]


@pytest.mark.parametrize("values", [-0.5, [-0.5], np.float32([-0.5])], ids=repr)
def test_add_at_refuses_to_drop_fractions(put, values):
    x = put([5], np.int32)
    with pytest.raises(TypeError, match="cannot update an array of i32"):
        tp.add_at(x, [0], values)
    assert x.tolist() == [5]


@pytest.mark.parametrize(
    "dtype,shape,count,key",
    [
        (f32, (3000,), 9001, lambda at: at),
        (f32, (2**20 + 99,), 60, lambda at: at % 7 * 100_001),
        (f32, (40, 300), 99, lambda at: at),
        (f32, (40, 19), 99, lambda at: np.s_[at, 1:]),
        (f32, (5, 40, 3), 99, lambda at: np.s_[::-1, at]),
        (f32, (9, 4, 9), 99, lambda at: np.s_[at, ::2, at[::-1]]),
        (c64, (9, 4, 6), 99, lambda at: np.s_[at, 1:, ::4]),
    ],
)
def test_scatters_of_each_layout(put, rng, dtype, shape, count, key):
    host, at = sample(rng, shape, dtype), rng.integers(-shape[0], shape[0], count)
    x, values = put(host), rng.standard_normal(host[key(at)].shape).astype(dtype)
    host[key(at)], x[key(put(at))] = values, put(values)
    assert_same(x, host)
    np.add.at(host, key(at), values)
    tp.add_at(x, key(put(at)), put(values))
    assert_same(x, host, atol=1e-4)
    host[key(at)] = x[key(put(at))] = 5
    assert_same(x, host, atol=1e-4)


def test_a_scatter_waits_only_to_check_its_bounds(put):
    x, at, values = put(np.zeros(99), f32), put([5, 7, 5]), put([1, 2, 3], f32)
    with tp.profile() as p:
        x[at] = values
    assert [t.name for t in p.transfers].count("download") <= 1
    assert x[5:8].tolist() == [3, 0, 2]


@pytest.mark.parametrize("share", [0, 0.001, 0.9, 1])
def test_nonzero_of_any_density(put, rng, share):
    mask = rng.random((7, 51, 33)) < share
    for got, want in zip(tp.nonzero(put(mask)), np.nonzero(mask), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("stretch", [63, 64, 300, 5000])
def test_masks_with_long_runs(put, rng, stretch):
    host, mask = sample(rng, 20_011, f32), np.arange(20_011) // stretch % 3 != 1
    mask[rng.integers(0, mask.size, 8)] = False
    assert_same(put(host)[put(mask)], host[mask])
    assert_same(tp.flatnonzero(put(mask)), np.flatnonzero(mask))


def test_only_a_remainder_that_must_be_inside_goes_unchecked(put, fused):
    x, i = put(np.arange(5)), put([-7, 13, 5])
    assert x[i % 5].tolist() == [3, 3, 0]
    changed = i % 5
    changed[0] = 9
    for outside in i % 6, i % -9, i % put([5, 5, 6]), changed:
        with pytest.raises(IndexError):
            x[outside].tolist()
