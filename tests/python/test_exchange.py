"""Memory that is shared with other libraries."""

import weakref

import numpy as np
import pytest
import tinplate as tp
from support import Counting, assert_same, c64, c128, f16, f32, i32, i64, sample, u8


class Unversioned:
    """A library from before DLPack 1."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", [np.bool, u8, i64, f16, f32, c64, c128])
@pytest.mark.parametrize("wrap", [lambda a: a, Unversioned])
def test_numpy_shares_both_ways(rng, dtype, wrap):
    host = sample(rng, (5, 7), dtype)[::-1, 1::2]
    x = tp.from_dlpack(wrap(host))
    before, old = x[1].copy(), host[1].copy()
    host[1] = 1
    x[2] = 0
    assert_same(x, host)
    assert_same(before, old)
    assert not host[2].any()
    y = x.copy()
    view = np.from_dlpack(wrap(y.T[1:]))
    y[:, 1] = 1
    assert view[0].all()
    assert_same(y.T[1:], view)


def test_each_side_keeps_the_others_memory_just_long_enough():
    host = np.arange(100.0)
    alive, view = weakref.ref(host), tp.from_dlpack(host)[10:]
    del host
    assert alive() is not None
    total = view.sum()
    del view
    assert (alive(), float(total)) == (None, 4905)
    with Counting() as used:
        back = np.from_dlpack(tp.ones(1000, device="cpu") + 1)
        tp.ones(9, device="cpu").__dlpack__()
        assert back.sum() == 2000
        del back
    assert used.bytes_live == 0


def test_two_imports_of_one_array_may_overlap():
    host = np.arange(200_000)
    want = host[:-1].copy()
    tp.from_dlpack(host[1:])[...] = tp.from_dlpack(host[:-1])
    assert (host[1:] == want).all()


def test_what_is_read_only_stays_so():
    with pytest.raises(ValueError, match="read-only"):
        tp.from_dlpack(np.broadcast_to(np.ones(3), (2, 3)))[0] = 2
    repeated = tp.broadcast_to(tp.ones(3, device="cpu"), (2, 3))
    assert not np.from_dlpack(repeated).flags.writeable
    with pytest.raises(BufferError):
        repeated.__dlpack__()
    with pytest.raises(BufferError, match="aligned"):
        tp.from_dlpack(np.zeros(9, u8)[1:].view(f32))


def test_exit_with_shared_memory_is_silent(fresh):
    script = "a = np.from_dlpack(tp.ones(9, device='cpu')); x = tp.from_dlpack(np.ones(9)); a.base"
    assert fresh(script) == ""


def test_our_own_arrays_pass_on_every_device(put):
    x = put([1, 2, 3], i32)
    shared, copied = tp.from_dlpack(x[1:]), tp.from_dlpack(x, copy=True)
    shared += 10
    assert (x.tolist(), copied.tolist()) == ([1, 12, 13], [1, 2, 3])
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 12, 13]


def test_native_handles(device, put):
    x = put(np.arange(8), i32)
    if x.device.backend == "webgpu":
        with pytest.raises(ValueError, match="no native buffer"):
            tp.to_native(x)
        return
    handle, offset = tp.to_native(x[4:])
    same = tp.from_native(handle, (2, 2), i32, device=device, offset=offset, owner=x)
    same *= 2
    assert same.tolist() == [[8, 10], [12, 14]]
    assert x.tolist() == [0, 1, 2, 3, 8, 10, 12, 14]
    if x.device.backend == "cpu":
        return
    owner = tp.Queue(device)
    queue, batch = tp.Queue(device, native=owner.native), tp.Commands(device)
    batch.call(tp.kernel("kernel k(inout y: i32[n]) grid(n) { store(y[program_id(0)], 7); }"), x)
    queue.submit(batch)
    assert (queue.native, x.tolist()) == (owner.native, [7] * 8)
    assert x.device.native and x.device.native_queue


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_cuda_libraries_share_while_work_is_queued(cuda, name, own_stream):
    peer = pytest.importorskip(name)
    stream = peer.cuda.Stream(**{"non_blocking": True} if name == "cupy" else {})
    usual = peer.cuda.current_stream() if name == "torch" else peer.cuda.Stream.null
    x = tp.zeros(1 << 27, f32, device=cuda)
    chosen = stream if own_stream else usual
    with peer.cuda.stream(chosen) if name == "torch" else chosen:
        for turn in range(1, 4):
            for _ in range(20):
                x += 1
            theirs = peer.from_dlpack(x)
            for _ in range(20):
                theirs += 1
            x = tp.from_dlpack(theirs[1:])
            assert (float(x.min()), float(x.max())) == (40 * turn, 40 * turn)
        x[-1] = 5
        tp.synchronize(cuda)
        assert float(theirs[-1]) == 5


class Elsewhere:
    """A library on a device that only it can read. It copies to the host when asked to."""

    def __init__(self, kind):
        self.__dlpack_device__ = lambda: (kind, 0)

    def __dlpack__(self, *, stream, max_version, dl_device=None, copy=None):
        if (stream, dl_device) != (None, (1, 0)) or copy is False:
            raise BufferError("it must be copied")
        return np.arange(3, dtype=f32).__dlpack__(max_version=max_version)


@pytest.mark.parametrize("kind", [8, 10])  # Metal and ROCm
def test_a_producer_is_asked_to_reach_the_host(device, kind):
    x = tp.from_dlpack(Elsewhere(kind), device=device)
    assert (x.device, x.tolist()) == (tp.device(device), [0, 1, 2])
    with pytest.raises(BufferError, match="copied"):
        tp.from_dlpack(Elsewhere(kind), device=device, copy=False)


def test_a_producer_on_cuda_reaches_the_host_without_our_cuda():
    assert tp.from_dlpack(Elsewhere(2), device="cpu").tolist() == [0, 1, 2]


def test_copy_is_obeyed():
    class Copying:
        __dlpack_device__ = np.zeros(1).__dlpack_device__

        def __dlpack__(self, copy=None, **options):
            if copy is False:
                raise BufferError("it must be copied")
            return np.zeros(1).__dlpack__(**options)

    with pytest.raises(BufferError, match="copied"):
        tp.from_dlpack(Copying(), copy=False)
    host = np.zeros(3)
    fixed = np.broadcast_to(host, 3)
    shared, copied = (tp.from_dlpack(fixed, device="cpu", copy=copy) for copy in (False, True))
    host[0] = 1
    copied[1] = 2
    assert (shared.tolist(), copied.tolist()) == ([1, 0, 0], [0, 2, 0])
    np.from_dlpack(shared, copy=True)[2] = 3
    assert host.tolist() == [1, 0, 0]


def test_an_export_leaves_earlier_and_later_results_their_own_values():
    x = tp.zeros(3, device="cpu")
    twin, before = tp.zeros(3, device="cpu"), [x + 1, x.copy(), x.sum(), x[0]]
    host = np.from_dlpack(x)
    host += 5
    after = [x + 1, x.copy(), x.sum(), x[0]]
    host += 5
    assert [float(y.sum()) for y in (twin, *before, *after)] == [0, 3, 0, 0, 0, 18, 15, 15, 5]
