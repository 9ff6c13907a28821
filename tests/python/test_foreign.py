"""Other libraries' arrays as the arguments of kernels."""

import ctypes
import sys
import weakref

import numpy as np
import pytest
import tinplate as tp
from support import ROOT, Counting, example, f32, output

AXPY = example("axpy")


class Tabled:
    """An array whose type offers DLPack's table of C functions, and nothing else."""

    def __init__(self, host):
        self.host = host

    @staticmethod
    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))
    def give(self, tensor):
        capsule = self.host.__dlpack__(max_version=(1, 0))
        tensor[0] = python_api("PyCapsule_GetPointer", ctypes.c_void_p)(
            ctypes.py_object(capsule), b"dltensor_versioned"
        )
        return python_api("PyCapsule_SetDestructor", ctypes.c_int)(ctypes.py_object(capsule), None)


def python_api(name, result):
    function = ctypes.pythonapi[name]
    function.restype = result
    return function


TABLE = (ctypes.c_void_p * 7)(1, None, None, ctypes.cast(Tabled.give, ctypes.c_void_p))
TABLE_NAME = b"dlpack_exchange_api"
Tabled.__dlpack_c_exchange_api__ = python_api("PyCapsule_New", ctypes.py_object)(
    TABLE, TABLE_NAME, None
)


class Packed:
    """An array that has only DLPack's methods."""

    def __init__(self, host):
        self.host = host

    def __dlpack__(self, **options):
        return self.host.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.host.__dlpack_device__()


@pytest.fixture(params=["numpy", "table", "dlpack", "torch"])
def theirs(request):
    """Gives another library's array over the memory of NumPy's."""
    if request.param == "torch":
        return pytest.importorskip("torch").from_numpy
    return {"numpy": np.asarray, "table": Tabled, "dlpack": Packed}[request.param]


def test_the_hosts_arrays_are_used_in_place_and_let_go(theirs):
    x, y = np.arange(12, dtype=f32), np.ones(6, f32)
    with Counting() as used:
        AXPY(2, theirs(x[1::2]), y=theirs(y))
        AXPY(1, tp.ones(6, f32, device="cpu"), theirs(y))
    assert y.tolist() == [4, 8, 12, 16, 20, 24] and used.launches <= 3
    kept = weakref.ref(x), weakref.ref(y)
    del x, y
    assert [ref() for ref in kept] == [None, None]


def test_outputs_are_of_the_first_arrays_library(theirs):
    add, x, y = example("vector_add"), theirs(np.ones(3, f32)), theirs(np.zeros(3, f32))
    assert add(x, x, y) is y
    new = add(x, y)
    assert new.tolist() == [3, 3, 3]
    assert type(new) is (tp.Array if isinstance(x, Tabled | Packed) else type(x))
    assert type(add(tp.ones(3, f32, device="cpu"), x)) is tp.Array


def test_another_librarys_failure_to_allocate_is_raised():
    kernel = tp.kernel("kernel k(x: f32[], n: i64, out y: u8[n]) grid(1) {}")
    with pytest.raises(MemoryError, match="Unable to allocate"):
        kernel(np.ones((), f32), 1 << 60)


def test_an_input_that_overlaps_is_read_first(theirs):
    x = np.arange(5000, dtype=f32)
    AXPY(1, theirs(x[:-1]), theirs(x[1:]))
    assert x[1:].tolist() == list(range(1, 9999, 2))


def test_a_refused_call_lets_go_too(theirs):
    x = np.ones(3, f32)
    kept = weakref.ref(x)
    with pytest.raises(TypeError, match="takes arrays, numbers and types, not <class 'list'>"):
        AXPY(1, theirs(x), [1, 2, 3])
    with pytest.raises(ValueError, match="size n = 3"):
        AXPY(1, theirs(x), theirs(np.ones(4, f32)))
    del x
    assert kept() is None


def test_what_cannot_be_used_in_place_is_refused():
    x = np.ones(3, f32)
    for y, error, message in [
        (np.broadcast_to(x.copy(), 3), ValueError, "read-only"),
        (np.ma.masked_array(x), TypeError, "mask"),
        (x.astype(">f4"), TypeError, "in place"),
        (np.array(["a"]), TypeError, "in place"),
    ]:
        with pytest.raises(error, match=message):
            AXPY(1, x, y)
    with pytest.raises(TypeError, match="only a direct call"):
        tp.Commands("cpu").call(AXPY, 1, x, x.copy())


def test_jit_never_replays_a_write_to_anothers_array():
    y = np.zeros(2, f32)
    step = tp.jit(lambda x: AXPY(1, x, y))
    for _ in range(4):
        step(tp.ones(2, f32, device="cpu"))
    assert y.tolist() == [4, 4]


def test_what_pytorchs_memory_does_not_say_is_not_lost():
    torch = pytest.importorskip("torch")
    x, y = torch.nn.Parameter(torch.ones(3)), torch.zeros(3)
    with pytest.raises(TypeError, match="gradient"):
        AXPY(1, x, y)
    with pytest.raises(TypeError, match="resolve_neg"):
        AXPY(1, torch.ones(3, dtype=torch.complex64).conj().imag, y)
    with torch.no_grad():
        AXPY(1, x, y)
    assert y.tolist() == [1, 1, 1]


def test_the_example():
    pytest.importorskip("torch")
    assert "agree" in output(sys.executable, ROOT / "examples" / "torch_kernel.py")


# ---- On CUDA ----

# It takes some milliseconds, and only then adds x to y.
LATE = """kernel late<%s>(x: f32[n], inout y: f32[n]) grid(n) {
    var v = program_id(0);
    for i in range(2000000) { v = v * 3 + (v >> 7) + i; }
    let i = program_id(0);
    store(y[i], load(y[i]) + load(x[i]) + f32(v == 1));
}"""


class Peer:
    """PyTorch or CuPy, with a stream that is in order with no other."""

    def __init__(self, name, is_default):
        self.module = peer = pytest.importorskip(name)
        if name == "torch":
            self.stream = peer.cuda.default_stream() if is_default else peer.cuda.Stream()
            self.current, self.is_idle = peer.cuda.stream(self.stream), self.stream.query
            self.ones = lambda n: peer.ones(n, device="cuda")
        else:
            self.stream = peer.cuda.Stream.null if is_default else peer.cuda.Stream(False, True)
            self.current, self.is_idle = self.stream, lambda: self.stream.done
            self.ones = lambda n: peer.ones(n, f32)


@pytest.mark.parametrize("name", ["torch", "cupy"])
@pytest.mark.parametrize("is_default", [True, False])
@pytest.mark.parametrize("beside", ["nothing", "ours", "overlap", "tuning"])
def test_a_launch_is_in_order_with_the_current_stream(cuda, name, is_default, beside):
    peer = Peer(name, is_default)
    late = tp.kernel(LATE % ("const B in (1, 2)" if beside == "tuning" else ""))
    with peer.current:
        for is_warm in (False, True):
            long, y = peer.ones(1 << 27), peer.ones(64)
            x = {"ours": tp.ones(64, f32, device=cuda), "overlap": y}.get(beside, peer.ones(64))
            tp.synchronize(cuda)
            for _ in range(20):
                long += 1
            y += long[:64]
            late(x, y)
            assert not (is_warm and peer.is_idle())
            assert (y + 1).tolist() == [45 if beside == "overlap" else 24] * 64


@pytest.mark.parametrize("is_default", [True, False])
def test_reports_from_anothers_stream_are_waited_for(cuda, is_default, capfd):
    peer = Peer("torch", is_default)
    late = tp.kernel(LATE[:-1] % "" + 'if i == 3 { print("at", i, v == 1); } assert(v == 1); }')
    with peer.current:
        late(peer.ones(4), peer.ones(4))
    with pytest.raises(AssertionError):
        tp.synchronize(cuda)
    assert capfd.readouterr().out == "at 3 False\n"


def test_pytorch_captures_a_launch_in_its_graph(cuda):
    torch = pytest.importorskip("torch")
    x, y = torch.ones(100, device="cuda"), torch.zeros(100, device="cuda")
    AXPY(1, x, y)
    assert example("vector_add")(x, y).is_cuda
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        AXPY(1, x, y)
        y.copy_(example("vector_add")(y, y))
    graph.replay()
    graph.replay()
    assert y.tolist() == [10] * 100
