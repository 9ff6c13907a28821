"""The examples that are kernels. Each one's `main` holds it against tinplate's own functions."""

import functools
import importlib.util
import sys

import numpy as np
import pytest
import tinplate as tp
from support import ROOT, output

# Giving the constants spares the tuning.
EXAMPLES = {
    "cross_entropy": ("cross_entropy", {"width": 2048}),
    "layer_norm_backward": ("layer_norm_backward", {"count": 16}),
    "packed_attention": ("attention", {"side": 32, "step": 16}),
    "selective_scan": ("selective_scan", {"stretch": 32}),
}


def load(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.heavy
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(device, name, capsys):
    example, (function, constants) = load(name), EXAMPLES[name]
    setattr(example, function, functools.partial(getattr(example, function), **constants))
    with tp.device(device):
        example.main()
    assert "agree" in capsys.readouterr().out


@pytest.mark.parametrize("side, step", [(64, 64), (128, 64), (128, 128)])
def test_attention_on_tensor_cores_keeps_sequences_apart(cuda, rng, side, step):
    """The last trip of its loop has masks, and reuses the shared memory of the others."""
    attention, starts = load("packed_attention").attention, np.int32([0, 450, 453, 709])
    q, k, v = rng.standard_normal((3, starts[-1], 2, 128)).astype(np.float16)
    k[450:453] = v[450:453] = np.nan
    expected, out = np.empty_like(q), tp.empty(q.shape, tp.float16, device=cuda)
    attention.__wrapped__(*(tp.asarray(a, device="cpu") for a in (q, k, v)), starts, 450, expected)
    arrays = [tp.asarray(array, device=cuda) for array in (q, k, v, starts)]
    attention(*arrays, 450, out, side=side, step=step)
    np.testing.assert_allclose(tp.to_numpy(out), expected, atol=4e-3)


def test_the_galaxies_keep_their_momentum_and_are_drawn(tmp_path):
    picture, script = tmp_path / "galaxies.png", ROOT / "examples" / "particles.py"
    said = output(sys.executable, script, picture, "--stars", "200", "--steps", "30")
    assert float(said.split()[-1]) < 1e-5
    pixels = load("particles").plt.imread(picture)[..., :3].sum(2)
    assert 100 < (pixels > pixels[0, 0]).sum() <= 5 * 200
