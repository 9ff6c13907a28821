"""__cuda_array_interface__, both ways."""

import weakref

import numpy as np
import pytest
import tinplate as tp
from support import assert_same, c64, f16, f32, i32, sample
from tinplate import _core, _cuda_interface


class Only:
    """An array's interface, with no DLPack beside it."""

    def __init__(self, array, **changes):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | changes


def test_only_arrays_on_cuda_have_it(put):
    x = put([1, 2], i32)
    assert hasattr(x, "__cuda_array_interface__") == (x.device.backend == "cuda")
    assert not hasattr(x.sum(), "__cuda_array_interface__")


@pytest.mark.parametrize("dtype", [np.bool, np.uint8, i32, f16, c64])
def test_a_description_is_followed(rng, dtype):
    """NumPy describes the host's memory in the same words, so this needs no GPU."""
    whole = sample(rng, (5, 7), dtype)
    for host in (whole.copy(), whole.copy()[::-1, 1::2].T):
        x = _core.array_at(1, 0, *_cuda_interface._layout(host.__array_interface__), host)
        x[1] = 1
        assert host[1].all() and _core.array_address(x, 0) == host.__array_interface__["data"]
        assert_same(x, host)
    alive = weakref.ref(host)
    del host
    assert alive() is not None
    del x
    assert alive() is None


@pytest.mark.parametrize(
    "change,error,words",
    [
        ({"stream": 0}, ValueError, "stream 0"),
        ({"version": 4}, ValueError, "version 4"),
        ({"mask": object()}, TypeError, "mask"),
        ({"typestr": ">f4"}, TypeError, "swapped"),
        ({"typestr": "<M8[s]"}, TypeError, "datetime"),
        ({"strides": (6,)}, ValueError, "whole elements"),
    ],
)
def test_what_cannot_be_shared_is_named(change, error, words):
    class Theirs:
        __cuda_array_interface__ = np.zeros(0, f32).__array_interface__ | change

    with pytest.raises(error, match=words):
        tp.asarray(Theirs())


def test_our_own_arrays_pass_through_it(cuda):
    x = tp.arange(12, dtype=i32, device=cuda).reshape(3, 4) + 1
    told = x.__cuda_array_interface__
    assert (told["version"], told["typestr"], told["strides"]) == (3, "<i4", None)
    assert told["stream"] == x.device.native_queue
    shared, copied = tp.asarray(Only(x[::-1, 1:])), tp.array(Only(x))
    shared[0] = 0
    assert (x[2].tolist(), copied[2].tolist()) == ([9, 0, 0, 0], [9, 10, 11, 12])
    x += 1
    assert x.__cuda_array_interface__["data"] == told["data"]
    assert x[:0].__cuda_array_interface__["data"][0] == 0
    assert tp.asarray(Only(x[:0])).shape == (0, 4)
    with pytest.raises(ValueError, match="read-only"):
        tp.asarray(Only(tp.broadcast_to(x, (1, 3, 4))))[0] = 1
    host = np.zeros((3, 4), i32)
    with pytest.raises(tp.DeviceError, match="holds an address"):
        tp.asarray(Only(x, data=(host.ctypes.data, False)))


def test_cupy_on_a_stream_of_its_own(cuda):
    cupy = pytest.importorskip("cupy")
    x = tp.zeros(1 << 27, f32, device=cuda)
    with cupy.cuda.Stream(non_blocking=True):
        for turn in range(1, 4):
            for _ in range(20):
                x += 1
            theirs = cupy.asarray(Only(x))
            for _ in range(20):
                theirs += 1
            x = tp.asarray(Only(theirs[1:]))
            assert (float(x.min()), float(x.max())) == (40 * turn, 40 * turn)


def test_pytorch(cuda):
    torch = pytest.importorskip("torch")
    x = tp.ones((3, 4), f32, device=cuda) + 1
    theirs = torch.as_tensor(Only(x.T), device=cuda)
    theirs += 1
    for ours in (tp.asarray(theirs), tp.asarray(Only(theirs))):
        ours += 1
    assert x.tolist() == theirs.T.tolist() == [[5] * 4] * 3
    assert tp.asarray(theirs.bfloat16()).dtype == tp.bfloat16


def test_numba(cuda):
    numba = pytest.importorskip("numba.cuda")
    x = tp.arange(4, dtype=f32, device=cuda) * 2
    theirs = numba.as_cuda_array(x)
    assert theirs.copy_to_host().tolist() == [0, 2, 4, 6]
    theirs.copy_to_device(f32([1, 2, 3, 4]))
    assert float(x.sum()) == 10
    assert tp.asarray(Only(numba.to_device(f32([5, 6]), numba.stream()))).tolist() == [5, 6]
