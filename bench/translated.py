"""Times two kernels in Metal's language beside the same ones in CUDA C, on a CUDA device."""

import numpy as np
import tinplate as tp
from compare import median_seconds

# One text for both languages, which the macros below tell apart.
SOURCE = """
KERNEL add(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, VALUE(n) THREAD) {
    if (X < n) c[X] = a[X] + b[X];
}

KERNEL matmul(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, VALUE(n) THREAD) {
    SHARED float left[16][16], right[16][16];
    float total = 0;
    for (unsigned p = 0; p < n; p += 16) {
        left[OWN.y][OWN.x] = Y < n && p + OWN.x < n ? a[Y * n + p + OWN.x] : 0;
        right[OWN.y][OWN.x] = X < n && p + OWN.y < n ? b[(p + OWN.y) * n + X] : 0;
        BARRIER;
        for (unsigned i = 0; i < 16; i++) total += left[OWN.y][i] * right[i][OWN.x];
        BARRIER;
    }
    if (Y < n && X < n) c[Y * n + X] = total;
}
"""
MACROS = {
    "msl": {
        "KERNEL": "kernel void",
        "GLOBAL": "device",
        "SHARED": "threadgroup",
        "VALUE(n)": "constant uint &n",
        "THREAD": ", uint2 at [[thread_position_in_grid]],"
        " uint2 OWN [[thread_position_in_threadgroup]]",
        "X": "at.x",
        "Y": "at.y",
        "BARRIER": "metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup)",
    },
    "cuda": {
        "KERNEL": "__global__ void",
        "GLOBAL": "",
        "SHARED": "__shared__",
        "VALUE(n)": "unsigned n",
        "THREAD": "",
        "OWN": "threadIdx",
        "X": "(blockIdx.x * blockDim.x + threadIdx.x)",
        "Y": "(blockIdx.y * blockDim.y + threadIdx.y)",
        "BARRIER": "__syncthreads()",
    },
}


def race(name, a, n, **grid) -> None:
    jobs, results = {}, []
    for language, macros in MACROS.items():
        defines = "".join(f"#define {macro} {text}\n" for macro, text in macros.items())
        kernel, c = tp.compile(defines + SOURCE, language, "cuda").kernel(name), tp.empty_like(a)
        jobs[language] = lambda kernel=kernel, c=c: kernel.launch(a, a, c, np.uint32(n), **grid)
        results.append(c)
    times = median_seconds(jobs, 10, lambda: tp.synchronize("cuda"))
    if not tp.all(results[0] == results[1]):
        raise SystemExit(f"{name}: the two languages disagree")
    print(f"| {name} | {times['msl'] * 1e3:.3f} | {times['cuda'] / times['msl']:.2f} |")


if __name__ == "__main__":
    x = tp.sin(tp.arange(1 << 28, dtype=tp.float32, device="cuda"))
    print("| Kernel | MSL, ms | CUDA C's time over that |\n|---|--:|--:|")
    race("add", x, x.size, threads=x.size, group=256)
    race("matmul", x[: 4096**2], 4096, groups=(256, 256), group=(16, 16))
