"""Times whole array programs beside `jax.jit`, and CuPy or NumPy, on the same source.

Each time is the median of seven rounds, taken in turns, by the wall clock, up to an idle device.
"""

import argparse
import math
import os
import time

import numpy as np
import tinplate as tp
from compare import median_seconds

rng = np.random.default_rng(0)


def values(*shape, dtype=np.float32):
    return rng.random(shape, dtype) - dtype(0.5)


def waves(xp, height):
    """Leapfrog steps of the wave equation, with fixed edges."""
    before = height
    for _ in range(20):
        p = xp.pad(height, 1)
        bend = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * height
        before, height = height, 2 * height - before + 0.2 * bend
    return height


def reactions(xp, u, v):
    """The Gray-Scott model on a torus."""

    def spread(a):
        return sum(xp.roll(a, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * a

    for _ in range(20):
        eaten = u * v * v
        u, v = u + 0.2 * spread(u) - eaten + 0.04 * (1 - u), v + 0.1 * spread(v) + eaten - 0.1 * v
    return u


def pendulums(xp, state):
    """Midpoint steps of many damped pendulums."""

    def slope(s):
        return xp.stack([s[1], -xp.sin(s[0]) - 0.1 * s[1]])

    for _ in range(40):
        state = state + 0.01 * slope(state + 0.005 * slope(state))
    return state


def escape_times(xp, a, b):
    """The Mandelbrot set."""
    x, y, count = 0 * a, 0 * b, 0 * a
    for _ in range(50):
        inside = x * x + y * y < 4
        x, y = xp.where(inside, x * x - y * y + 3 * a, x), xp.where(inside, 2 * x * y + 2 * b, y)
        count = count + inside
    return count


def k_means(xp, points):
    centres, labels = points[:16], xp.arange(16)
    for _ in range(10):
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        members = (nearest[:, None] == labels).astype(points.dtype)
        centres = (members.T @ points) / members.sum(0)[:, None]
    return centres


def logistic_regression(xp, x, y):
    weights = 0 * x[0]
    for _ in range(20):
        errors = 1 / (1 + xp.exp(-(x @ weights))) - (y > 0)
        weights = weights - (errors @ x) / len(y)
    return weights


def programs(side):
    """Each program and a function that makes its inputs."""
    return {
        "waves": (waves, lambda: [values(side, side)]),
        "reactions": (reactions, lambda: [values(side, side) / 9 + mean for mean in (0.9, 0.1)]),
        "pendulums": (pendulums, lambda: [values(2, side * side // 4)]),
        "escape times": (escape_times, lambda: [values(side, side) for _ in "ab"]),
        "k-means": (k_means, lambda: [values(side * side // 16, 8)]),
        "logistic regression": (
            logistic_regression,
            lambda: [values(side * side // 64, 256), values(side * side // 64)],
        ),
    }


def jobs_for(program, hosts, device):
    """For each library, a function that runs the program to its end and returns the result."""
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    ours, theirs = [tp.asarray(h, device=device) for h in hosts], list(map(jax.numpy.array, hosts))
    compiled = jax.jit(lambda *arrays: program(jax.numpy, *arrays))

    def tinplate():
        result = program(tp, *ours)
        tp.synchronize(device)
        return result

    jobs = {"tinplate": tinplate, "jax.jit": lambda: compiled(*theirs).block_until_ready()}
    if device == "cpu":
        return jobs | {"NumPy": lambda: program(np, *hosts)}
    import cupy

    copies = list(map(cupy.array, hosts))
    return jobs | {"CuPy": lambda: (program(cupy, *copies), cupy.cuda.Device().synchronize())[0]}


def first_call(job):
    start = time.perf_counter()
    return np.asarray(job()), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", default="", help="the programs with this in their names")
    options = parser.parse_args()
    os.environ.update(
        TINPLATE_DEVICE=options.device,
        JAX_PLATFORMS=options.device,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    print(f"{tp.device(options.device).name}\n")
    print("| Program | tinplate, ms | The peer's time over ours | First call, s: ours; JAX's |")
    print("|---|--:|---|--:|")
    ratios = []
    for name, (program, make) in programs(4096 if options.device == "cuda" else 1024).items():
        if options.only not in name:
            continue
        jobs = jobs_for(program, [host.astype(np.float32) for host in make()], options.device)
        (got, first), (want, their_first) = map(first_call, (jobs["tinplate"], jobs["jax.jit"]))
        if not np.linalg.norm(got - want) <= 1e-2 * np.linalg.norm(want):
            raise SystemExit(f"{name}: tinplate and JAX disagree")
        times = median_seconds(jobs, 1, lambda: None)
        ours = times.pop("tinplate")
        ratios.append(min(times.values()) / ours)
        peers = ", ".join(f"{who} {t / ours:.2f}" for who, t in times.items())
        print(
            f"| {name} | {ours * 1e3:.3g} | {peers} | {first:.2f}; {their_first:.2f} |", flush=True
        )
    mean = math.exp(sum(map(math.log, ratios)) / len(ratios))
    print(f"\nAgainst the faster peer, the geometric mean is {mean:.2f}.")


if __name__ == "__main__":
    main()
