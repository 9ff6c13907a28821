"""Times `grad` of time loops beside the loops themselves, and beside JAX if it is installed.

Each is 20 steps on a square field of float32. JAX runs the same steps under `jax.jit`, written
with `at` where ours write in place. Each time is the best of a few calls.
"""

import argparse
import importlib.util
import os
import time

import numpy as np
import tinplate as tp

STEPS = 20
INSIDE = np.s_[1:-1, 1:-1]


def around(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[INSIDE]


def with_inside(xp, u, values):
    if xp is not tp:
        return u.at[INSIDE].set(values)
    u[INSIDE] = values
    return u


def heat(xp, u, rate):
    return with_inside(xp, u, u[INSIDE] + rate * around(u))


def periodic_heat(xp, u, rate):
    return u + rate * (sum(xp.roll(u, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * u)


def burgers(xp, u, rate):
    carried = u[INSIDE] * (u[INSIDE] - u[:-2, 1:-1])
    return with_inside(xp, u, u[INSIDE] + rate * (around(u) - carried))


def loop_of(xp, step):
    def loop(u, rate):
        u = u.copy()
        for _ in range(STEPS):
            u = step(xp, u, rate)
        return (u * u).sum()

    return loop


def best_seconds(job, finish) -> float:
    times = []
    for _ in range(8):
        start = time.perf_counter()
        finish(job())
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    os.environ |= dict(TINPLATE_DEVICE=options.device, JAX_PLATFORMS=options.device)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = importlib.import_module("jax") if importlib.util.find_spec("jax") else None
    side = 4096 if options.device == "cuda" else 1024
    host, rate = np.random.default_rng(0).random((side, side), np.float32), np.float32(0.1)

    def ours(f):
        arguments = tp.asarray(host), tp.asarray(rate)
        return best_seconds(lambda: f(*arguments), lambda _: tp.synchronize())

    def theirs(f):
        compiled, field = jax.jit(f), jax.numpy.asarray(host)
        return best_seconds(lambda: compiled(field, rate), jax.block_until_ready)

    print(f"{tp.device().name}, {side} by {side}\n")
    print("| Loop | By | The loop, ms | Its gradient, ms | Times the loop | JAX's time over ours |")
    print("|---|---|--:|--:|--:|--:|")
    for step in (heat, periodic_heat, burgers):
        plain = ours(loop_of(tp, step))
        for argument, name in enumerate(("the field", "the rate")):
            own = ours(tp.grad(loop_of(tp, step), argument))
            peer = (
                f"{theirs(jax.grad(loop_of(jax.numpy, step), argument)) / own:.2f}" if jax else ""
            )
            cells = step.__name__, name, f"{plain * 1e3:.3g}", f"{own * 1e3:.3g}"
            print("|", " | ".join([*cells, f"{own / plain:.1f}", peer]), "|", flush=True)


if __name__ == "__main__":
    main()
