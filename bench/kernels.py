"""Times the example kernels beside the same algorithms in Triton.

It needs CUDA. Both sides are tuned over the same sizes of tile, and Triton over its warps too.
Lines are those of the kernel and its helpers as `ruff format` lays them out, without decorators.
"""

import argparse
import inspect
import runpy
from pathlib import Path

import tinplate as tp
import torch
import triton
import triton_kernels as theirs
from compare import median_seconds

EXAMPLES = Path(__file__).parent.parent / "examples"


def example(file: str, *names: str):
    found = runpy.run_path(str(EXAMPLES / f"{file}.py"))
    return [found[name] for name in names]


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


def ours(*tensors):
    return [tp.from_dlpack(tensor).copy() for tensor in tensors]


def cross_entropy():
    rows, classes = 8192, 50_304
    logits = normal(rows, classes, dtype=torch.bfloat16)
    labels = torch.randint(classes, (rows,), device="cuda")
    tensors = logits, labels, normal(rows), torch.empty_like(logits)
    functions, arrays = example("cross_entropy", "cross_entropy"), ours(*tensors)
    jobs = lambda: functions[0](*arrays), lambda: theirs.cross_entropy[(rows,)](*tensors, classes)
    return jobs, (functions, [theirs.cross_entropy]), arrays[2:], tensors[2:]


def layer_norm_backward():
    rows, width = 32_768, 4096
    dy, x = normal(2, rows, width, dtype=torch.float16)
    weight, sums = normal(width, dtype=torch.float16), torch.zeros(2, width, device="cuda")
    statistics = x.float().mean(1), x.float().var(1).rsqrt()
    tensors = dy, x, weight, *statistics, torch.empty_like(x), *sums
    functions, arrays = example("layer_norm_backward", "layer_norm_backward"), ours(*tensors)
    launch = theirs.layer_norm_backward[lambda c: (triton.cdiv(rows, c["COUNT"]),)]
    jobs = lambda: functions[0](*arrays), lambda: launch(*tensors, rows, width, WIDTH=width)
    return jobs, (functions, [theirs.layer_norm_backward]), arrays[5:6], tensors[5:6]


def packed_attention():
    heads, depth = 16, 128
    lengths = torch.randint(256, 4096, (16,), generator=torch.Generator().manual_seed(0))
    starts = torch.cat([torch.zeros(1), lengths.cumsum(0)]).int().cuda()
    q, k, v, out = normal(4, int(lengths.sum()), heads, depth, dtype=torch.float16)
    longest, functions = int(lengths.max()), example("packed_attention", "attention")
    *arrays, result = ours(q, k, v, starts, out)
    launch = theirs.attention[lambda c: (triton.cdiv(longest, c["SIDE"]), heads, len(lengths))]
    jobs = (
        lambda: functions[0](*arrays, longest, result),
        lambda: launch(q, k, v, starts, out, heads, depth, DEPTH=depth),
    )
    return jobs, (functions, [theirs.attention]), [result], [out]


def selective_scan():
    batch, channels, states, time = 8, 1536, 16, 2048
    u, delta, y = normal(3, batch, channels, time).abs() / 10
    tensors = u, delta, -normal(channels, states).abs(), *normal(2, batch, states, time), y
    functions, arrays = example("selective_scan", "selective_scan", "compose"), ours(*tensors)
    launch = theirs.selective_scan[(channels, batch)]
    jobs = lambda: functions[0](*arrays), lambda: launch(*tensors, states, time, STATES=states)
    return jobs, (functions, [theirs.selective_scan, theirs.compose]), arrays[5:], tensors[5:]


def wait() -> None:
    tp.synchronize("cuda")
    torch.cuda.synchronize()


def count_lines(functions) -> int:
    total = 0
    for function in functions:
        while not inspect.isfunction(function):
            function = getattr(function, "fn", None) or function.__wrapped__
        text = inspect.getsource(function)
        total += len(text[text.index("def ") :].splitlines())
    return total


def race(case, shows_tuning: bool) -> None:
    jobs, functions, results, expected = case()
    times = median_seconds(dict(enumerate(jobs)), 10, wait)
    for got, wanted in zip(results, expected, strict=True):
        torch.testing.assert_close(torch.from_dlpack(got), wanted, rtol=2e-2, atol=2e-2)
    lines = [count_lines(own) for own in functions]
    print(
        f"{case.__name__:20} {times[0] * 1e3:7.3f} ms in {lines[0]} lines;"
        f" Triton {times[1] * 1e3:7.3f} ms in {lines[1]}; ratio {times[1] / times[0]:.2f};"
        f" {functions[0][0].tuning.best}"
    )
    if shows_tuning:
        print(functions[0][0].tuning)
        print("Triton chose", functions[1][0].best_config)


def main() -> None:
    cases = cross_entropy, layer_norm_backward, packed_attention, selective_scan
    names = [case.__name__ for case in cases]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of {', '.join(names)}")
    parser.add_argument("--tables", action="store_true", help="show how each side was tuned")
    options = parser.parse_args()
    for case in cases:
        if case.__name__ in (options.only or names):
            race(case, options.tables)


if __name__ == "__main__":
    main()
