"""Fine-tunes GPT-2 on a text file with AdamW, and then writes in that text's manner.

pip install huggingface_hub tokenizers tqdm
python examples/finetune.py book.txt tuned.safetensors --steps 100
"""

import argparse
from pathlib import Path

import gpt2
import tinplate as tp
from tinplate import nn

RATE, BETAS, EPSILON, DECAY = 1e-4, (0.9, 0.95), 1e-8, 0.1


def loss(weights, config, tokens, dtype):
    """How well each token of some rows foretells the next. Products are computed in `dtype`."""
    table, places = weights["wte.weight"], weights["wpe.weight"]
    x = table[tokens[:, :-1]] + places[: tokens.shape[1] - 1]
    tp.eval(x)  # or else each of its readers would look the tokens up again
    features = gpt2.transform(config, weights, x, dtype=dtype).astype(dtype)
    # Tensor cores are far faster if the logits' rows are aligned.
    padded = tp.pad(table.astype(dtype), ((0, -len(table) % 64), (0, 0)))
    return nn.cross_entropy((features @ padded.T)[..., : len(table)], tokens[:, 1:])


def new_state(weights):
    """AdamW's count of steps, and its running means of each slope and of its square."""
    means, squares = ({name: tp.zeros_like(w) for name, w in weights.items()} for _ in range(2))
    return tp.zeros((), tp.float32, device=weights["wte.weight"].device), means, squares


@tp.jit
def step(weights, state, config, tokens, dtype):
    """Moves the weights and the state in place, and returns the loss."""
    value, slopes = tp.value_and_grad(loss)(weights, config, tokens, dtype)
    count, means, squares = state
    count += 1
    rate, spread = RATE / (1 - BETAS[0] ** count), 1 / (1 - BETAS[1] ** count)
    tp.eval(rate, spread, *slopes.values())  # so that all the weights' updates share their kernels
    for name, slope in slopes.items():
        means[name] += (1 - BETAS[0]) * (slope - means[name])
        squares[name] += (1 - BETAS[1]) * (slope * slope - squares[name])
        change = rate * means[name] / (tp.sqrt(spread * squares[name]) + EPSILON)
        weights[name] -= change + RATE * DECAY * weights[name]
    return value


def main():
    from tqdm import trange

    parser = argparse.ArgumentParser(description="Fine-tunes GPT-2.")
    parser.add_argument("text", type=Path)
    parser.add_argument("output", help="a .safetensors file for the new weights")
    parser.add_argument("--model", default="openai-community/gpt2", help="its name on the hub")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=4, help="rows in a step")
    parser.add_argument("--length", type=int, default=128, help="tokens in a row")
    parser.add_argument("--prompt", default="The", help="to go on from at the end")
    options = parser.parse_args()
    config, weights, tokenizer = gpt2.fetch(options.model)
    text = tp.asarray(tokenizer.encode(options.text.read_text()).ids)
    if not 0 < options.length <= min(len(text) - 1, config["n_positions"]):
        parser.error(f"the text has {len(text)} tokens, and a row {config['n_positions']} at most")
    dtype = tp.bfloat16 if tp.device().backend == "cuda" else tp.float32

    state, rng = new_state(weights), tp.random.default_rng(0)
    for _ in (bar := trange(options.steps)):
        starts = rng.integers(len(text) - options.length, size=(options.batch, 1))
        value = step(weights, state, config, text[starts + tp.arange(options.length + 1)], dtype)
        bar.set_postfix(loss=float(value))
    tp.save_safetensors(options.output, weights)
    start = tokenizer.encode(options.prompt).ids
    print(tokenizer.decode([*start, *gpt2.GPT2(config, weights).generate(start, 40)]))


if __name__ == "__main__":
    main()
