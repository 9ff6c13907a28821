"""Times products with quantised weights, and decoding with them, beside the same in bfloat16.

The model is a Llama of 1.2 billion seeded weights, whose cache holds 256 tokens. Each token comes
to the host before the next starts.
"""

import argparse

import tinplate as tp
from compare import median_seconds
from tinplate import nn

LAYERS, WIDTH, HEADS, GROUPS, HEAD, HIDDEN, WORDS, TOKENS = 16, 2048, 32, 8, 64, 8192, 128256, 256


def seeded(*shape, rng=tp.random.default_rng(0)):  # noqa: B008
    w = (rng.standard_normal(shape, tp.float32) * 0.02).astype(tp.bfloat16)
    tp.eval(w)
    return w


def products(n, k, rows):
    w = seeded(n, k)
    four, eight = nn.quantize(w), nn.quantize(w, 8)
    print(f"x @ w.T for w of {n} x {k}, in microseconds")
    for m in rows:
        x = seeded(m, k)
        jobs = {
            "bfloat16": lambda x=x: tp.eval(x @ w.T),
            "4 bits": lambda x=x: tp.eval(x @ four.T),
            "8 bits": lambda x=x: tp.eval(x @ eight.T),
            "dequantised first": lambda x=x: tp.eval(x @ nn.dequantize(four).T),
        }
        times = median_seconds(jobs, 40 if m == 1 else 4, tp.synchronize)
        figures = ", ".join(f"{who} {1e6 * seconds:.1f}" for who, seconds in times.items())
        gain, speed = times["bfloat16"] / times["4 bits"], four.nbytes / times["4 bits"] / 1e9
        print(f"{m:5} rows: {figures}; 4 bits: {gain:.2f} times, {speed:.0f} GB/s", flush=True)


def norm(x, gain):
    wide = x.astype(tp.float32)
    return (wide / tp.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * gain


def logits(token, table, layers):
    x = nn.dequantize(table[token]) if isinstance(table, nn.Quantized) else table[token]
    for join, mix, up, down, keys, values, gain_1, gain_2 in layers:
        qkv = (norm(x, gain_1) @ join.T).reshape(-1, HEAD)
        keys[:, -1], values[:, -1] = qkv[HEADS:-GROUPS], qkv[-GROUPS:]
        scores = qkv[:HEADS].reshape(GROUPS, -1, HEAD) @ keys.swapaxes(1, 2) * HEAD**-0.5
        e = tp.exp(scores - scores.max(-1, keepdims=True))
        x = x + ((e / e.sum(-1, keepdims=True)) @ values).reshape(1, WIDTH) @ mix.T
        both = norm(x, gain_2) @ up.T
        gate, hidden = both[:, :HIDDEN], both[:, HIDDEN:]
        x = x + (gate / (1 + tp.exp(-gate)) * hidden) @ down.T
    return x @ table.T


def decoders():
    """A function that takes a step, for each type of weights."""
    joined = WIDTH + 2 * GROUPS * HEAD
    shapes = (joined, WIDTH), (WIDTH, WIDTH), (2 * HIDDEN, WIDTH), (WIDTH, HIDDEN)
    shapes += ((GROUPS, TOKENS, HEAD),) * 2
    table, token = seeded(WORDS, WIDTH), tp.asarray([7])
    layers = [
        [*(seeded(*shape) for shape in shapes), seeded(WIDTH) + 1, seeded(WIDTH) + 1]
        for _ in range(LAYERS)
    ]
    small = nn.quantize(table), [[*map(nn.quantize, layer[:4]), *layer[4:]] for layer in layers]
    steps = {"bfloat16": (table, layers), "4 bits": small}
    return {
        who: lambda step=tp.jit(logits), weights=weights: int(step(token, *weights).argmax())  # noqa: B008
        for who, weights in steps.items()
    }


def decoding():
    times = median_seconds(decoders(), 20, lambda: None)
    figures = ", ".join(f"{who} {1 / seconds:.0f}" for who, seconds in times.items())
    print(f"tokens a second: {figures}; {times['bfloat16'] / times['4 bits']:.2f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=(28672, 8192), help="of the weights")
    parser.add_argument("--rows", type=int, nargs="*", default=(1, 8, 32, 64, 2048), help="of x")
    parser.add_argument("--no-decoding", action="store_true")
    options = parser.parse_args()
    print(tp.device().name)
    products(*options.shape, options.rows)
    if not options.no_decoding:
        decoding()


if __name__ == "__main__":
    main()
