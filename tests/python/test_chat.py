"""The chat example, against a plain NumPy model, and against transformers on the real weights."""

import runpy
import types

import numpy as np
import pytest
import tinplate as tp
from numpy.testing import assert_allclose
from support import ROOT, f32, f64, softmax
from tinplate import nn

chat = types.SimpleNamespace(**runpy.run_path(ROOT / "examples" / "chat.py"))

LAYERS, HEADS, SHARED, HEAD, HIDDEN, WORDS = 2, 4, 2, 32, 64, 50
WIDTH = HEADS * HEAD
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": SHARED,
    "rope_theta": 500.0,
    "rms_norm_eps": 1e-5,
}
PARTS = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (SHARED * HEAD, WIDTH),
    "self_attn.v_proj": (SHARED * HEAD, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}


def plain_logits(weights, tokens):
    """In float64, with no cache."""
    w = {name.removesuffix(".weight"): tp.to_numpy(x).astype(f64) for name, x in weights.items()}
    n = len(tokens)
    turns = np.exp(1j * np.arange(n)[:, None] * CONFIG["rope_theta"] ** -np.arange(0, 1, 2 / HEAD))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w[name]

    def heads(x, name):
        x = (x @ w[name].T).reshape(n, -1, HEAD).swapaxes(0, 1)
        return np.repeat(x, HEADS // len(x), 0)

    def turned(x):
        return (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * turns

    x = w["model.embed_tokens"][tokens]
    for at in (f"model.layers.{i}" for i in range(LAYERS)):
        h = norm(x, f"{at}.input_layernorm")
        q, k, v = (heads(h, f"{at}.self_attn.{part}_proj") for part in "qkv")
        scores = np.where(np.tri(n), (turned(q) @ turned(k).conj().mT).real / HEAD**0.5, -np.inf)
        x = x + np.hstack(softmax(np, scores) @ v) @ w[f"{at}.self_attn.o_proj"].T
        h = norm(x, f"{at}.post_attention_layernorm")
        gate, up = h @ w[f"{at}.mlp.gate_proj"].T, h @ w[f"{at}.mlp.up_proj"].T
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{at}.mlp.down_proj"].T
    return norm(x, "model.norm") @ w["model.embed_tokens"].T


@pytest.mark.heavy
def test_a_quantised_model_replays_its_steps_and_gives_the_plain_logits(put, rng):
    shapes = {f"model.layers.{i}.{part}": PARTS[part] for i in range(LAYERS) for part in PARTS}
    shapes |= {"model.embed_tokens": (WORDS, WIDTH), "model.norm": (WIDTH,)}
    weights = {f"{name}.weight": put(rng.normal(0, 0.3, shapes[name]), f32) for name in shapes}
    model = chat.Llama(CONFIG, weights, 4, context=4096)
    tokens = [3, 1, 4, *model.write([3, 1, 4], end=-1, count=5)]
    rounded = {
        name: nn.dequantize(nn.quantize(w, 8 if "embed" in name else 4)) if w.ndim > 1 else w
        for name, w in weights.items()
    }
    want = plain_logits(rounded, [*tokens, 9])
    assert tokens[3:] == want[2:-2].argmax(1).tolist()
    assert_allclose(tp.to_numpy(model.read([9])), want[-1], atol=1e-4)
    assert model.replayed.replays >= 4, model.replayed.explain()
    with pytest.raises(ValueError, match="from 1 to 4096 tokens"):
        model.read([0] * 4090)


def test_a_character_that_takes_several_tokens_comes_whole():
    of_bytes = types.SimpleNamespace(decode=lambda tokens: bytes(tokens).decode(errors="replace"))
    assert list(chat.pieces("aé€".encode(), of_bytes)) == ["a", "é", "€"]


def test_real_weights_agree_with_transformers(device):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    reason = "the comparison on real weights needs torch and transformers, and downloads a model"
    torch = pytest.importorskip("torch", reason=reason)
    transformers = pytest.importorskip("transformers", reason=reason)
    try:
        theirs = transformers.AutoModelForCausalLM.from_pretrained(name).float()
        config, weights, tokenizer = chat.fetch(name, device)
    except OSError:
        pytest.skip(f"{name} could not be downloaded")
    turn = "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n"
    start = tokenizer.encode(turn).ids
    with torch.no_grad():
        tokens = theirs.generate(torch.tensor([start]), max_new_tokens=48, do_sample=False)
        want = theirs(tokens).logits[0, len(start) - 1 :].numpy()
    model = chat.Llama(config, weights)
    pieces = [start, *([token] for token in tokens[0, len(start) :].tolist())]
    got = np.stack([tp.to_numpy(model.read(piece)).astype(f32) for piece in pieces])
    print(f"the logits differ by {abs(got - want).max():.1e} at most")
    assert_allclose(got, want, rtol=0, atol=1e-3 if model.dtype == f32 else 2)
