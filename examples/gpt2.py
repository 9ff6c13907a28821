"""Writes text with GPT-2, on the best device or the one that $TINPLATE_DEVICE names.

pip install huggingface_hub tokenizers
python examples/gpt2.py "The lighthouse keeper" --model distilbert/distilgpt2
"""

import argparse
import json
import math
from pathlib import Path

import tinplate as tp

PARTS = "ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"  # of a layer

# A program takes one head of one new token: it saves the key and the value, and mixes the values
# of the tokens so far. The softmax is kept running, so the scores never reach memory.
attend = tp.kernel("""
kernel attend<const B = 128, const D = next_pow2(d)>(
    qkv: f32[n, 3, heads, d], past: f32[start, 2, heads, d], inout saved: f32[n, 2, heads, d],
    out o: f32[n, heads, d]
) grid(heads, n) {
    let h = program_id(0);
    let i = program_id(1);
    store(saved[i, 0 +: 2, h, 0 +: D], load(qkv[i, 1 +: 2, h, 0 +: D]));
    let query = load(qkv[i, 0, h, 0 +: D]) * rsqrt(f32(d));
    var top: f32 = -inf;
    var total: f32 = 0;
    var mixed = zeros(f32, 1, D);
    for p in range(0, start + i + 1, B) {
        // A token is in one of the two tensors, and a load outside the other gives 0.
        let keys = load(past[p +: B, 0, h, 0 +: D]) + load(qkv[p - start +: B, 1, h, 0 +: D]);
        let values = load(past[p +: B, 1, h, 0 +: D]) + load(qkv[p - start +: B, 2, h, 0 +: D]);
        let seen = reshape(p + arange(B), B, 1) <= start + i;
        let scores = where(seen, sum(keys * query, axis=1, keepdims=true), -inf);
        let new_top = maximum(top, max(scores));
        let weights = exp(scores - new_top);
        let decay = exp(top - new_top);
        total = total * decay + sum(weights);
        mixed = mixed * decay + sum(weights * values, axis=0, keepdims=true);
        top = new_top;
    }
    store(o[i +: 1, h, 0 +: D], mixed / total);
}""")


def linear(x, weight, bias):
    return x @ weight + bias


def norm(x, weight, bias, epsilon):
    centred = x - x.mean(-1, keepdims=True)
    return centred / tp.sqrt((centred**2).mean(-1, keepdims=True) + epsilon) * weight + bias


def gelu(x):
    return 0.5 * x * (1 + tp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**2 * x)))


class GPT2:
    """The model, and the keys and values of the text that it has read."""

    def __init__(self, config, weights, device=None):
        """`config` and `weights`, a dict of arrays, use the names of the hub's files."""
        device = tp.device(device)

        def part(name):
            return [tp.asarray(weights[f"{name}.{w}"], device=device) for w in ("weight", "bias")]

        self.layers = [[part(f"h.{i}.{p}") for p in PARTS] for i in range(config["n_layer"])]
        self.last, self.epsilon = part("ln_f"), config["layer_norm_epsilon"]
        self.places = tp.asarray(weights["wpe.weight"], device=device)
        # The table of tokens takes 147 MiB, which is more than some devices allow in one array.
        table = weights["wte.weight"]
        self.rows = device.max_buffer // table[0].nbytes
        self.tables = [
            tp.asarray(table[first : first + self.rows], device=device)
            for first in range(0, len(table), self.rows)
        ]
        self.heads, self.position = config["n_head"], 0
        shape = len(self.places), 2, self.heads, config["n_embd"] // self.heads
        self.caches = [tp.zeros(shape, tp.float32, device=device) for _ in self.layers]

    def read(self, tokens):
        """Goes on with the text, and returns a row of features for each of these tokens."""
        n = len(tokens)
        start, stop = self.position, self.position + n
        if not start < stop <= len(self.places):
            raise ValueError(f"a text must have from 1 to {len(self.places)} tokens")
        x = tp.stack([self.tables[token // self.rows][token % self.rows] for token in tokens])
        x = x + self.places[start:stop]
        for (ln_1, join, mix, ln_2, up, down), cache in zip(self.layers, self.caches, strict=True):
            qkv = linear(norm(x, *ln_1, self.epsilon), *join).reshape(n, 3, self.heads, -1)
            x = x + linear(attend(qkv, cache[:start], cache[start:stop]).reshape(n, -1), *mix)
            x = x + linear(gelu(linear(norm(x, *ln_2, self.epsilon), *up)), *down)
        self.position = stop
        return norm(x, *self.last, self.epsilon)

    def logits(self, features):
        return tp.concat([features @ table.T for table in self.tables], axis=-1)

    def generate(self, tokens, count):
        """Starts a new text with `tokens`, and yields the likeliest next one, `count` times."""
        self.position = 0
        for _ in range(count):
            tokens = [int(self.logits(self.read(tokens)[-1]).argmax())]
            yield tokens[0]


def load(name, device=None):
    """The model with this name on the Hugging Face hub, and its tokenizer."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    path = Path(hf_hub_download(name, "model.safetensors"))
    # Where a tensor may be too large for the device, the model takes it from the CPU in parts.
    fits = path.stat().st_size <= tp.device(device).max_buffer
    stored = tp.load_safetensors(path, device if fits else "cpu")
    weights = {key.removeprefix("transformer."): values for key, values in stored.items()}
    tokenizer = Tokenizer.from_pretrained(name)
    if hasattr(tokenizer, "compile"):  # from version 1 of tokenizers
        tokenizer = tokenizer.compile()
    return GPT2(config, weights, device), tokenizer


def main():
    parser = argparse.ArgumentParser(description="Writes text with GPT-2.")
    parser.add_argument("prompt")
    parser.add_argument("--model", default="openai-community/gpt2", help="its name on the hub")
    parser.add_argument("--tokens", type=int, default=40, help="how many to write")
    options = parser.parse_args()
    model, tokenizer = load(options.model)
    tokens = tokenizer.encode(options.prompt).ids
    print(tokenizer.decode([*tokens, *model.generate(tokens, options.tokens)]))


if __name__ == "__main__":
    main()
