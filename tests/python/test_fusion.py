"""The lazy graph: what fuses, what it costs, and that laziness never shows."""

import numpy as np
import pytest
import tinplate as tp
from numpy.testing import assert_allclose
from support import Counting, assert_same, example, f32, f64, i32, i64, softmax, u8

pytestmark = pytest.mark.usefixtures("fused")


def layer_norm(xp, x):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * x[0]


ONE_PASS = {
    "gelu": lambda xp, x: 0.5 * x * (1 + xp.tanh(0.8 * (x + 0.04 * x * x * x))),
    "stencil": lambda xp, x: (y := x * x)[:-2, 1:-1] + y[2:, 1:-1] - y[1:-1, :-2],
    "softmax": softmax,
    "layer_norm": layer_norm,
    "row_norms": lambda xp, x: xp.sqrt(xp.sum(x * x, axis=1)) + xp.max(x, axis=1),
    "transposed": lambda xp, x: (x + 1).T[::-1] * 2,
}


@pytest.mark.parametrize("name", ONE_PASS)
@pytest.mark.parametrize("shape", [(9, 33), (300, 1000), (600, 20_001)])
def test_one_launch_and_no_intermediates(put, rng, name, shape):
    host = rng.standard_normal(shape, f32)
    x = put(host)
    x.device.trim()
    with Counting() as used:
        y = ONE_PASS[name](tp, x)
        tp.eval(y)
    assert (used.launches, used.bytes_cached) == (1, 0)
    assert_same(y, ONE_PASS[name](np, host.astype(f64)).astype(f32), rtol=2e-5, atol=1e-5)


@pytest.mark.parametrize(
    "shape,axis", [((300_000,), 0), ((2, 200_000), 1), ((900, 300), 0), ((9, 40, 7), (0, 2))]
)
def test_softmax_in_other_directions(put, rng, shape, axis):
    host = rng.standard_normal(shape, f32)
    assert_same(
        softmax(tp, put(host), axis), softmax(np, host.astype(f64), axis).astype(f32), rtol=1e-5
    )


@pytest.mark.parametrize("dtype,columns", [(f32, 37), (f32, 40_001), (i64, 1000)])
def test_reductions_of_one_load_each_ignore_the_ragged_end(put, rng, dtype, columns):
    def spread(xp, x):
        return xp.max(x, axis=1) - xp.min(x, axis=1) + xp.sum(x + x, axis=1) + xp.sum(x, axis=1)

    host = (rng.integers(1, 9, (2, columns)) * [[1], [-1]]).astype(dtype)
    assert_same(spread(tp, put(host)), spread(np, host))


@pytest.mark.parametrize("dtype,columns", [(u8, 1237), (u8, 70), (f32, 4097), (f64, 131)])
def test_results_that_the_cpu_streams_past_its_caches(rng, dtype, columns):
    """Their rows start at every place in a cache line, and what lies between them must stay."""
    rows = 2**25 // (columns * np.dtype(dtype).itemsize) + 1
    host = rng.integers(1, 100, (rows, columns), u8).astype(dtype)
    x, y = tp.asarray(host, device="cpu"), tp.zeros((rows, columns + 2), dtype, device="cpu")
    y[:, 1:-1] = x + 1
    assert np.array_equal(tp.to_numpy(y), np.pad(host + 1, [(0, 0), (1, 1)]))
    got = x.max(axis=1, keepdims=True) - x
    assert np.array_equal(tp.to_numpy(got), host.max(axis=1, keepdims=True) - host)
    assert np.array_equal(tp.to_numpy(tp.ascontiguousarray(x.T)), host.T)


@pytest.mark.parametrize("dtype", [u8, np.int16, f32, f64])
@pytest.mark.parametrize("shape", [(129, 203), (255, 33), (17, 256)])
def test_the_cpu_transposes_whole_blocks_and_ragged_ones(rng, dtype, shape):
    copy = tp.kernel(
        """kernel copy<T>(x: T[m, n], inout y: T[m, n]) grid(1) {
            store(y[0 +: 256, 0 +: 256], load(x[0 +: 256, 0 +: 256]));
        }"""
    )
    host = rng.integers(1, 250, shape).astype(dtype)
    rows, columns = shape
    for turn_source in (True, False):
        x = tp.asarray(host.T.copy() if turn_source else host, device="cpu")
        y = tp.zeros((rows, columns) if turn_source else (columns, rows), dtype, device="cpu")
        copy(*((x.T, y) if turn_source else (x, y.T)))
        assert_same(y, host if turn_source else host.T)


def launches_for(job, *arrays):
    with Counting() as used:
        result = job(tp, *arrays)
        tp.eval(result)
    want = job(np, *(tp.to_numpy(x).astype(f64) for x in arrays))
    assert_same(result, want.astype(f32), rtol=1e-4, atol=1e-4)
    return used.launches


@pytest.mark.heavy
def test_a_layer_takes_a_launch_for_each_product_and_each_norm(put, rng):
    def layer(xp, x, up, down):
        x = x + xp.tanh(layer_norm(xp, x) @ up.T + 1) @ down.T
        return layer_norm(xp, x * 2) @ up.T

    shapes = (1, 300), (400, 300), (300, 400)
    assert launches_for(layer, *(put(rng.standard_normal(s, f32) / 9) for s in shapes)) == 5


@pytest.mark.heavy
@pytest.mark.parametrize("rows,columns", [(100, 3), (700, 1000), (4096, 70), (5000, 300)])
def test_a_vector_times_a_matrix_goes_as_its_column_sums_do(put, rng, rows, columns):
    v, m = put(rng.random(rows, f32)), put(rng.random((rows, columns), f32))
    plain = launches_for(lambda xp, m: m.sum(0), m)
    assert launches_for(lambda xp, v, m: v @ m + 1, v, m) == plain <= 2
    assert launches_for(lambda xp, m: (m.T * 2).sum(1), m) == plain


@pytest.mark.heavy
def test_writing_part_of_a_product_does_not_compute_it_twice(put, rng):
    host = rng.random((40, 30), f32)
    m, part = put(host), put(np.zeros(10), f32)
    whole = m @ m[0]
    part[...] = whole[30:]
    with Counting() as used:
        assert_same(whole, host @ host[0], rtol=1e-5)
    assert used.launches == 0
    assert_same(part, host[30:] @ host[0], rtol=1e-5)


@pytest.mark.heavy
def test_long_chains_shared_nodes_and_many_inputs(put):
    x = put([0, 1])
    for _ in range(20_000):
        x = x + 3
    assert x.tolist() == [60_000, 60_001]
    for _ in range(200):
        x = (x + x) // 2
    assert x.tolist() == [60_000, 60_001]
    assert sum(put([i, 1]) for i in range(300)).tolist() == [44_850, 300]


def test_a_dropped_graph_frees_its_inputs(put):
    with Counting() as used:
        x = put(np.ones(1000))
        for _ in range(50):
            x = x + put(np.ones(1000))
        del x
    assert used.bytes_live == 0


def test_sizes_and_scalars_do_not_recompile(put):
    with Counting() as used:
        for n in range(1, 400, 7):
            assert float(tp.sum(put(np.ones(n * 997), f32) * (n % 5) + 1)) == n * 997 * (n % 5 + 1)
    assert used.compiles <= 12


def test_a_loop_that_looks_at_its_state_does_not_redo_its_past(put):
    x = put(np.zeros(100_000), f32)
    with Counting() as used:
        for step in range(1, 60):
            x = x + 1
            assert float(tp.max(x)) == step
    assert used.compiles <= 6


def test_synchronize_runs_what_is_pending(device, put):
    y = put([1.0]) + 1
    tp.synchronize(device)
    with Counting() as used:
        assert float(y) == 2
    assert used.launches == 0


def rolls(xp, x):
    return sum(xp.roll(x, by, axis) for by in (1, -70) for axis in (0, 1))


def long_formula(xp, x):
    terms = [x, x * x]
    for i in range(80):
        terms.append(terms[-1] * terms[i // 2] + 0.01 * terms[i // 3])
    return terms[-1]


def scaled_in_place(xp, x):
    x -= 0.1 * x
    return x


def assigned(key, value):
    def program(xp, x):
        x[key] = value(xp, x)
        return x

    return program


ONE_LAUNCH = {
    "rolls": rolls,
    "pad": lambda xp, x: xp.pad(x, ((1, 2), (3, 0)), constant_values=7)[2:, 1:] * 2,
    "concat": lambda xp, x: xp.concat([x[:, 5:] * 2, x[:, :1], x.T[:, :9] + 1], axis=1).max(1),
    "stack": lambda xp, x: xp.stack([x * 2, x + 1, x * x], axis=-1).sum(-1),
    "long formula": long_formula,
    "scaled in place": scaled_in_place,
    "half from half": assigned(slice(128), lambda xp, x: 2 * x[128:]),
    "half from itself": assigned(slice(128), lambda xp, x: xp.sqrt(x[:128] + x[128:])),
    "rolled in place": assigned(..., lambda xp, x: xp.roll(x, 1, 1) + x.T),
}


@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_joins_writes_and_long_formulas_take_one_launch(put, rng, name):
    host = rng.random((256, 256), f32) / 2
    x = put(host)
    with Counting() as used:
        y = ONE_LAUNCH[name](tp, x)
        tp.eval(y)
    assert used.launches == 1
    assert_same(y, ONE_LAUNCH[name](np, host), rtol=1e-5, atol=1e-30)


def test_a_stencil_in_a_loop_takes_one_kernel_for_each_step(put, rng):
    def smooth(xp, x):
        for _ in range(30):
            x = 0.5 * x + 0.125 * rolls(xp, x)
        return x

    x = put(rng.random((200, 300), f32))
    with Counting() as used:
        assert launches_for(smooth, x) == 30
    assert used.compiles <= 2


@pytest.mark.heavy
def test_two_fields_that_share_a_term_are_stored_together(device, put, rng):
    def react(xp, u, v):
        for _ in range(4):
            eaten = u * v
            u, v = 0.1 * rolls(xp, u) - eaten, 0.1 * rolls(xp, v) + eaten
        return u + v

    u, v = (put(rng.random((200, 300), f32)) for _ in "uv")
    # Other kernels may have too few tensors for both.
    assert launches_for(react, u, v) == 4 or device.backend not in ("cpu", "cuda")


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [f32, f64])
def test_a_series_calls_one_copy_of_each_costly_function(rng, dtype):
    def series(xp, x):
        return sum(xp.sin(k * x) * xp.hypot(x.T.copy(), k) + xp.exp(-k * x) for k in range(20))

    host = rng.random((150, 150)).astype(dtype)
    host[3, 4] = 1e15  # which is no usual angle
    x = tp.asarray(host, device="cpu")
    got = tp.to_numpy(series(tp, x))
    assert np.allclose(got, series(np, host), 1e-4, 1e-3)
    assert_same(series(tp, x[:9, :9]), got[:9, :9])


@pytest.mark.heavy
def test_a_long_loop_of_sums_is_cut_into_like_pieces(rng):
    host = rng.random((300, 200), f32)
    x = tp.asarray(host, device="cpu")
    with tp.profile() as p:
        total = sum((x * k).sum(1) for k in range(120))
        tp.eval(total)
    assert len({launch.source for launch in p.launches}) <= 4 < len(p.launches)
    assert_same(total, host.sum(1) * 7140, rtol=1e-5)


@pytest.mark.heavy
def test_the_cpu_computes_a_slow_function_of_a_row_once(rng):
    m, v = (tp.asarray(rng.random(shape, f32), device="cpu") for shape in [(30, 9000), 9000])
    assert launches_for(lambda xp, m, v: xp.sin(v) * m, m, v) == 2
    assert launches_for(lambda xp, m, v: xp.sin(v)[:, None] * m, m.T.copy(), v) == 1


@pytest.mark.heavy
def test_a_long_loop_is_cut_between_its_steps(put, rng):
    def swing(xp, x):
        speed = 0 * x
        for _ in range(1000):
            speed = speed - 0.001 * x * (1 + x * x)
            x = x + 0.001 * speed
        return x + speed

    x = put(rng.random(70_000, f32))
    with Counting() as used:
        assert launches_for(swing, x) <= 100
    assert used.compiles <= 6


def test_what_is_needed_again_is_stored_in_passing(put, rng):
    a, b, c = (put(rng.random((64, 500), f32)) for _ in range(3))
    mixed = a * b + c
    rest = mixed - a
    with Counting() as used:
        tp.eval(mixed.sum(1))
        tp.eval(mixed)
    assert used.launches == 1
    assert_same(rest, tp.to_numpy(a) * tp.to_numpy(b) + tp.to_numpy(c) - tp.to_numpy(a))


def test_fusion_returns_when_a_list_of_commands_has_gone(device, put):
    x, commands = put(np.ones(100), f32), tp.Commands(device)
    commands.call(example("axpy"), 2.0, x, x.copy())
    assert launches_for(lambda xp, x: x * 2 + x, x) == 2
    del commands
    assert launches_for(lambda xp, x: x * 2 + x, x) == 1


def neighbours(xp, x):
    near = sum(xp.roll(x, by, (0, 1)) for by in [(1, 1), (0, -1), (-130, 0)])
    return near - xp.pad(x, 2, constant_values=3)[4:, 1:-3] + xp.roll(x, 1100, 1)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "shape,dtype", [((1024, 8192), u8), ((1101, 9001), i32), ((2000, 400), i32)]
)
def test_the_interior_of_a_stencil_has_a_path_of_its_own(put, rng, shape, dtype):
    host = rng.integers(0, 99, shape, dtype)
    x = put(host)
    with tp.profile() as p:
        assert_same(neighbours(tp, x), neighbours(np, host))
    assert "} else {" in p.launches[-1].source


@pytest.mark.parametrize("shape", [(700, 801), (10, 200, 300)])
def test_the_cpu_takes_a_large_stencils_thin_borders_apart(rng, shape):
    def both(xp, x):
        widths = [(0, 0)] * (x.ndim - 2) + [(1, 2), (3, 1)]
        framed = xp.pad(x[..., 2:-1, 1:-3], widths, constant_values=7)
        near = xp.roll(x, (2, -1), (-2, -1)) - framed + xp.roll(x, 1, 0)
        return near, near * x

    host = rng.integers(0, 99, shape, i32)
    x = tp.asarray(host, device="cpu")
    with tp.profile() as p:
        results = both(tp, x)
        tp.synchronize("cpu")
    for got, want in zip(results, both(np, host), strict=True):
        assert_same(got, want)
    assert len(p.launches) == 5 and "arange" not in p.launches[-1].source


@pytest.mark.heavy
@pytest.mark.parametrize("axis", [None, 0])
def test_a_reduced_stencil_has_an_interior_too(put, rng, axis):
    host = rng.integers(0, 99, (1101, 4100), i32)
    x = put(host)
    with tp.profile() as p:
        assert_same(neighbours(tp, x).max(axis), neighbours(np, host).max(axis))
        assert_same((neighbours(tp, x) * x).sum(axis), (neighbours(np, host) * host).sum(axis))
    assert "} else {" in p.launches[0].source


def test_a_stencil_computes_a_scaled_array_again(put, rng):
    host = rng.random((300, 400), f32)
    x, rate = put(host), put(0.5, f32)
    with tp.profile() as p:
        got = tp.to_numpy(neighbours(tp, rate * x))
    assert len(p.launches) == 1
    assert_allclose(got, neighbours(np, 0.5 * host), atol=1e-5)


def turned(xp, v):
    for _ in range(3):
        v = v + 0.1 * xp.stack([v[1] - v[0], v[0] * v[2], v[0] * v[1] - v[2]])
    return v


def turned_in_place(xp, v):
    v += xp.stack([v[1], v[2], v[0] * 2])
    v[:, 1:] = xp.stack([v[2, 1:], -v[1, 1:], v[0, 1:]])
    return v


def attraction(xp, v):
    gaps = v.T[None, :300] - v.T[:200, None]
    return (gaps / ((gaps * gaps).sum(-1, keepdims=True) + 1)).sum(1)


def nearest(xp, v):
    return ((v.T[:, None] - v.T[:5]) ** 2).sum(-1).min(1)


def sums_and_rows(xp, v):
    m = v.reshape(3, -1, 10)
    return xp.stack([m[0, :, 0], m[1].sum(1), (m[2] - m[2].max(1, keepdims=True)).sum(1)])


@pytest.mark.parametrize("program", [turned, attraction, nearest, sums_and_rows, turned_in_place])
def test_short_axes_are_unrolled(device, put, rng, program):
    host = rng.random((3, 60_000), f32)
    x = put(host)
    with Counting() as used:
        y = program(tp, x)
        tp.eval(y)
    assert_same(y, program(np, host), rtol=1e-4, atol=1e-4)
    # WebGPU's kernels may have too few tensors for it.
    assert used.launches == 1 or program is turned_in_place or device.backend == "webgpu"
