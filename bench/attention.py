"""Times examples/kernels/attention.tile beside the same algorithm in Triton, and PyTorch's own.

It needs CUDA. Both kernels are tuned over the same tile sizes.
"""

import tinplate as tp
import torch
import triton
import triton.language as tl
from cases import source
from compare import median_seconds

HEADS, LENGTH, DEPTH = 32, 4096, 128
SCALE = DEPTH**-0.5
SIZES = (64, 128)


@triton.autotune(
    [
        triton.Config({"BQ": rows, "BK": cols}, num_warps=rows // 16, num_stages=stages)
        for rows in SIZES
        for cols in SIZES
        for stages in (2, 3)
    ],
    key=[],
)
@triton.jit
def attend(q, k, v, o, scale, n, D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr):
    first, head = tl.program_id(0) * BQ, tl.program_id(1) * n * D
    query_at, across = first + tl.arange(0, BQ)[:, None], tl.arange(0, D)[None, :]
    queries = tl.load(q + head + query_at * D + across)
    top = tl.full((BQ, 1), -float("inf"), tl.float32)
    total = tl.zeros((BQ, 1), tl.float32)
    acc = tl.zeros((BQ, D), tl.float32)
    for p in range(0, first + BQ, BK):
        key_at = p + tl.arange(0, BK)
        rows = head + key_at[:, None] * D + across
        raw = scale * tl.dot(queries, tl.trans(tl.load(k + rows)))
        scores = tl.where(key_at[None, :] <= query_at, raw, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
        weights, decay = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + rows), acc * decay)
        top = new_top
    tl.store(o + head + query_at * D + across, (acc / total).to(tl.float16))


def main() -> None:
    tensors = torch.randn(3, HEADS, LENGTH, DEPTH, dtype=torch.float16, device="cuda")
    arrays = [tp.asarray(t.cpu().numpy(), device="cuda") for t in tensors]
    text = source("attention").replace("BQ = 32", f"BQ in {SIZES}")
    kernel, result = (
        tp.kernel(text.replace("BK = 32", f"BK in {SIZES}")),
        torch.empty_like(tensors[0]),
    )
    builtin = torch.nn.functional.scaled_dot_product_attention
    jobs = {
        "tinplate": lambda: tp.eval(kernel(*arrays, SCALE)),
        "Triton": lambda: attend[lambda c: (LENGTH // c["BQ"], HEADS)](
            *tensors, result, SCALE, LENGTH, DEPTH
        ),
        "PyTorch": lambda: builtin(*tensors[:, None], is_causal=True),
    }
    times = median_seconds(jobs, 10, lambda: (tp.synchronize("cuda"), torch.cuda.synchronize()))
    error = abs(tp.to_numpy(kernel(*arrays, SCALE)) - result.cpu().numpy()).max()
    if not error < 1e-2:
        raise SystemExit(f"tinplate and Triton differ by {error}")
    for who, seconds in times.items():
        print(f"{who:9} {seconds * 1e3:.3f} ms, {seconds / times['tinplate']:.2f} times ours")


if __name__ == "__main__":
    main()
