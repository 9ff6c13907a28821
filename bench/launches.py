"""Times the host's work for one launch of a tiny kernel from Python, beside Triton's on CUDA."""

import argparse
import contextlib
import time
from collections.abc import Callable

import numpy as np
import tinplate as tp

SIZE, CALLS, ROUNDS = 1024, 500, 30
USUAL = contextlib.nullcontext()  # the stream

Job = tuple[Callable[[], object], contextlib.AbstractContextManager]

add = tp.kernel("""
kernel add<T, const B = 1024>(a: T[n], b: T[n], out c: T[n]) grid(ceil_div(n, B)) {
    let at = program_id(0) * B;
    store(c[at +: B], load(a[at +: B]) + load(b[at +: B]));
}""")


@tp.kernel
def add_in_python(a, b, c):
    for at in tp.grid(len(a), tile=1024):
        c[at] = a[at] + b[at]


def time_in_turns(jobs: dict[str, Job], wait: Callable[[], object]) -> dict[str, float]:
    """The median microseconds of some rounds, each too short to fill the driver's queue."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, (launch, stream) in jobs.items():
            with stream:
                start = time.perf_counter()
                for _ in range(CALLS):
                    launch()
                times[name].append(time.perf_counter() - start)
            wait()
    return {name: 1e6 * float(np.median(own)) / CALLS for name, own in times.items()}


def own_jobs(device: tp.Device) -> dict[str, Job]:
    a, b, c = (tp.ones(SIZE, np.float32, device=device) for _ in range(3))
    x, y, z = (np.ones(SIZE, np.float32) for _ in range(3))
    jobs = {
        "tinplate's arrays": (lambda: add(a, b, c), USUAL),
        "tinplate's arrays, to a kernel in Python": (lambda: add_in_python(a, b, c), USUAL),
        "tinplate's arrays, with the result allocated": (lambda: tp.eval(add(a, b)), USUAL),
    }
    if device.backend == "cpu":
        jobs["NumPy's arrays"] = (lambda: add(x, y, z), USUAL)
    return jobs


def jobs_with_others() -> dict[str, Job]:
    import cupy
    import torch
    from triton_kernels import add as theirs

    a, b, c = (torch.ones(SIZE, device="cuda") for _ in range(3))
    x, y, z = (cupy.ones(SIZE, np.float32) for _ in range(3))
    own_stream = torch.cuda.stream(torch.cuda.Stream())
    return {
        "PyTorch's tensors": (lambda: add(a, b, c), USUAL),
        "PyTorch's tensors, on another stream": (lambda: add(a, b, c), own_stream),
        "PyTorch's tensors, to a kernel in Python": (lambda: add_in_python(a, b, c), USUAL),
        "PyTorch's tensors, with the result allocated": (lambda: add(a, b), USUAL),
        "CuPy's arrays": (lambda: add(x, y, z), USUAL),
        "Triton": (lambda: theirs[(1,)](a, b, c, SIZE, SIZE=1024), USUAL),
        "torch.add": (lambda: torch.add(a, b, out=c), USUAL),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: the best")
    device = tp.device(parser.parse_args().device)
    jobs, wait = own_jobs(device), lambda: tp.synchronize(device)
    if device.backend == "cuda":
        import torch

        jobs, wait = jobs | jobs_with_others(), torch.cuda.synchronize
    print(f"{device.name}\n\n| Launch | µs |\n|---|--:|")
    for name, microseconds in time_in_turns(jobs, wait).items():
        print(f"| {name} | {microseconds:.2f} |")


if __name__ == "__main__":
    main()
