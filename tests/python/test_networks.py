"""The examples of networks, apart from writing text with GPT-2."""

import os
import re
import runpy
import sys

import numpy as np
import pytest
import tinplate as tp
from limits import limits
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.datasets import load_sample_image
from support import ROOT, output

EXAMPLES = ROOT / "examples"


@pytest.fixture
def real_device(device):
    if limits(device).slow:
        pytest.skip("a driver that imitates a GPU takes minutes to train")


def accuracy(progress):
    return float(re.search(r"Held-out accuracy: (.*)%", progress)[1])


@pytest.mark.usefixtures("real_device")
def test_digits_in_c_learns_and_keeps_a_checkpoint(build, device, tmp_path):
    output(sys.executable, EXAMPLES / "save_digits.py", tmp_path)
    environment = os.environ | {"TINPLATE_DEVICE": device}
    first, again = (output(build / "digits", tmp_path, env=environment) for _ in range(2))
    assert "epoch 20" in first and "epoch" not in again
    assert accuracy(first) == accuracy(again) >= 97


@pytest.mark.usefixtures("real_device")
def test_digits_in_python_learns_and_goes_on_from_a_checkpoint(
    device, tmp_path, monkeypatch, capsys
):
    digits, printed = runpy.run_path(EXAMPLES / "digits.py"), []
    for epochs in ("2", "12"):
        monkeypatch.setattr(sys, "argv", ["digits", str(tmp_path / "saved"), "--epochs", epochs])
        with tp.device(device):
            digits["main"]()
        printed.append(capsys.readouterr().out)
    assert re.findall(r"epoch (\d+)", "".join(printed)) == [str(i) for i in range(1, 13)]
    assert accuracy(printed[1]) >= 96 and digits["step"].replays > 400


def test_resnet_agrees_with_timm(device, tmp_path):
    reason = "the comparison needs torch and timm, and downloads a model"
    torch, timm = (pytest.importorskip(name, reason=reason) for name in ("torch", "timm"))
    resnet = runpy.run_path(EXAMPLES / "resnet.py")
    try:
        model = timm.create_model(f"hf_hub:{resnet['MODEL']}", pretrained=True).eval()
    except OSError:
        pytest.skip("the model could not be downloaded")
    Image.fromarray(load_sample_image("flower.jpg")).save(path := tmp_path / "flower.png")
    image = resnet["prepared"](path)[None]
    with torch.no_grad():
        want = model(torch.from_numpy(image).permute(0, 3, 1, 2)).numpy()
    weights = {name: tp.asarray(w.numpy(), device=device) for name, w in model.state_dict().items()}
    got = tp.to_numpy(resnet["logits"](weights, tp.asarray(image, device=device)))
    print(f"the logits differ by {np.abs(got - want).max():.1e} at most")
    assert_allclose(got, want, rtol=0, atol=1e-3)
