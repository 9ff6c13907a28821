"""Chats with a Llama-style model, on the best device or the one that $TINPLATE_DEVICE names.

pip install huggingface_hub tokenizers
python examples/chat.py --bits 4                  # reads your lines until the input ends
python examples/chat.py "Why is the sky blue?"
"""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path

import tinplate as tp
from tinplate import nn


class Llama:
    """The model, and the keys and values of the text that it has read."""

    def __init__(self, config, weights, bits=16, context=2048):
        """`config` and `weights`, a mapping to arrays, use the names of the hub's files."""
        extras = [key for key in ("rope_scaling", "attention_bias", "mlp_bias") if config.get(key)]
        if config.get("model_type") != "llama" or extras:
            raise ValueError("the model must be of the type llama, with no rope_scaling or biases")

        def matrix(*names, bits=bits):
            w = tp.concat([weights[f"{name}.weight"] for name in names])
            return w if bits == 16 else nn.quantize(w, bits)

        def layer(at):
            return (
                weights[f"{at}.input_layernorm.weight"],
                matrix(*(f"{at}.self_attn.{part}_proj" for part in "qkv")),
                matrix(f"{at}.self_attn.o_proj"),
                weights[f"{at}.post_attention_layernorm.weight"],
                matrix(f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"),
                matrix(f"{at}.mlp.down_proj"),
            )

        self.layers = [layer(f"model.layers.{i}") for i in range(config["num_hidden_layers"])]
        finer = max(bits, 8)  # the tables of tokens bear rounding worst
        self.table = matrix("model.embed_tokens", bits=finer)
        self.head = matrix("lm_head", bits=finer) if "lm_head.weight" in weights else self.table
        self.gain, self.device = weights["model.norm.weight"], self.table.device
        self.heads, self.shared = config["num_attention_heads"], config["num_key_value_heads"]
        self.base, self.epsilon = config["rope_theta"], config["rms_norm_eps"]
        # Only tensor cores gain by narrow activations.
        self.dtype = self.gain.dtype if self.device.backend == "cuda" else tp.float32
        shape = 2, self.shared, context, self.layers[0][2].shape[1] // self.heads
        self.caches = [tp.zeros(shape, self.dtype, device=self.device) for _ in self.layers]
        self.context, self.length, self.replayed = context, 0, tp.jit(self.forward)
        self.rng = tp.random.default_rng(device=self.device)

    def forward(self, tokens, positions):
        """The logits after the last token. Positions are data, so one replay serves them all."""
        x = self.table[tokens]
        x = (nn.dequantize(x) if isinstance(x, nn.Quantized) else x).astype(self.dtype)
        length = positions[-1] + 1
        for layer, cache in zip(self.layers, self.caches, strict=True):
            gain, join, mix, next_gain, up, down = layer
            qkv = nn.rms_norm(x, gain, self.epsilon) @ join.T
            qkv = qkv.reshape(len(x), self.heads + 2 * self.shared, -1).swapaxes(0, 1)
            turned = nn.rope(qkv[: -self.shared], positions, self.base)
            new = tp.stack([turned[self.heads :], qkv[-self.shared :]])
            cache[:, :, positions % self.context] = new  # a remainder needs no bounds check
            mixed = nn.attention(turned[: self.heads], *cache, causal=True, length=length)
            x = x + mixed.swapaxes(0, 1).reshape(len(x), -1) @ mix.T
            gate, hidden = tp.split(nn.rms_norm(x, next_gain, self.epsilon) @ up.T, 2, -1)
            x = x + (nn.silu(gate) * hidden) @ down.T
        return nn.rms_norm(x[-1], self.gain, self.epsilon) @ self.head.T

    def read(self, tokens):
        """Goes on with the text, and returns the logits of the token that comes next."""
        start, stop = self.length, self.length + len(tokens)
        if not start < stop <= self.context:
            raise ValueError(f"a text must have from 1 to {self.context} tokens")
        self.length = stop
        tokens, positions = tp.asarray([tokens, range(start, stop)], device=self.device)
        return (self.replayed if len(tokens) == 1 else self.forward)(tokens, positions)

    def write(self, tokens, end, count, temperature=0.0):
        """Reads `tokens`, and yields up to `count` more, until it comes to `end`."""
        logits = self.read(tokens)
        for _ in range(min(count, self.context - self.length)):
            if temperature:
                logits = logits + temperature * self.rng.gumbel(size=logits.shape)
            token = int(logits.argmax())
            if token == end:
                break
            yield token
            logits = self.read([token])


def fetch(name, device=None):
    """The config, weights and tokenizer of a model in a folder, or on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    config, weights, words = (
        Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        for file in ("config.json", "model.safetensors", "tokenizer.json")
    )
    tokenizer = Tokenizer.from_file(str(words))
    if hasattr(tokenizer, "compile"):  # from version 1 of tokenizers
        tokenizer = tokenizer.compile()
    return json.loads(config.read_text()), tp.SafetensorsFile(weights, device), tokenizer


def pieces(tokens, tokenizer):
    """Yields the text as it comes. A character may take several tokens."""
    held = []
    for token in tokens:
        held.append(token)
        if not (text := tokenizer.decode(held)).endswith("\N{REPLACEMENT CHARACTER}"):
            held = []
            yield text


def lines():
    with contextlib.suppress(EOFError):
        while True:
            yield input("> " if sys.stdin.isatty() else "")


def main():
    parser = argparse.ArgumentParser(description="Chats with a Llama-style model.")
    parser.add_argument("messages", nargs="*", help="by default, the lines of the input")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--bits", type=int, choices=(4, 8, 16), default=16, help="of a weight")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    options = parser.parse_args()
    config, weights, tokenizer = fetch(options.model)
    model, end = Llama(config, weights, options.bits), tokenizer.encode("<|im_end|>").ids[-1]
    before = "<|im_start|>system\nYou are a helpful assistant."  # the turns are in ChatML
    for message in options.messages or lines():
        turn = f"<|im_end|>\n<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"
        tokens, before = tokenizer.encode(before + turn).ids, ""
        if model.length + len(tokens) >= model.context:
            sys.exit(f"The conversation is longer than the model's {model.context} tokens.")
        start, first = time.perf_counter(), model.length + len(tokens)
        answer = model.write(tokens, end, options.tokens, options.temperature)
        for piece in pieces(answer, tokenizer):
            print(piece, end="", flush=True)
        seconds = time.perf_counter() - start
        print(flush=True)
        print(f"({model.length - first} tokens in {seconds:.1f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
