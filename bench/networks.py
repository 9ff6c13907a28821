"""Times tinplate.nn's attention and convolution beside PyTorch's, with and without gradients.

On CUDA, PyTorch's causal attention and its convolutions are cuDNN's.
"""

import argparse
from contextlib import nullcontext
from functools import partial

import tinplate as tp
import torch
import torch.nn.functional as F
from compare import median_seconds
from tinplate import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def attention(q, k, **options):
    def theirs(*tensors):
        by_cudnn = options and tensors[0].is_cuda
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if by_cudnn else nullcontext():
            return F.scaled_dot_product_attention(
                *tensors, is_causal=bool(options), enable_gqa=q[1] != k[1]
            )

    return [q, k, k], partial(nn.attention, **options), theirs


def conv(x, size, out, stride=1, groups=1):
    """Both get the channels last, and the taps as each would keep them."""

    def theirs(x, taps):
        y = F.conv2d(
            x.permute(0, 3, 1, 2), taps.permute(3, 2, 0, 1), None, stride, size // 2, 1, groups
        )
        return y.permute(0, 2, 3, 1)

    ours = partial(nn.conv, stride=stride, padding=size // 2, groups=groups)
    return [x, (size, size, x[-1] // groups, out)], ours, theirs


def cases(n):
    """For batches that are n / 16 of their full size."""
    return {
        "Causal attention, 12 heads, 1024 x 64": attention(*[(n, 12, 1024, 64)] * 2, causal=True),
        "Causal attention, 16 heads, 4096 x 128, a quarter of the batch": attention(
            *[(max(n // 4, 1), 16, 4096, 128)] * 2, causal=True
        ),
        "One query, 32 heads sharing 8, 8192 x 128": attention((n, 32, 1, 128), (n, 8, 8192, 128)),
        "One query, 12 heads, 1024 x 64": attention((n, 12, 1, 64), (n, 12, 1024, 64)),
        "3 x 3 on 56 x 56 x 128": conv((8 * n, 56, 56, 128), 3, 128),
        "3 x 3 on 14 x 14 x 256, to 512, stride 2": conv((8 * n, 14, 14, 256), 3, 512, stride=2),
        "7 x 7 on 224 x 224 x 3, to 64, stride 2": conv((8 * n, 224, 224, 3), 7, 64, stride=2),
        "Depthwise 3 x 3 on 56 x 56 x 128": conv((8 * n, 56, 56, 128), 3, 128, groups=128),
    }


def race(shapes, ours, theirs, device, dtype):
    """Seconds for each library, forwards, and then forwards and backwards."""
    tensors = [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]
    arrays = [tp.from_dlpack(tensor).copy() for tensor in tensors]
    if len(shapes) == 2:
        tensors[1] = tensors[1].movedim(3, 0).contiguous().movedim(0, 3)
    y = theirs(*(tensor.requires_grad_() for tensor in tensors)).detach()
    own_y = tp.from_dlpack(y).copy()

    def both_ways():
        result, pull_back = tp.vjp(ours, *arrays)
        slopes = pull_back(own_y)
        tp.eval(*slopes)
        return result, *slopes

    jobs = {
        "ours": lambda: tp.eval(ours(*arrays)),
        "theirs": torch.no_grad()(lambda: theirs(*tensors)),
        "ours both": both_ways,
        "theirs both": lambda: (y, *torch.autograd.grad(theirs(*tensors), tensors, y)),
    }
    for got, want in zip(both_ways(), jobs["theirs both"](), strict=True):
        error = (torch.from_dlpack(got.copy()) - want).float().norm() / want.float().norm()
        if not error < 0.02:
            raise SystemExit(f"tinplate and PyTorch differ by {error:.1%}, for {shapes}")

    def wait():
        tp.synchronize(device)
        getattr(torch, device).synchronize()

    return median_seconds(jobs, 5 if device == "cuda" else 1, wait).values()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--batch", type=int, default=16, help="for images, in eights")
    options = parser.parse_args()
    print(f"{tp.device(options.device).name}, {options.dtype}\n")
    print("| Work | Forwards, ms | PyTorch | With gradients, ms | PyTorch |\n|---|--:|--:|--:|--:|")
    for name, case in cases(options.batch).items():
        times = race(*case, options.device, getattr(torch, options.dtype))
        print(f"| {name} |", *(f"{seconds * 1e3:.3g} |" for seconds in times), flush=True)


if __name__ == "__main__":
    main()
