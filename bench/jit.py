"""Times replays of `jit` beside the same code with no decorator, and beside its peers.

    python bench/jit.py [--device cuda] [--only small,mlp] [--peers jax,torch]

Each figure is microseconds for a call: the host's own time, and then with the device's work done.
"""

import argparse
import importlib.util
import os
import time

import numpy as np
import tinplate as tp

f32 = np.float32


def small(xp, x, y):
    """Ten small operations."""
    z = xp.tanh(x * y + 1) - x
    return (z * z / (xp.abs(y) + 2)).sum() * 0.5


def slopes(xp, weights, x, labels):
    (w1, b1), (w2, b2), (w3, b3) = weights
    h1 = xp.tanh(x @ w1 + b1)
    h2 = xp.tanh(h1 @ w2 + b2)
    error = (h2 @ w3 + b3 - labels) / len(x)
    d2 = error @ w3.T * (1 - h2 * h2)
    d1 = d2 @ w2.T * (1 - h1 * h1)
    return [(a.T @ d, d.sum(0)) for a, d in ((x, d1), (h1, d2), (h2, error))]


def mlp(xp, weights, x, labels):
    """A step of training that returns new weights."""
    pairs = zip(weights, slopes(xp, weights, x, labels), strict=True)
    return [(w - 0.01 * dw, b - 0.01 * db) for (w, b), (dw, db) in pairs]


def mlp_in_place(xp, weights, x, labels):
    for (w, b), (dw, db) in zip(weights, slopes(xp, weights, x, labels), strict=True):
        w -= 0.01 * dw
        b -= 0.01 * db


def elements(xp, a):
    """A loop over 4,032 elements."""
    for i in range(1, 64):
        for j in range(64):
            a[i, j] = (a[i, j] + a[i - 1, j]) * 0.5


def engines(device, peers):
    """For each: the namespace, its way to compile, to move an array in, and to wait."""
    put = lambda host: tp.asarray(host, device=device)  # noqa: E731
    yield "plain", tp, lambda f: f, put, lambda _: tp.synchronize(device)
    yield "jit", tp, tp.jit, put, lambda _: tp.synchronize(device)
    place = "cpu" if device == "cpu" else "cuda"
    if "jax" in peers and importlib.util.find_spec("jax"):
        os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_PLATFORMS=place)
        import jax

        yield "jax", jax.numpy, jax.jit, jax.numpy.asarray, jax.block_until_ready
    if "torch" in peers and importlib.util.find_spec("torch"):
        import torch

        def compiled(function):
            graph = torch.compile(function, mode="reduce-overhead")
            return lambda *args: (torch.compiler.cudagraph_mark_step_begin(), graph(*args))[1]

        def kept(host):
            torch._dynamo.mark_static_address(tensor := torch.as_tensor(host, device=place))
            return tensor

        wait = (lambda _: None) if place == "cpu" else (lambda _: torch.cuda.synchronize())
        yield "torch", torch, compiled, kept, wait


def arguments(function, put):
    def random(*shape):
        return put(np.random.default_rng(0).normal(0, 0.1, shape).astype(f32))

    if function is small:
        return [random(256), random(256)]
    if function is elements:
        return [random(64, 64)]
    weights = [(random(m, n), random(n)) for m, n in ((64, 128), (128, 128), (128, 10))]
    return [weights, random(64, 64), random(64, 10)]


def measure(function, engine):
    name, xp, compile_, put, wait = engine
    step, args = compile_(lambda *args: function(xp, *args)), arguments(function, put)
    calls, best = 3 if function is elements else 200, (np.inf, np.inf)
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(calls):
            result = step(*args)
            if function is mlp:
                args[0] = result
            if name == "plain" and function is small:
                tp.eval(result)
        host = time.perf_counter() - start
        wait(result)
        best = min(best[0], host / calls), min(best[1], (time.perf_counter() - start) / calls)
    return f"{best[0] * 1e6:8.1f} {best[1] * 1e6:8.1f}"


# JAX cannot write in place, and the outputs of PyTorch's graphs do not last to the next call.
LEFT_OUT = {"jax": (mlp_in_place, elements), "torch": (mlp, elements)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=str(tp.device()))
    parser.add_argument("--only", default="small,mlp,mlp_in_place,elements")
    parser.add_argument("--peers", default="jax,torch")
    options = parser.parse_args()
    print(tp.device(options.device).name)
    for engine in engines(options.device, options.peers.split(",")):
        for function in (small, mlp, mlp_in_place, elements):
            is_wanted = function.__name__ in options.only.split(",")
            if is_wanted and function not in LEFT_OUT.get(engine[0], ()):
                print(f"{function.__name__:14}{engine[0]:7}{measure(function, engine)}", flush=True)


if __name__ == "__main__":
    main()
