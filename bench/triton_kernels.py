"""The algorithms of four examples, written in Triton for `kernels.py` to time.

Like the examples, they take any sizes. Unlike them, they take only row-major arrays.
"""

import itertools
import math

import triton
import triton.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))


def tuned(warps, stages=(3,), **sizes):
    rows = itertools.product(warps, stages, *sizes.values())
    configurations = [
        triton.Config(dict(zip(sizes, row, strict=True)), num_warps=count, num_stages=depth)
        for count, depth, *row in rows
    ]
    return triton.autotune(configurations, key=[])


@tuned(warps=(4, 8, 16, 32), WIDTH=(2048, 4096, 8192, 16384))
@triton.jit
def cross_entropy(logits, labels, losses, gradient, classes, WIDTH: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    first, label = row * classes, tl.load(labels + row)
    top, total = -float("inf"), 0.0
    for start in range(0, classes, WIDTH):
        at = start + tl.arange(0, WIDTH)
        x = tl.load(logits + first + at, at < classes, -float("inf")).to(tl.float32) * LOG2_E
        top, before = tl.maximum(top, tl.max(x)), top
        total = total * tl.exp2(before - top) + tl.sum(tl.exp2(x - top))
    top += tl.log2(total)
    loss = top / LOG2_E - tl.load(logits + first + label)
    tl.store(losses + row, loss)
    for done in range(tl.cdiv(classes, WIDTH)):
        at = (tl.cdiv(classes, WIDTH) - 1 - done) * WIDTH + tl.arange(0, WIDTH)
        x = tl.load(logits + first + at, at < classes).to(tl.float32)
        tl.store(gradient + first + at, tl.exp2(x * LOG2_E - top), at < classes)
    tl.debug_barrier()
    tl.store(gradient + first + label, tl.exp(-loss) - 1)


@tuned(warps=(4, 8, 16), COUNT=(16, 32, 64, 128))
@triton.jit
def layer_norm_backward(
    dy, x, weight, mean, scale, dx, dweight, dbias, n, m, WIDTH: tl.constexpr, COUNT: tl.constexpr
):
    first, at = tl.program_id(0).to(tl.int64) * COUNT, tl.arange(0, WIDTH)
    weights = tl.load(weight + at, at < m, 0).to(tl.float32)
    own_dweight, own_dbias = tl.zeros_like(weights), tl.zeros_like(weights)
    for row in range(first, tl.minimum(first + COUNT, n)):
        given, factor = tl.load(dy + row * m + at, at < m, 0), tl.load(scale + row)
        normal = (tl.load(x + row * m + at, at < m, 0) - tl.load(mean + row)) * factor
        slope = given * weights
        change = slope - tl.sum(slope) / m - normal * (tl.sum(slope * normal) / m)
        tl.store(dx + row * m + at, change * factor, at < m)
        own_dweight += given * normal
        own_dbias += given
    tl.atomic_add(dweight + at, own_dweight, at < m, sem="relaxed")
    tl.atomic_add(dbias + at, own_dbias, at < m, sem="relaxed")


@tuned(warps=(4, 8), stages=(2, 3), SIDE=(64, 128), STEP=(64, 128))
@triton.jit
def attention(
    q, k, v, starts, out, heads, d, DEPTH: tl.constexpr, SIDE: tl.constexpr, STEP: tl.constexpr
):
    first, head, start = (
        tl.program_id(0) * SIDE,
        tl.program_id(1),
        tl.load(starts + tl.program_id(2)),
    )
    length = tl.load(starts + tl.program_id(2) + 1) - start
    if first >= length:
        return
    places, across = first + tl.arange(0, SIDE)[:, None], tl.arange(0, DEPTH)[None, :]
    base, own = (start.to(tl.int64) * heads + head) * d + across, (places < length) & (across < d)
    queries = tl.load(q + base + places * heads * d, own, 0)
    top, total = tl.full((SIDE, 1), -float("inf"), tl.float32), tl.zeros((SIDE, 1), tl.float32)
    mixed, scale = tl.zeros((SIDE, DEPTH), tl.float32), LOG2_E * tl.rsqrt(d.to(tl.float32))
    for begin in range(0, tl.minimum(first + SIDE, length), STEP):
        part = begin + tl.arange(0, STEP)
        at, inside = base + part[:, None] * heads * d, (part[:, None] < length) & (across < d)
        scores = tl.dot(queries, tl.trans(tl.load(k + at, inside, 0))) * scale
        scores = tl.where(part[None, :] <= places, scores, -float("inf"))
        top, before = tl.maximum(top, tl.max(scores, 1, keep_dims=True)), top
        weights, decay = tl.exp2(scores - top), tl.exp2(before - top)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        mixed = tl.dot(weights.to(v.dtype.element_ty), tl.load(v + at, inside, 0), mixed * decay)
    tl.store(out + base + places * heads * d, mixed / total, own)


@triton.jit
def compose(first_decay, first_gain, second_decay, second_gain):
    return first_decay * second_decay, first_gain * second_decay + second_gain


@tuned(warps=(1, 2, 4), STRETCH=(16, 32, 64, 128))
@triton.jit
def selective_scan(u, delta, a, b, c, y, n, length, STATES: tl.constexpr, STRETCH: tl.constexpr):
    channel, i, which = (
        tl.program_id(0),
        tl.program_id(1).to(tl.int64),
        tl.arange(0, STATES)[:, None],
    )
    row, rows = (i * tl.num_programs(0) + channel) * length, (i * n + which) * length
    rates = tl.load(a + channel * n + which, which < n, 0) * LOG2_E
    state = tl.zeros_like(rates)
    for start in range(0, length, STRETCH):
        time = start + tl.arange(0, STRETCH)[None, :]
        inside, step = (time < length) & (which < n), tl.load(delta + row + time, time < length, 0)
        gain = tl.load(b + rows + time, inside, 0) * (
            step * tl.load(u + row + time, time < length, 0)
        )
        decay, gain = tl.associative_scan((tl.exp2(rates * step), gain), 1, compose)
        states = decay * state + gain
        result = tl.sum(tl.load(c + rows + time, inside, 0) * states, 0, keep_dims=True)
        tl.store(y + row + time, result, time < length)
        state = tl.sum(tl.where(time == start + STRETCH - 1, states, 0), 1, keep_dims=True)


@triton.jit
def add(x, y, out, n, SIZE: tl.constexpr):
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)
