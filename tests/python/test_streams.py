"""Sinks, streams, events and batches."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, example, f32, i32, u8

BOUNDS = tp.kernel("""kernel k(x: i32[n], inout seen: i32[2]) grid(ceil_div(n, 1024)) {
    let first = load(x[0]);
    let v = load(x[program_id(0) * 1024 +: 1024], first);
    atomic_max(seen[0], max(abs(v - first)));
    atomic_max(seen[1], first);
}""")


def test_turns_run_in_the_order_reserved(device, put):
    x, log = put(np.zeros(3), i32), put(np.zeros(1), i32)
    sink, then = tp.Sink(x), tp.Commands(device)
    text = (
        "kernel k(x: i32[3], inout y: i32[1]) grid(1) { store(y[0], load(y[0]) * 7 + load(x[2])); }"
    )
    then.call(tp.kernel(text), x, log)

    def write(turn, number):
        turn.wait()[:] = number
        return turn.flush(then)

    turns = [sink.reserve() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        events = [pool.submit(write, turns[i], i % 7) for i in reversed(range(8))]
    events[0].result().wait()
    assert all(event.result().poll() for event in events)
    assert log.tolist() == [int("01234560", 7)]


def test_nobody_sees_half_a_write(put):
    x, seen = put(np.zeros(600_000), i32), put(np.zeros(2), i32)
    sink, stream = tp.Sink(x), tp.Stream(x)

    def write(number):
        with sink.reserve() as host:
            host[:] = number

    with ThreadPoolExecutor(4) as pool:
        for writing in [pool.submit(write, number) for number in range(1, 25)]:
            BOUNDS(x, seen)
            with stream.reserve() as host:
                assert host.min() == host.max()
            assert np.ptp(tp.to_numpy(x)) == 0
            writing.result()
    BOUNDS(x, seen)
    assert int(seen[0]) == 0 and int(seen[1]) >= int(x[0]) > 0


def test_a_turn_that_is_given_up_blocks_nobody_and_leaves_no_trace(put):
    whole = put(np.arange(9), u8)
    before = whole + 0
    sink = tp.Sink(whole[1:8])
    dropped, failing, ended, last = (sink.reserve() for _ in range(4))
    del dropped
    ended.end()
    with pytest.raises(KeyError), failing as host:
        host[:3] = 99
        raise KeyError
    with last as host:
        host[-1] = 70
    assert last.event is not None and failing.event is None and not host.flags.writeable
    assert whole.tolist() == [0, 1, 2, 3, 4, 5, 6, 70, 8] and before.tolist() == list(range(9))


def test_a_stream_reads_what_was_there_when_its_turn_came(put):
    x = put(np.ones((2, 3)), f32) * 2
    stream = tp.Stream(x)
    first, second = stream.reserve(), stream.reserve()
    x += 1
    with first as host:
        x += 1
        assert host.tolist() == [[3] * 3] * 2
    assert second.wait().tolist() == [[4] * 3] * 2
    with tp.Stream(x[:0]).reserve() as nothing:
        assert nothing.shape == (0, 3)


def test_mistakes_with_turns_keep_the_line(put):
    x = put(np.zeros(4), f32)
    sink = tp.Sink(x)
    first, second = sink.reserve(), sink.reserve()
    with pytest.raises(TimeoutError, match="earlier turn"):
        second.wait(0.01)
    with pytest.raises(ValueError, match="wait for a turn"):
        first.flush()
    with pytest.raises(ValueError, match="time limit"):
        first.wait(-1)
    first.wait()[0] = 1
    with pytest.raises(ValueError, match="earlier turn open"):
        second.wait()
    first.flush()
    with pytest.raises(ValueError, match="has ended"):
        first.wait()
    second.wait(60)[1] = 2
    second.flush().wait(60)
    assert x.tolist() == [1, 2, 0, 0]
    with pytest.raises(ValueError, match="nothing to flush"):
        tp.Stream(x).reserve().flush()
    with pytest.raises(TypeError, match="strided"):
        tp.Sink(x[::2])


def test_callbacks_run_in_order_and_may_use_the_library(device, put):
    x, y = put(np.ones(100_000), f32), put(np.zeros(100_000), f32)
    commands, queue, seen, done = tp.Commands(device), tp.Queue(device), [], threading.Event()
    commands.call(example("axpy"), 1.0, x, y)
    for i in range(5):
        queue.submit(commands).notify(lambda e, i=i: seen.append((i, e.poll(), float(y[-1]) > i)))
    queue.mark().notify(lambda _: done.set())
    assert done.wait(100) and seen == [(i, True, True) for i in range(5)]
    queue.wait(timeout=100)


def test_a_batch_takes_new_scalars_and_arrays_while_it_runs(device, put):
    x, y, other = put(np.ones(5000), f32), put(np.zeros(5000), f32), put(np.arange(9000), f32)
    commands, queue = tp.Commands(device), tp.Queue(device)
    for _ in range(5):
        commands.call(example("axpy"), 1.0, x, y)
    total = commands.call(example("vector_add"), x, y)
    for _ in range(3):
        queue.submit(commands)
    with Counting() as used:
        for alpha in (10, 100, 1000):
            commands.update(2, alpha=alpha)
            queue.submit(commands)
    assert (used.compiles, used.launches, len(commands)) == (0, 18, 6)
    commands.update(-1, None, other[:-5001:-1])
    queue.submit(commands)
    assert_same(y, np.full(5000, 15 + 1122 + 1004, f32))
    assert_same(total, 1 + np.arange(8999, 3999, -1, dtype=f32))


def test_a_batch_may_change_its_sizes_and_a_mistake_changes_nothing(device, put):
    x, y = put(np.ones(3000), f32), put(np.zeros(3000), f32)
    commands = tp.Commands(device)
    commands.call(example("axpy"), 2.0, x[:0], y[:0])
    tp.Queue(device).submit(commands)
    commands.update(0, x=x[4:], y=y[4:])
    for error, words, change in [
        (ValueError, r"\bn\b", {"x": x}),
        (TypeError, "no parameter called `beta`", {"beta": 1}),
        (ValueError, "overlap", {"x": y[:-4]}),
    ]:
        with pytest.raises(error, match=words):
            commands.update(0, **change)
    with pytest.raises(IndexError):
        commands.update(1, alpha=1)
    tp.Queue(device).submit(commands)
    assert y[3:5].tolist() == [0, 2] and float(y.sum()) == 2 * 2996
