"""GPT-2's examples, against a plain NumPy model, and against transformers on the real weights."""

import dataclasses
import functools
import runpy
import types

import numpy as np
import pytest
import tinplate as tp
from numpy.testing import assert_allclose
from plain_networks import cross_entropy
from support import ROOT, Counting, f32, f64, softmax

gpt2 = types.SimpleNamespace(**runpy.run_path(ROOT / "examples" / "gpt2.py"))

LAYERS, HEADS, WIDTH, POSITIONS, VOCABULARY = 2, 2, 24, 140, 50
CONFIG = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "layer_norm_epsilon": 1e-5}
PARTS = "ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"  # of a layer


@pytest.fixture
def weights(rng):
    sizes = [(), (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    parts = {
        f"h.{i}.{part}": size
        for i in range(LAYERS)
        for part, size in zip(PARTS, sizes, strict=True)
    }
    for name, size in (parts | {"ln_f": ()}).items():
        shapes |= {f"{name}.weight": size or WIDTH, f"{name}.bias": size[-1:] or WIDTH}
    return {name: rng.normal(0, 0.4, shape).astype(f32) for name, shape in shapes.items()}


def plain_logits(weights, tokens):
    """In float64, with no cache."""
    w = {name: values.astype(f64) for name, values in weights.items()}

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    n = len(tokens)
    x = w["wte.weight"][tokens] + w["wpe.weight"][:n]
    for i in range(LAYERS):
        joined = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
        q, k, v = joined.reshape(n, 3, HEADS, -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(n, dtype=bool), q @ k.mT / np.sqrt(WIDTH / HEADS), -np.inf)
        x = x + linear(np.hstack(softmax(np, scores) @ v), f"h.{i}.attn.c_proj")
        h = linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + linear(h, f"h.{i}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


@pytest.mark.heavy
def test_a_text_read_in_pieces_gives_the_plain_models_logits(device, weights, rng):
    small = dataclasses.replace(tp.device(device), max_buffer=30 * WIDTH * 4)
    model = gpt2.GPT2(CONFIG, weights, small)
    assert len(model.tables) == 2
    tokens = rng.integers(VOCABULARY, size=POSITIONS).tolist()
    pieces = [tokens[:126], *([token] for token in tokens[126:131]), tokens[131:]]
    got = np.vstack([tp.to_numpy(model.logits(model.read(piece))) for piece in pieces])
    assert_allclose(got, plain_logits(weights, tokens), atol=1e-4)
    with pytest.raises(ValueError, match="from 1 to 140 tokens"):
        model.read([0])


@pytest.mark.heavy
def test_decoding_is_greedy_and_takes_eight_launches_a_layer(device, weights):
    tokens = [3, 1, 4]
    written = gpt2.GPT2(CONFIG, weights, device).generate(tokens, 12)
    tokens = [*tokens, *(next(written) for _ in range(4))]
    with Counting() as used:
        tokens += written
    assert tokens[3:] == plain_logits(weights, tokens[:-1])[2:].argmax(1).tolist()
    assert used.compiles == 0
    assert used.launches <= 8 * (8 * LAYERS + 5)


@pytest.mark.heavy
def test_fine_tuning_takes_adamws_steps_down_the_plain_models_loss(
    device, weights, rng, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "examples")
    finetune = types.SimpleNamespace(**runpy.run_path(ROOT / "examples" / "finetune.py"))
    tokens = rng.integers(VOCABULARY, size=(2, 13))

    def plain_loss(weights):
        logits = np.stack([plain_logits(weights, row[:-1]) for row in tokens])
        return cross_entropy(logits, tokens[:, 1:])

    ours = {name: tp.array(w, device=device) for name, w in weights.items()}
    state, rows, losses = finetune.new_state(ours), tp.asarray(tokens, device=device), []
    for _ in range(4):
        before = {name: tp.to_numpy(w).copy() for name, w in ours.items()}
        losses.append(float(finetune.step(ours, state, CONFIG, rows, f32)))
        assert_allclose(losses[-1], plain_loss(before), 1e-5)
    assert losses == sorted(set(losses), reverse=True) and finetune.step.replays >= 2
    moved = tp.to_numpy(ours["ln_f.bias"]) - weights["ln_f.bias"]
    assert np.median(abs(moved)) == pytest.approx(4 * finetune.RATE, rel=0.1)


@functools.cache
def from_transformers(name, prompt, count):
    reason = "the comparison on real weights needs torch and transformers, and downloads two models"
    torch = pytest.importorskip("torch", reason=reason)
    transformers = pytest.importorskip("transformers", reason=reason)
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} could not be downloaded")
    with torch.no_grad():
        start = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**start, max_new_tokens=count, do_sample=False)
        return tokens[0].tolist(), tokenizer.decode(tokens[0]), model(tokens).logits[0].numpy()


@pytest.mark.parametrize("name", ["openai-community/gpt2", "distilbert/distilgpt2"])
def test_real_weights_agree_with_transformers(device, name):
    prompt, count = "Far out on the northern reef, the keeper of the lighthouse", 24
    tokens, text, logits = from_transformers(name, prompt, count)
    config, weights, tokenizer = gpt2.fetch(name, device)
    model, start = gpt2.GPT2(config, weights, device), tokenizer.encode(prompt).ids
    assert tokenizer.decode([*start, *model.generate(start, count)]) == text
    model.position = 0
    pieces = [start, *([token] for token in tokens[len(start) :])]
    got = np.vstack([tp.to_numpy(model.logits(model.read(piece))) for piece in pieces])
    print(f"the logits differ by {abs(got - logits).max():.1e} at most")
    assert_allclose(got, logits, rtol=0, atol=1e-3)
