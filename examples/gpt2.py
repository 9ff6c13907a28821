"""Writes text with GPT-2, on the best device or the one that $TINPLATE_DEVICE names.

pip install huggingface_hub tokenizers
python examples/gpt2.py "The lighthouse keeper" --model distilbert/distilgpt2
"""

import argparse
import json
from pathlib import Path

import tinplate as tp
from tinplate import nn


def transform(config, weights, x, caches=None, dtype=tp.float32):
    """From embedded tokens, [..., n, width], to their features. Products are computed in `dtype`.

    A layer's cache holds the keys and the values of the text so far, and ends in room for these.
    """

    def linear(x, name):
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        x, weight, bias = (a.astype(dtype, copy=False) for a in (x, weight, bias))
        return x @ weight + bias

    def norm(x, name):
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return nn.layer_norm(x, weight, bias, config["layer_norm_epsilon"])

    for i in range(config["n_layer"]):
        joined = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
        qkv = tp.moveaxis(joined.reshape(*x.shape[:-1], 3, config["n_head"], -1), (-3, -2), (0, -3))
        if caches is not None:
            caches[i][..., -x.shape[-2] :, :] = qkv[1:]
        k, v = qkv[1:] if caches is None else caches[i]
        mixed = nn.attention(qkv[0], k, v, causal=True).swapaxes(-2, -3).reshape(x.shape)
        x = x + linear(mixed, f"h.{i}.attn.c_proj")
        hidden = nn.gelu(linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc"), "tanh")
        x = x + linear(hidden, f"h.{i}.mlp.c_proj")
    return norm(x, "ln_f")


class GPT2:
    """The model, and the keys and values of the text that it has read."""

    def __init__(self, config, weights, device=None):
        """`config` and `weights`, a dict of arrays, use the names of the hub's files."""
        device, weights = tp.device(device), dict(weights)
        # The table of tokens takes 147 MiB, which is more than some devices allow in one array.
        table = weights.pop("wte.weight")
        self.rows = device.max_buffer // table[0].nbytes
        self.tables = [
            tp.asarray(table[first : first + self.rows], device=device)
            for first in range(0, len(table), self.rows)
        ]
        self.weights = {name: tp.asarray(w, device=device) for name, w in weights.items()}
        self.config, self.places, self.position = config, self.weights["wpe.weight"], 0
        heads, width = config["n_head"], config["n_embd"]
        shape = 2, heads, len(self.places), width // heads
        self.caches = [tp.zeros(shape, tp.float32, device=device) for _ in range(config["n_layer"])]

    def read(self, tokens):
        """Goes on with the text, and returns a row of features for each of these tokens."""
        start, stop = self.position, self.position + len(tokens)
        if not start < stop <= len(self.places):
            raise ValueError(f"a text must have from 1 to {len(self.places)} tokens")
        x = tp.stack([self.tables[token // self.rows][token % self.rows] for token in tokens])
        self.position, caches = stop, [cache[:, :, :stop] for cache in self.caches]
        return transform(self.config, self.weights, x + self.places[start:stop], caches)

    def logits(self, features):
        return tp.concat([features @ table.T for table in self.tables], axis=-1)

    def generate(self, tokens, count):
        """Starts a new text with `tokens`, and yields the likeliest next one, `count` times."""
        self.position = 0
        for _ in range(count):
            tokens = [int(self.logits(self.read(tokens)[-1]).argmax())]
            yield tokens[0]


def fetch(name, device=None):
    """The config, the weights and the tokenizer of a model on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    path = Path(hf_hub_download(name, "model.safetensors"))
    # Where a tensor may be too large for the device, the model takes it from the CPU in parts.
    fits = path.stat().st_size <= tp.device(device).max_buffer
    stored = tp.load_safetensors(path, device if fits else "cpu")
    weights = {key.removeprefix("transformer."): values for key, values in stored.items()}
    weights = {key: values for key, values in weights.items() if values.ndim <= 2}  # no masks
    tokenizer = Tokenizer.from_pretrained(name)
    if hasattr(tokenizer, "compile"):  # from version 1 of tokenizers
        tokenizer = tokenizer.compile()
    return config, weights, tokenizer


def main():
    parser = argparse.ArgumentParser(description="Writes text with GPT-2.")
    parser.add_argument("prompt")
    parser.add_argument("--model", default="openai-community/gpt2", help="its name on the hub")
    parser.add_argument("--tokens", type=int, default=40, help="how many to write")
    options = parser.parse_args()
    config, weights, tokenizer = fetch(options.model)
    model, tokens = GPT2(config, weights), tokenizer.encode(options.prompt).ids
    print(tokenizer.decode([*tokens, *model.generate(tokens, options.tokens)]))


if __name__ == "__main__":
    main()
