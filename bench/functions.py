"""Times the rarer functions on large arrays, beside NumPy and SciPy on the CPU, or CuPy on CUDA.

A row is an expression, in which `xp` is the library, `special` its special functions, and `rng` a
generator. The arrays are those of `operands`. Each time is the best of a few calls.
"""

import argparse
import importlib
import math
import os
import time

import numpy as np
import tinplate as tp

ROWS = """
xp.cbrt(x); xp.exp2(x); xp.sinc(x); xp.spacing(x); xp.heaviside(x, y); xp.logaddexp2(x, y)
xp.float_power(p, y); xp.ldexp(x, i % 9); xp.frexp(x); xp.modf(x); xp.fmod(x, y); xp.fmax(x, y)
xp.gcd(i, j); xp.lcm(i, j); xp.bitwise_count(i); xp.iscomplex(z); xp.real_if_close(z); z.max()
xp.maximum.at(y, i, x); xp.multiply.at(y, i, p); xp.bitwise_or.at(j, i, i)
xp.maximum.accumulate(x); xp.bitwise_xor.reduce(i); xp.logaddexp.reduce(x)
xp.add.reduceat(x, xp.arange(0, n, 100)); xp.maximum.reduceat(x, xp.arange(0, n, 100))
xp.delete(x, 5); xp.delete(m, i[:100] % side, 1); xp.insert(x, 5, 1); xp.insert(x, i[:100], 1)
xp.resize(x, 2 * n); xp.trim_zeros(x); xp.extract(b, x); xp.choose(i % 3, xp.stack([x, y, p]))
xp.piecewise(x, [b], [1, 2]); xp.put(y, i, x); xp.place(y, b, x); xp.putmask(y, b, x); m.T.flat[i]
xp.tri(side); xp.triu_indices(side); xp.diagflat(m[0]); xp.vander(x[: n // 8], 8)
xp.block([[m, m], [m, m]]); xp.r_[x, y]; xp.c_[x, y]; xp.ediff1d(x); xp.asfortranarray(m)
xp.packbits(b); xp.unpackbits(b.view('u1')); x.byteswap(); xp.sort_complex(x); xp.setxor1d(i, j)
xp.pad(m, 9, 'mean'); xp.pad(m, 9, 'linear_ramp'); xp.quantile(x, 0.3, method='nearest')
xp.histogram2d(x, y, 64); xp.histogram(x, 'fd')
xp.logspace(0, 2, n); xp.geomspace(1, 9, n); xp.hanning(n); xp.blackman(n); xp.kaiser(n, 5)
xp.gradient(m); xp.trapezoid(x); xp.unwrap(4 * x); xp.polyval(y[:8], x); xp.polyfit(p, y, 3)
xp.cov(m[:256]); xp.cross(m.reshape(-1, 4)[:, :3], y[:3]); xp.matvec(m, m[0]); xp.i0(x)
special.gamma(p); special.gammaln(p); special.digamma(p); special.erfc(x); special.erfinv(p)
special.ndtr(x); special.expit(x); special.logit(p); special.logsumexp(m, 1)
rng.beta(2, 3, n); rng.binomial(50, 0.3, n); rng.chisquare(3, n); rng.exponential(2, n)
rng.f(3, 5, n); rng.gamma(2.5, 1, n); rng.geometric(0.2, n); rng.hypergeometric(30, 50, 20, n)
rng.logseries(0.6, n); rng.poisson(4, n); rng.poisson(400, n); rng.power(3, n)
rng.dirichlet(xp.ones(4), n // 4); legacy.gumbel(0, 1, n); legacy.laplace(0, 1, n)
legacy.logistic(0, 1, n); legacy.lognormal(0, 1, n); legacy.negative_binomial(5, 0.4, n)
legacy.noncentral_chisquare(3, 2, n); legacy.pareto(3, n); legacy.rayleigh(1, n)
legacy.standard_cauchy(n); legacy.standard_t(5, n); legacy.triangular(0, 1, 3, n)
legacy.vonmises(0, 2, n); legacy.wald(1, 2, n); legacy.weibull(2, n); legacy.zipf(2.5, n)
legacy.multinomial(20, [0.25] * 4, n // 4)
""".strip().replace("\n", "; ").split("; ")  # fmt: skip


def operands(side: int) -> dict:
    n, rng = side * side, np.random.default_rng(0)
    x, y = rng.standard_normal((2, n), np.float32)
    i, j = rng.integers(0, n, (2, n), np.int32)
    p = rng.uniform(0.01, 0.99, n).astype(np.float32)
    return dict(x=x, y=y, p=p, i=i, j=j, b=x > 0, z=x + 1j * y, m=x.reshape(side, side))


def best_seconds(row: str, names: dict, finish) -> float:
    code, times = compile(row, "<row>", "eval"), []
    while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 0.2):
        start = time.perf_counter()
        finish(eval(code, names))
        times.append(time.perf_counter() - start)
    return min(times[1:])


def names_for(xp, special, hosts: dict, side: int) -> dict:
    arrays = {name: xp.array(host) for name, host in hosts.items()}
    random = dict(rng=xp.random.default_rng(0), legacy=xp.random)
    return dict(xp=xp, special=special, n=side * side, side=side, **random, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", default="", help="the rows with these in them: a,b")
    options = parser.parse_args()
    os.environ["TINPLATE_DEVICE"] = options.device
    gpu = options.device == "cuda"
    modules = ("cupy", "cupyx.scipy.special") if gpu else ("numpy", "scipy.special")
    peer, special = map(importlib.import_module, modules)
    side = 4096 if gpu else 2048
    hosts = operands(side)
    ours, theirs = names_for(tp, tp.special, hosts, side), names_for(peer, special, hosts, side)

    ratios = {}
    print(
        f"{tp.device().name}\n\n| Work | tinplate, ms | The peer's time over ours |\n|---|--:|--:|"
    )
    for row in ROWS:
        if not any(part in row for part in options.only.split(",")):
            continue
        own = best_seconds(row, ours, lambda _: tp.synchronize())
        try:
            other = best_seconds(row, theirs, lambda _: gpu and peer.cuda.Device().synchronize())
            ratios[row] = other / own
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            pass  # CuPy lacks the function or one of its options, or refuses the size
        ratio = f"{ratios[row]:.2f}" if row in ratios else ""
        print(f"| `{row}` | {own * 1e3:.3g} | {ratio} |", flush=True)
    mean = math.exp(sum(map(math.log, ratios.values())) / len(ratios))
    slow = sum(ratio < 0.8 for ratio in ratios.values())
    print(f"\nThe geometric mean is {mean:.2f}, and {slow} of {len(ratios)} are under 0.8.")


if __name__ == "__main__":
    main()
