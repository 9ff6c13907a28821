"""CUDA C kernels."""

import struct

import numpy as np
import pytest
import tinplate as tp
from support import assert_same, f32, i32

SOURCE = """
struct Params { unsigned n; float scale; };
extern "C" __global__ void fill(float *y) { y[blockIdx.x * blockDim.x + threadIdx.x] = VALUE; }
namespace inner {
__global__ void scaled(const float *__restrict__ x, float *y, char bias, Params p) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.n) y[i] = (x ? x[i] : 1) * p.scale + bias;
}
}
template <class T, int N> __global__ void reverse(T *y) {
    extern __shared__ int room[];
    room[threadIdx.x + 20000] = y[threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = room[N - 1 - threadIdx.x + 20000];
}
"""


@pytest.fixture
def module(cuda):
    return tp.compile(SOURCE, language="cuda", device=cuda, defines={"VALUE": 2.5})


def test_an_exact_grid_writes_a_view_after_earlier_reads(cuda, module):
    assert sorted(module.kernel_names) == ["fill", "inner::scaled"]
    y = tp.zeros(1100, f32, device=cuda)
    before = y + 1
    module.kernel("fill").launch(y[3:], threads=1001)
    assert_same(y, np.r_[np.zeros(3), np.full(1001, 2.5), np.zeros(96)].astype(f32))
    assert_same(before, np.ones(1100, f32))


def test_scalars_structs_and_none(cuda, module):
    x, y = tp.arange(100, dtype=f32, device=cuda), tp.zeros(100, f32, device=cuda)
    rest = y, np.int8(3), struct.pack("If", 100, 0.5)
    module.kernel("inner::scaled").launch(x * 2, *rest, groups=(2,), group=(64,))
    assert_same(y, np.arange(100, dtype=f32) + 3)
    module.kernel("inner::scaled").launch(None, *rest, groups=(2,), group=(64,))
    assert_same(y, np.full(100, 3.5, f32))


def test_templates_local_memory_and_replay(cuda, module):
    y, commands = tp.arange(64, dtype=i32, device=cuda), tp.Commands(cuda)
    commands.launch(module.kernel("reverse<int, 64>"), y, tp.Local(81_000), threads=64, group=64)
    for _ in range(3):
        tp.Queue(cuda).submit(commands)
    assert y.tolist() == list(range(63, -1, -1))


def test_arguments_are_checked(cuda, module):
    fill, scaled, y = (
        module.kernel("fill"),
        module.kernel("inner::scaled"),
        tp.zeros(64, f32, device=cuda),
    )
    for kernel, args, words in [
        (fill, (), "takes 1 arguments"),
        (fill, (f32(1),), "is a pointer"),
        (fill, (y[::2],), "strided"),
        (fill, (np.zeros(64, f32),), "ndarray"),
        (scaled, (y, y, 3, b"12345678"), "int"),
        (scaled, (y, y, i32(3), b"12345678"), "takes i8, but its argument is i32"),
        (scaled, (y, y, y, y), "is a value"),
    ]:
        with pytest.raises(TypeError, match=words):
            kernel.launch(*args, threads=64)
    for grid, words in [
        ({"threads": 65, "group": 64}, "partial groups"),
        ({"groups": 1, "group": 2048}, "1024 threads"),
    ]:
        with pytest.raises(ValueError, match=words):
            fill.launch(y, **grid)
    with pytest.raises(ValueError, match="no kernel called `nope`"):
        module.kernel("nope")


def test_element_types_are_checked(cuda):
    source = """#include <cuda_fp16.h>
        struct Pair { float x, y; };
        __global__ void k(const volatile float4 *v, __half *h, size_t *n, char *bytes,
                          const void *any, Pair *pair) {}"""
    kernel = tp.compile(source, "cuda", cuda).kernel("k")
    right = [tp.zeros(4, t, device=cuda) for t in (f32, np.float16, np.int64, f32, i32, i32)]
    kernel.launch(*right, threads=1)
    for at in range(3):
        with pytest.raises(TypeError, match=f"parameter {at} takes .* elements"):
            kernel.launch(*right[:at], right[-1], *right[at + 1 :], threads=1)


def test_a_kernels_own_limits_are_named(cuda):
    source = """__global__ void __launch_bounds__(64) k(int *y) {
        __shared__ int own[1024];
        own[y[threadIdx.x]] = 3;
        __syncthreads();
        y[threadIdx.x] = own[y[threadIdx.x]]; }"""
    kernel, y = tp.compile(source, "cuda", cuda).kernel("k"), tp.zeros(128, i32, device=cuda)
    with pytest.raises(ValueError, match="allows this kernel 64 threads"):
        kernel.launch(y, groups=1, group=128)
    with pytest.raises(ValueError, match="bytes of shared memory"):
        kernel.launch(y, tp.Local(tp.device(cuda).local_memory), groups=1, group=64)
    kernel.launch(y, groups=1, group=64)
    assert y.tolist() == [3] * 64 + [0] * 64


def test_array_work_waits_for_a_kernel_that_lets_the_next_start_early(cuda):
    source = """__global__ void late(int *y, int value) {
    #if __CUDA_ARCH__ >= 900
        asm volatile("griddepcontrol.launch_dependents;");
    #endif
        for (long long start = clock64(); clock64() - start < 1000000;) {}
        y[threadIdx.x] = value; }"""
    late, y = tp.compile(source, "cuda", cuda).kernel("late"), tp.zeros(64, i32, device=cuda)
    sums = []
    for value in range(20):
        late.launch(y, i32(value), threads=64)
        sums.append((y + 1).sum())
        tp.eval(sums[-1])
    assert [int(s) for s in sums] == [64 * (value + 1) for value in range(20)]


def test_a_mistake_gives_its_line(cuda):
    with pytest.raises(tp.CompileError, match=r"\(2\).*nope"):
        tp.compile("__global__ void k(int *y) {\n  *y = nope;\n}", language="cuda", device=cuda)


def test_a_fault_is_reported_and_the_process_ends_quietly(cuda, fresh):
    script = """
y = tp.zeros(4, np.int32)
module = tp.compile("__global__ void k(int *y) { y[1ll << 40] = 1; }", "cuda")
module.kernel("k").launch(y, threads=1)
for action in (tp.synchronize, lambda: float(tp.ones(3).sum())):
    try:
        action()
    except tp.DeviceError as error:
        print(error)
"""
    assert fresh(script, TINPLATE_DEVICE=cuda).count("a kernel faulted") == 2


def test_a_device_names_the_language_that_it_lacks():
    with pytest.raises(ValueError, match="cpu back end cannot run cuda"):
        tp.compile(SOURCE, language="cuda", device="cpu")
