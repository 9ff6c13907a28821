"""Trains a convolutional network to read handwritten digits.

pip install scikit-learn
python examples/digits.py digits.safetensors

It saves that checkpoint after each epoch, and goes on from it if it is already there. The images
are from the UCI "Optical Recognition of Handwritten Digits" data set, by E. Alpaydin and C. Kaynak.
"""

import argparse
import math
from pathlib import Path

import tinplate as tp
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tinplate import nn

SHAPES = {"first": (3, 3, 1, 16), "second": (3, 3, 16, 32), "last": (4 * 4 * 32, 10)}
BATCH, RATE = 32, 0.1


def new_weights(rng):
    """They are scaled so that a layer keeps the size of its input."""
    weights = {}
    for name, shape in SHAPES.items():
        weights[name] = rng.standard_normal(shape, tp.float32) / math.sqrt(math.prod(shape[:-1]))
        weights[f"{name}.bias"] = tp.zeros(shape[-1], tp.float32)
    return weights


def scores(weights, x):
    for name in ("first", "second"):
        x = nn.relu(nn.conv(x, weights[name], padding=1) + weights[f"{name}.bias"])
    return nn.max_pool(x, 2).reshape(len(x), -1) @ weights["last"] + weights["last.bias"]


def loss(weights, images, labels):
    return nn.cross_entropy(scores(weights, images), labels)


@tp.jit
def step(weights, images, labels):
    value, slopes = tp.value_and_grad(loss)(weights, images, labels)
    for name, slope in slopes.items():
        weights[name] -= RATE * slope
    return value


def main():
    parser = argparse.ArgumentParser(description="Trains a network on handwritten digits.")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    pixels, digits = load_digits(return_X_y=True)
    pictures = (pixels / 16).reshape(-1, 8, 8, 1).astype(tp.float32)
    parts = train_test_split(pictures, digits, test_size=0.25, random_state=0)
    images, test_images, labels, test_labels = map(tp.asarray, parts)

    weights, done = new_weights(tp.random.default_rng(0)), 0
    if options.checkpoint.exists():
        weights = tp.load_safetensors(options.checkpoint)
        done = int(weights.pop("epochs"))
    for epoch in range(done + 1, options.epochs + 1):
        order = tp.random.default_rng(epoch).permutation(len(images))
        batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
        losses = [
            step(weights, x, y) for x, y in zip(images[batches], labels[batches], strict=True)
        ]
        tp.save_safetensors(options.checkpoint, weights | {"epochs": tp.asarray(epoch)})
        bar = "#" * (30 * epoch // options.epochs)
        print(f"\r[{bar:30}] epoch {epoch}, loss {tp.stack(losses).mean():.4f}", end="", flush=True)
    right = scores(weights, test_images).argmax(1) == test_labels
    print(f"\nHeld-out accuracy: {right.mean():.1%}")


if __name__ == "__main__":
    main()
