"""Times loading a model's weights, beside a plain read of the same file and other libraries.

python bench/files.py --device cuda:0 --megabytes 4096

Each load is the best of three new processes, with the file in the system's cache. "Host memory" is
how far that process's peak grew. On the CPU it includes the weights themselves.
"""

import argparse
import importlib.util
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tinplate as tp

TENSOR_BYTES = 32 << 20


def plain_read(path, device):
    piece = bytearray(2 << 20)
    with open(path, "rb", buffering=0) as file:
        while file.readinto(piece):
            pass


def their_safetensors(path, device):
    if not device.startswith("cuda"):
        return importlib.import_module("safetensors.numpy").load_file(path)
    weights = importlib.import_module("safetensors.torch").load_file(path, device)
    sys.modules["torch"].cuda.synchronize()
    return weights


# The file's suffix, and how to load it.
LOADS = {
    "One thread's read, kept nowhere": ("safetensors", plain_read),
    "tinplate, safetensors": ("safetensors", tp.load_safetensors),
    "safetensors' own package": ("safetensors", their_safetensors),
    "tinplate, .npy": ("npy", lambda path, device: tp.load(path, device=device)),
    "NumPy, .npy, to the host": ("npy", lambda path, device: np.load(path)),
    "tinplate, .npz": ("npz", lambda path, device: dict(tp.load(path, device=device))),
    "NumPy, .npz, to the host": ("npz", lambda path, device: dict(np.load(path))),
}


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(name, folder, device):
    """A small file goes first, so that imports, compiles and the device's start are not timed."""
    suffix, load = LOADS[name]
    load(folder / f"small.{suffix}", device)
    path = folder / f"large.{suffix}"
    plain_read(path, device)
    before, start = peak_bytes(), time.perf_counter()
    weights = load(path, device)
    tp.synchronize(device)
    speed = path.stat().st_size / (time.perf_counter() - start) / 1e9
    print(speed, (peak_bytes() - before) >> 20)
    return weights


def write_files(folder, device, megabytes):
    for stem, count, size in [
        ("small", 1, TENSOR_BYTES // 4),
        ("large", (megabytes << 20) // TENSOR_BYTES, TENSOR_BYTES),
    ]:
        rng = tp.random.default_rng(1, device=device)
        whole = rng.random((count, size // 4), tp.float32)
        weights = {f"layer{i}": row for i, row in enumerate(whole)}
        tp.save_safetensors(folder / f"{stem}.safetensors", weights)
        tp.save(folder / stem, whole)
        tp.savez(folder / stem, **weights)


def in_new_process(job, folder):
    printed = subprocess.check_output([sys.executable, *sys.argv, "--one", job, folder])
    return tuple(map(float, printed.split()))


def main():
    parser = argparse.ArgumentParser(description="Times loading files of weights.")
    parser.add_argument("--device", default=os.environ.get("TINPLATE_DEVICE"))
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--one", nargs=2, metavar=("JOB", "FOLDER"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    device = tp.device(options.device)
    if options.one:
        job, folder = options.one[0], Path(options.one[1])
        if job == "write":
            write_files(folder, device.id, options.megabytes)
        else:
            measure(job, folder, device.id)
        return

    print(f"{device.name}, {options.megabytes} MiB\n", flush=True)
    print("| Load | GB/s | Host memory, MiB |\n|---|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        in_new_process("write", folder)  # since a child inherits its parent's peak
        for name in LOADS:
            if "package" not in name or importlib.util.find_spec("safetensors"):
                speed, memory = max(in_new_process(name, folder) for _ in range(3))
                print(f"| {name} | {speed:.1f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
