"""Times steps of training beside the peers, from the same weights and on the same data.

`mlp` and `cnn` are small enough to be bound by launches. They take plain gradient descent in
float32, beside jax.jit and torch.compile with CUDA graphs. `gpt2` is the step of
examples/finetune.py, beside eager PyTorch with autocast and its fused attention and AdamW.
"""

import argparse
import itertools
import math
import os
import sys
import time
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the card

import decode
import numpy as np
import tinplate as tp
import torch
import torch.nn.functional as F
from compare import median_seconds
from tinplate import nn

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import finetune

RATE = 0.05
# The shape of a batch, and of each layer's weights. A convolution is followed by pooling.
SMALL = {
    "mlp": ((128, 784), [(784, 256), (256, 256), (256, 10)]),
    "cnn": ((64, 28, 28, 1), [(3, 3, 1, 16), (3, 3, 16, 32), (7 * 7 * 32, 10)]),
}


def logits(weights, x, relu, conv_and_pool):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = conv_and_pool(x, weight, bias) if weight.ndim == 4 else relu(x @ weight + bias)
    return x.reshape(len(x), -1) @ weights[-2] + weights[-1]


# Each of these takes host arrays, and returns a step and a way to wait for it.
def in_tinplate(device, weights, x, labels):
    def conv_and_pool(x, taps, bias):
        return nn.max_pool(nn.relu(nn.conv(x, taps, padding=1) + bias), 2)

    def loss(weights, x, labels):
        return nn.cross_entropy(logits(weights, x, nn.relu, conv_and_pool), labels)

    @tp.jit
    def step(weights, x, labels):
        value, slopes = tp.value_and_grad(loss)(weights, x, labels)
        for weight, slope in zip(weights, slopes, strict=True):
            weight -= RATE * slope
        return value

    x, labels, *weights = (tp.array(a, device=device) for a in (x, labels, *weights))
    return lambda: step(weights, x, labels), lambda: tp.synchronize(device)


def in_jax(device, weights, x, labels):
    import jax

    def conv_and_pool(x, taps, bias):
        layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
        x = jax.lax.conv_general_dilated(x, taps, (1, 1), "SAME", dimension_numbers=layout)
        x = jax.nn.relu(x + bias)
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window, "VALID")

    def loss(weights, x, labels):
        chances = jax.nn.log_softmax(logits(weights, x, jax.nn.relu, conv_and_pool))
        return -jax.numpy.take_along_axis(chances, labels[:, None], 1).mean()

    def moved(weights, x, labels):
        value, slopes = jax.value_and_grad(loss)(weights, x, labels)
        return value, [w - RATE * slope for w, slope in zip(weights, slopes, strict=True)]

    compiled = jax.jit(moved, donate_argnums=0)
    x, labels, *weights = jax.device_put([x, labels, *weights], jax.devices(device)[0])

    def step():
        value, weights[:] = compiled(weights, x, labels)
        return value

    return step, lambda: jax.block_until_ready(weights)


def in_torch(device, weights, x, labels):
    def conv_and_pool(x, taps, bias):  # on memory with the channels last
        x = F.conv2d(x.permute(0, 3, 1, 2), taps.permute(0, 3, 1, 2), bias, padding=1)
        return F.max_pool2d(F.relu(x), 2).permute(0, 2, 3, 1)

    def loss(weights, x, labels):
        return F.cross_entropy(logits(weights, x, F.relu, conv_and_pool), labels)

    @torch.compile(mode="reduce-overhead", fullgraph=True, dynamic=False)
    def step(weights, x, labels):
        slopes, value = torch.func.grad_and_value(loss)(weights, x, labels)
        torch._foreach_add_(weights, slopes, alpha=-RATE)
        return value

    weights = [np.moveaxis(w, 3, 0).copy() if w.ndim == 4 else w for w in weights]
    x, labels, *weights = (torch.tensor(a, device=device) for a in (x, labels, *weights))
    for tensor in (x, labels, *weights):
        torch._dynamo.mark_static_address(tensor)
    return lambda: step(weights, x, labels), getattr(torch, device).synchronize


def compare(name, steps, calls, tolerance):
    """Prints each library's first losses, which must agree, and then its time for a step."""
    losses, first = {}, {}
    for who, (step, _) in steps.items():
        start = time.perf_counter()
        losses[who] = [step().item()]
        first[who] = time.perf_counter() - start
        losses[who] += [step().item() for _ in range(9)]

    def wait():
        for _, until_idle in steps.values():
            until_idle()

    times = median_seconds({who: step for who, (step, _) in steps.items()}, calls, wait)
    for who, seconds in times.items():
        print(
            f"{name}, {who}: {seconds * 1e3:.3f} ms a step, {seconds / times['tinplate']:.2f} times"
            f" ours; the first took {first[who]:.1f} s; loss {losses[who][0]:.4f},"
            f" and at the tenth {losses[who][-1]:.4f}",
            flush=True,
        )
        if not np.allclose(losses[who], losses["tinplate"], tolerance):
            raise SystemExit(f"the losses differ: {losses}")


def race_small(name, options):
    rng, (batch, shapes), weights = np.random.default_rng(0), SMALL[name], []
    for shape in shapes:
        weights.append(rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[:-1])))
        weights.append(np.zeros(shape[-1], np.float32))
    data = weights, rng.random(batch, np.float32) - 0.5, rng.integers(10, size=batch[0])
    peers = {"tinplate": in_tinplate, "jax.jit": in_jax, "torch.compile": in_torch}
    steps = {who: prepare(options.device, *data) for who, prepare in peers.items()}
    compare(name, steps, 200 if options.device == "cuda" else 10, 1e-2)


# ---- GPT-2 ----


def torch_gpt2_loss(w, tokens, layers):
    def linear(x, name):
        return F.linear(x, w[f"{name}.weight"].T, w[f"{name}.bias"])

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"], decode.EPSILON)

    x = F.embedding(tokens[:, :-1], w["wte.weight"]) + w["wpe.weight"][: tokens.shape[1] - 1]
    for i in range(layers):
        joined = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
        qkv = [a.unflatten(-1, (decode.HEADS, -1)).transpose(1, 2) for a in joined.chunk(3, -1)]
        mixed = F.scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2).flatten(2)
        x = x + linear(mixed, f"h.{i}.attn.c_proj")
        hidden = F.gelu(linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc"), approximate="tanh")
        x = x + linear(hidden, f"h.{i}.mlp.c_proj")
    scores = F.linear(norm(x, "ln_f"), w["wte.weight"])
    return F.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())


def new_gpt2(rng, layers, vocabulary):
    shapes = {"wte": (vocabulary, decode.WIDTH), "wpe": (decode.POSITIONS, decode.WIDTH)}
    parts = {f"h.{i}.{part}": shape for i in range(layers) for part, shape in decode.PARTS.items()}
    parts["ln_f"] = (decode.WIDTH,)
    weights = {f"{name}.bias": np.zeros(shape[-1], np.float32) for name, shape in parts.items()}
    for name, shape in (shapes | parts).items():
        is_norm = len(shape) == 1
        weights[f"{name}.weight"] = (rng.random(shape, np.float32) - 0.5) * 0.07 + is_norm
    return weights


def race_gpt2(name, options):
    """The vocabulary is rounded up to a multiple of 64, which PyTorch needs to be fast."""
    rng, vocabulary, device = np.random.default_rng(0), 50304, options.device
    hosts = new_gpt2(rng, options.layers, vocabulary)
    batches = rng.zipf(1.2, (4, options.batch, options.length + 1)) % vocabulary
    config = decode.CONFIG | {"n_layer": options.layers}
    weights = {key: tp.array(w, device=device) for key, w in hosts.items()}
    state = finetune.new_state(weights)
    own_batches = itertools.cycle([tp.array(batch, device=device) for batch in batches])
    tensors = {key: torch.tensor(w, device=device, requires_grad=True) for key, w in hosts.items()}
    settings = finetune.RATE, finetune.BETAS, finetune.EPSILON, finetune.DECAY
    optimiser = torch.optim.AdamW(tensors.values(), *settings, fused=True)
    their_batches = itertools.cycle(torch.tensor(batches, device=device))

    def ours():
        return finetune.step(weights, state, config, next(own_batches), tp.bfloat16)

    def theirs():
        with torch.autocast(device, torch.bfloat16):
            loss = torch_gpt2_loss(tensors, next(their_batches), options.layers)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    steps = {
        "tinplate": (ours, lambda: tp.synchronize(device)),
        "PyTorch": (theirs, getattr(torch, device).synchronize),
    }
    compare(name, steps, 4, 2e-3)
    held = tp.stats()["bytes_live"] + tp.stats()["bytes_cached"]
    print(f"tinplate holds {held / 2**30:.1f} GiB, with its pool")
    if device == "cuda":
        used, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
        print(f"PyTorch holds {reserved / 2**30:.1f} GiB, and used {used / 2**30:.1f} at most")
    if options.profile:
        with tp.profile() as profile:
            ours().item()
        print(profile)


def main() -> None:
    races = {"mlp": race_small, "cnn": race_small, "gpt2": race_gpt2}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=races)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--layers", type=int, default=decode.LAYERS, help="of GPT-2")
    parser.add_argument("--batch", type=int, default=16, help="of GPT-2, in rows")
    parser.add_argument("--length", type=int, default=1024, help="of a row, in tokens")
    parser.add_argument("--profile", action="store_true", help="of a step of GPT-2")
    options = parser.parse_args()
    print(tp.device(options.device).name)
    for name in options.models:
        races[name](name, options)


if __name__ == "__main__":
    main()
