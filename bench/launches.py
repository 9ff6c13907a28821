"""Times the host's work for one launch of a tiny kernel from Python, beside Triton's on CUDA."""

import argparse
import contextlib
import time
from collections.abc import Callable

import numpy as np
import tinplate as tp

SIZE, CALLS, ROUNDS = 1024, 500, 20

add = tp.kernel("""
kernel add<T, const B = 1024>(a: T[n], b: T[n], out c: T[n]) grid(ceil_div(n, B)) {
    let at = program_id(0) * B;
    store(c[at +: B], load(a[at +: B]) + load(b[at +: B]));
}""")


@tp.kernel
def add_in_python(a, b, c):
    for at in tp.grid(len(a), tile=1024):
        c[at] = a[at] + b[at]


def microseconds(launch: Callable[[], object], wait: Callable[[], object]) -> float:
    """The median of some rounds, each too short to fill the driver's queue."""
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            launch()
        times.append(time.perf_counter() - start)
        wait()
    return 1e6 * float(np.median(times)) / CALLS


def beside_others(report: Callable[[str, Callable[[], object]], None]) -> None:
    import cupy
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl  # where Triton looks for it

    @triton.jit
    def theirs(a, b, c, n, B: tl.constexpr):
        at = tl.program_id(0) * B + tl.arange(0, B)
        tl.store(c + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)

    a, b, c = (torch.ones(SIZE, device="cuda") for _ in range(3))
    x, y, z = (cupy.ones(SIZE, np.float32) for _ in range(3))
    for where, stream in (("", contextlib.nullcontext()), (", own stream", torch.cuda.Stream())):
        with stream:
            report(f"PyTorch's tensors{where}", lambda: add(a, b, c))
            report(f"Triton{where}", lambda: theirs[(1,)](a, b, c, SIZE, B=1024))
    report("PyTorch's tensors, to a kernel in Python", lambda: add_in_python(a, b, c))
    report("PyTorch's tensors, with the result allocated", lambda: add(a, b))
    report("CuPy's arrays", lambda: add(x, y, z))
    report("torch.add", lambda: torch.add(a, b, out=c))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: the best")
    device = tp.device(parser.parse_args().device)

    def wait() -> None:
        device_wait()
        tp.synchronize(device)

    def report(name: str, launch: Callable[[], object]) -> None:
        print(f"| {name} | {microseconds(launch, wait):.2f} |", flush=True)

    device_wait: Callable[[], object] = tuple
    print(f"{device.name}\n\n| Launch | µs |\n|---|--:|")
    a, b, c = (tp.ones(SIZE, np.float32, device=device) for _ in range(3))
    report("tinplate's arrays", lambda: add(a, b, c))
    report("tinplate's arrays, to a kernel in Python", lambda: add_in_python(a, b, c))
    report("tinplate's arrays, with the result allocated", lambda: tp.eval(add(a, b)))
    if device.backend == "cpu":
        x, y, z = (np.ones(SIZE, np.float32) for _ in range(3))
        report("NumPy's arrays", lambda: add(x, y, z))
    if device.backend == "cuda":
        import torch

        device_wait = torch.cuda.synchronize
        beside_others(report)


if __name__ == "__main__":
    main()
