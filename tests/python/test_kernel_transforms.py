"""Calls of kernels among other work: pending, and under jit, vmap and grad."""

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, example, f32, i32, sample, softmax

ADD, AXPY, SOFTMAX = example("vector_add"), example("axpy"), example("softmax")
BOTH = tp.kernel("""
kernel both(a: f32[n], b: f32[n], out sum: f32[n], out product: f32[n]) grid(n) {
    let i = program_id(0);
    store(sum[i], load(a[i]) + load(b[i]));
    store(product[i], load(a[i]) * load(b[i]));
}""")


def launches_of(name, profile):
    return sum(launch.name == name for launch in profile.launches)


# ---- Pending calls ----


def test_a_call_runs_once_and_only_if_it_is_needed(put):
    x = put([1, 2, 3], f32)
    with Counting() as used:
        BOTH(x, x)
        total, product = BOTH(x, x[::-1])
    assert used.launches == 0
    with tp.profile() as p:
        assert (2 * product + 1).tolist() == [7, 9, 7]
        x[:] = 0
        assert total.tolist() == [4, 4, 4]
    assert launches_of("both", p) == 1


@pytest.mark.parametrize("size", [4, 10_000])
def test_a_pending_call_reads_the_values_that_it_was_given(put, size):
    x, want = put(np.arange(size), f32), np.arange(size, dtype=f32)
    first = ADD(x, x)
    x[1] = -1
    second = ADD(x, first)
    AXPY(1, first, x)
    third = ADD(x, x)
    x[1:] = ADD(x[:-1], x[:-1])
    fourth = ADD(x, x)
    x[...] = ADD(x[::-1], x) + 1
    assert_same(first, 2 * want)
    want = np.where(want == 1, 1, 3 * want)
    assert_same(second, want)
    assert_same(third, 2 * want)
    want[1:] = 2 * want[:-1]
    assert_same(fourth, 2 * want)
    assert_same(x, want[::-1] + want + 1)


def test_a_pending_output_can_be_written(put):
    total, product = BOTH(put([1, 2], f32), put([3, 4], f32))
    total[0] = 9
    AXPY(2, total, product)
    assert (total.tolist(), product.tolist()) == ([9, 6], [21, 20])


def test_a_long_chain_holds_little_memory(put):
    x = put(np.ones(100_000), f32)
    with Counting() as used:
        for _ in range(300):
            x = ADD(x, x) / 2
    assert used.bytes_live < 5 * x.nbytes and float(x.sum()) == 100_000


def test_mistakes_do_not_wait(put):
    x = put([1, 2], f32)
    with pytest.raises(tp.CompileError, match="nope"):
        tp.kernel("kernel k(x: f32[n], out y: f32[n]) grid(n) { store(y[0], nope); }")(x)
    with pytest.raises(IndexError):
        ADD(x, x[put([0, 5], i32)])


NOISY = """kernel k(x: i32[n], out y: i32[n]) grid(n) {
    let v = load(x[program_id(0)]);
    %s
    store(y[program_id(0)], v);
}"""


def test_prints_and_asserts_do_not_depend_on_the_outputs(put, device, capfd):
    shows, checks = tp.kernel(NOISY % "print(v);"), tp.kernel(NOISY % "assert(v < 3);")
    x = put([[1], [2], [3]], i32)
    shows(x[2])
    tp.vmap(lambda x: (shows(x), x)[1])(x)
    tp.synchronize(device)
    assert capfd.readouterr().out.split() == ["3", "1", "2", "3"]
    for call in (lambda: checks(x[2]), lambda: tp.vmap(lambda x: (checks(x), x)[1])(x)):
        with pytest.raises(AssertionError):
            call()
            tp.synchronize(device)


def test_a_call_on_many_arrays(put):
    names = "abcdef"
    kernel = tp.kernel(f"""kernel k({"".join(f"{n}: f32[], " for n in names)} out y: f32[]) grid(1)
        {{ store(y[], {" + ".join(f"load({n}[])" for n in names)}); }}""")
    x = put(np.arange(6), f32)
    assert float(kernel(*(x[i, ...] for i in range(6)))) == 15
    assert float(kernel(*(put(i, f32) for i in range(6)))) == 15


def test_jit_replays_calls(put):
    captured = ADD(put([1, 1], f32), put([0, 1], f32))

    @tp.jit
    def step(x):
        total, product = BOTH(x, captured)
        AXPY(1, total, x)
        return product

    x, want = put([1, 2], f32), f32([1, 2])
    for _ in range(5):
        assert_same(step(x), want * f32([1, 2]))
        want = 2 * want + f32([1, 2])
    assert step.replays >= 3
    assert_same(x, want)


# ---- Batches ----


def test_a_batch_is_one_launch(put, rng):
    x, shared = sample(rng, (7, 3, 5), f32), sample(rng, 5, f32)
    ours = put(shared)

    def f(rows):
        return BOTH(SOFTMAX(rows)[1], ours)[1] * 2

    with tp.profile() as p:
        assert_same(tp.vmap(f)(put(x)), softmax(np, x)[:, 1] * shared * 2, rtol=1e-5)
    assert launches_of("softmax", p) == launches_of("both", p) == 2  # with the first example's


@pytest.mark.heavy
def test_a_batch_writes_in_place(put, rng):
    x, y = sample(rng, (4, 6), f32), sample(rng, (6, 4), f32)

    def f(x, y):
        own = tp.ones_like(x)
        AXPY(2, x, own)
        AXPY(1, own[::2], y[1::2])
        AXPY(1, y[:-1], y[1:], B=2)
        return own

    ours = put(y)
    with tp.profile() as p:
        assert_same(tp.vmap(f, (0, 1))(put(x), ours), 2 * x + 1)
    y[1::2] += (2 * x + 1)[:, ::2].T
    y[1:] += y[:-1].copy()
    assert_same(ours, y)
    assert launches_of("axpy", p) <= 6


def test_a_kernel_is_mapped_as_it_is(put):
    x, y = put([[1, 2], [3, 4], [5, 6]], f32), put(np.ones((3, 2)), f32)
    assert tp.vmap(AXPY, (None, 0, 0))(2, x, y) is None
    assert y.tolist() == [[3, 5], [7, 9], [11, 13]]


def test_a_batch_that_writes_to_what_it_shares_is_a_loop(put):
    total = put([0, 0], f32)
    tp.vmap(lambda x: (AXPY(1, x, total), x)[1])(put([[1, 2], [3, 4], [5, 6]], f32))
    assert total.tolist() == [9, 12]


PLACES = """
fn place(x, i) { return load(x[i], -1); }
kernel places<const B in (1, 2)>(x: i32[n], shift: i64, out y: i32[n, 2]) grid(%s) {
    store(y[program_id(0), 0 +: 2], place(x, program_id(0) + shift) + i32(arange(2)));
}"""


@pytest.mark.heavy
@pytest.mark.parametrize("grid", ["n", "n, 1", "n, 1, 1"])
def test_batches_nest_whatever_the_grid_and_stay_within_each_example(put, grid):
    kernel, x = tp.kernel(PLACES % grid), np.arange(24, dtype=i32).reshape(2, 3, 4)
    want = np.concatenate([x[..., 1:], np.full((2, 3, 1), -1, i32)], -1)[..., None] + i32([0, 1])
    mapped = tp.jit(tp.vmap(tp.vmap(lambda x: kernel(x, 1))))
    for _ in range(3):
        assert_same(mapped(put(x)), want)
    assert mapped(put(x[:0])).shape == (0, 3, 4, 2)


def test_a_batch_keeps_consts_and_leaves_out_what_the_example_did(put):
    kernel = tp.kernel("""
    kernel k<const BY = 0.5, const B in (1, 2)>(x: f32[n], more: f32[n] = none, out y: f32[n])
    grid(n) {
        let i = program_id(0);
        store(y[i], BY * load(x[i]));
        if given(more) { atomic_add(y[i], load(more[i])); }
    }""")
    x = put([[2, 4], [6, 8]], f32)
    assert tp.vmap(lambda x: kernel(x, BY=1.5))(x).tolist() == [[3, 6], [9, 12]]
    assert tp.vmap(lambda x: kernel(x, x[::-1]))(x).tolist() == [[5, 4], [11, 10]]


# ---- Derivatives ----


def test_a_gradient_that_reaches_a_kernel_names_it(put):
    x = put([[1, 2]], f32)
    with pytest.raises(TypeError, match="kernel `both` has no derivative"):
        tp.grad(lambda x: BOTH(x, x)[0].sum())(x[0])
    with pytest.raises(TypeError, match="kernel `both` has no derivative"):
        tp.grad(lambda x: tp.vmap(BOTH)(x, x)[0].sum())(x)


@tp.kernel
def scale_rows(x, by, out):
    for row in tp.grid(len(x)):
        out[row] = x[row] * by[row]


@pytest.mark.heavy
def test_a_kernel_in_python_takes_every_transform(put, rng):
    def plain(x, by):
        scale_rows(x, by, out := tp.empty_like(x))
        return out

    scaled = tp.custom_vjp(plain)
    scaled.defvjp(lambda x, by: (plain(x, by), by), lambda by, g: (plain(g, by), None))
    x, by = sample(rng, (4, 3, 5), f32), sample(rng, (4, 3), f32)
    each = tp.jit(tp.vmap(tp.grad(lambda x, by: (scaled(x, by) ** 2).sum())))
    with tp.profile() as p:
        assert_same(each(put(x), put(by)), 2 * x * by[..., None] ** 2)
    assert launches_of("scale_rows", p) == 4
    for _ in range(3):
        assert_same(each(put(x + 1), put(by)), 2 * (x + 1) * by[..., None] ** 2)
    assert each.replays
    with pytest.raises(TypeError, match="kernel `scale_rows` has no derivative"):
        tp.grad(lambda x: plain(x, put(by[0])).sum())(put(x[0]))


@pytest.mark.heavy
def test_a_kernel_takes_a_derivative(put, rng):
    both = tp.custom_vjp(BOTH)
    both.defvjp(
        lambda a, b: (BOTH(a, b), (a, b)),
        lambda kept, by: tuple(ADD(by[0], BOTH(by[1], other)[1]) for other in kept[::-1]),
    )

    def loss(a, b):
        total, product = both(a, b)
        return (3 * total + product).sum()

    a, b = sample(rng, (2, 5, 4), f32)
    each = tp.jit(tp.vmap(tp.grad(loss, (0, 1))))
    for _ in range(3):
        by_a, by_b = each(put(a), put(b))
        assert_same(by_a, 3 + b)
        assert_same(by_b, 3 + a)
    assert_same(tp.grad(lambda a: tp.vmap(loss)(a, put(b)).sum())(put(a)), 3 + b)
