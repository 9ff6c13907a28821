"""Times the first call of each fused expression, compiling included, beside torch.compile on CUDA.

Each call has a new process and empty caches. The clock runs from when the data is on the device
until the result is.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import tinplate as tp
from cases import Case, cases

CACHES = ("TINPLATE_CACHE_DIR", "CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


def first_call(case: Case, who: str, device: str) -> float:
    hosts = [np.ones(shape, case.dtype) for shape in case.shapes]
    if who == "tinplate":
        arrays = [tp.asarray(host, device=device) for host in hosts]
        job, wait = lambda: tp.eval(case.work(tp, *arrays)), lambda: tp.synchronize(device)
    else:
        import torch

        tensors = [torch.from_numpy(host).cuda() for host in hosts]
        compiled = torch.compile(case.work)
        job, wait = lambda: compiled(torch, *tensors), torch.cuda.synchronize
    wait()
    start = time.perf_counter()
    job()
    wait()
    return time.perf_counter() - start


def in_new_process(case: Case, who: str, device: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        empty = {name: os.path.join(folder, name) for name in CACHES}
        command = [sys.executable, __file__, "--device", device, "--one", case.name, who]
        return float(subprocess.check_output(command, env=os.environ | empty))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: the best")
    parser.add_argument("--one", nargs=2, metavar=("WORK", "LIBRARY"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    device = options.device or tp.device().id
    gpu = device.startswith("cuda")
    fused = {case.name: case for case in cases(gpu, 0) if case.fusable and not case.tile}
    if options.one:
        print(first_call(fused[options.one[0]], options.one[1], device))
        return

    print(f"{tp.device(device).name}\n\n| Work | tinplate, s | torch.compile, s |\n|---|--:|--:|")
    for case in fused.values():
        ours = statistics.median(in_new_process(case, "tinplate", device) for _ in range(3))
        peer = f"{in_new_process(case, 'torch.compile', device):.1f}" if gpu else ""
        print(f"| {case.name} | {ours:.3f} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
