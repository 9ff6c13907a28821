"""Times ten plain loop nests on the CPU, as kernels and under Numba's `njit`, on one thread each.

A first call is timed in a new process with an empty cache, after another function has been
compiled there, so that neither library's start counts. With `--first`, it times one kernel's first
call in a new process, start and all, on any device.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import tinplate as tp

NESTS = {}
rng = np.random.default_rng(0)


def nest(arguments):
    def note(function):
        NESTS[function.__name__] = function, arguments
        return function

    return note


@nest(lambda: (*rng.random((2, 300, 300)), np.zeros((300, 300))))
def matmul(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@nest(lambda: (*rng.random((2, 400, 400)), 50))
def jacobi(a, b, steps):
    n, m = a.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = b[i, j]


@nest(lambda: (np.zeros((300, 400), np.int32), 200))
def mandelbrot(out, most):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            x = y = 0.0
            count = 0
            while count < most and x * x + y * y <= 4:
                x, y = x * x - y * y + j / 130 - 2.1, 2 * x * y + i / 130 - 1.15
                count += 1
            out[i, j] = count


@nest(lambda: (rng.random((1500, 3)), np.zeros((1500, 3))))
def gravity(place, pull):
    for i in range(len(place)):
        x = y = z = 0.0
        for j in range(len(place)):
            dx, dy = place[j, 0] - place[i, 0], place[j, 1] - place[i, 1]
            dz = place[j, 2] - place[i, 2]
            square = dx * dx + dy * dy + dz * dz + 0.01
            scale = 1 / (square * math.sqrt(square))
            x, y, z = x + dx * scale, y + dy * scale, z + dz * scale
        pull[i, 0], pull[i, 1], pull[i, 2] = x, y, z


def _sparse(rows=100_000, each=30):
    columns = rng.integers(0, rows, rows * each).astype(np.int32)
    return np.arange(rows + 1) * each, columns, rng.random(rows * each), *rng.random((2, rows))


@nest(_sparse)
def sparse_product(starts, columns, values, x, out):
    for row in range(len(out)):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += values[at] * x[columns[at]]
        out[row] = total


@nest(lambda: (*rng.integers(0, 4, (2, 1500)), np.zeros((1501, 1501), np.int64)))
def edit_distance(a, b, table):
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i, j] = i + j
            else:
                changed = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
                table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, changed)


@nest(lambda: (rng.integers(1, 100, (250, 250)).astype(np.int32),))
def shortest_paths(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])


@nest(lambda: (np.ones(3_000_000, np.bool),))
def sieve(is_prime):
    for i in range(2, len(is_prime)):
        if is_prime[i]:
            for multiple in range(i * i, len(is_prime), i):
                is_prime[multiple] = False


@nest(lambda: (rng.random(4_000_000), np.zeros(1000, np.int64)))
def histogram(x, counts):
    for value in x:
        counts[int(value * len(counts))] += 1


@nest(lambda: (rng.random(6000),))
def insertion_sort(a):
    for i in range(1, len(a)):
        value, j = a[i], i
        while j > 0 and a[j - 1] > value:
            a[j] = a[j - 1]
            j -= 1
        a[j] = value


def warm_up(x):
    for i in range(len(x)):
        x[i] += 1


def softmax(x, out):
    for row in tp.grid(len(x)):
        weights = tp.exp(x[row] - x[row].max())
        out[row] = weights / weights.sum()


def compiler(who: str):
    if who == "tinplate":
        return tp.kernel
    import numba

    return numba.njit


def timed(function, arguments):
    """The seconds of one call on copies of the arrays, and those copies."""
    own = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    start = time.perf_counter()
    function(*own)
    return time.perf_counter() - start, own


def first_call(name: str, who: str) -> float:
    if name == "softmax":
        x, out = (tp.asarray(np.ones((4096, 1000), np.float32), device=who) for _ in "xy")
        tp.synchronize(who)
        return timed(lambda: (tp.kernel(softmax)(x, out), tp.synchronize(who)), ())[0]
    compiler(who)(warm_up)(np.zeros(1 << 20))
    function, arguments = NESTS[name]
    compiled, given = compiler(who)(function), arguments()
    return timed(compiled, given)[0] - timed(compiled, given)[0]


def in_new_process(name: str, who: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        empty = dict.fromkeys(("TINPLATE_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
        words = [sys.executable, __file__, "--one", name, who]
        return float(subprocess.check_output(words, env=os.environ | empty))


def race(name: str, compiles: bool) -> list[float]:
    function, arguments = NESTS[name]
    given, both = arguments(), ("tinplate", "Numba")
    compiled = [compiler(who)(function) for who in both]
    for ours, theirs in zip(*(timed(own, given)[1] for own in compiled), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    rounds = [[timed(own, given)[0] for own in compiled] for _ in range(9)]
    times = [min(own) for own in zip(*rounds, strict=True)]
    times += [in_new_process(name, who) for who in both] if compiles else []
    print(f"{name:16}" + "".join(f"{1e3 * t:10.2f}" for t in times) + f"{times[1] / times[0]:8.2f}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--runs-only", action="store_true", help="do not time compiling")
    parser.add_argument("--first", metavar="DEVICE")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(first_call(*options.one))
    elif options.first:
        seconds = statistics.median(in_new_process("softmax", options.first) for _ in range(3))
        print(f"A first call on {options.first} takes {seconds:.3f} s")
    else:
        print("Milliseconds: tinplate's run, Numba's, then each one's compile; and the runs' ratio")
        rows = [race(name, not options.runs_only) for name in options.names or NESTS]
        means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
        print(f"{'geometric mean':16}" + "".join(f"{1e3 * t:10.2f}" for t in means), end="")
        print(f"{means[1] / means[0]:8.2f}")


if __name__ == "__main__":
    main()
