"""The functions of tinplate.nn in plain NumPy, for arrays of float64."""

import itertools

import numpy as np
from scipy.special import erf, log_softmax


def shifted(x, size, stride, padding, dilation, fill=0):
    """Each tap's index, and what it meets at each of the window's places."""
    count = x.ndim - 2
    size, stride, padding, dilation = (
        np.broadcast_to(a, count) for a in (size, stride, padding, dilation)
    )
    x = np.pad(x, [(0, 0), *((p, p) for p in padding), (0, 0)], constant_values=fill)
    room = np.array(x.shape[1:-1]) - (size - 1) * dilation
    for tap in itertools.product(*map(range, size)):
        first = tap * dilation
        yield tap, x[:, *map(slice, first, first + room, stride)]


def conv(x, taps, stride=1, padding=0, dilation=1, groups=1):
    total = 0
    for tap, met in shifted(x, taps.shape[:-2], stride, padding, dilation):
        pairs = zip(np.split(met, groups, -1), np.split(taps[tap], groups, -1), strict=True)
        total += np.concatenate([a @ b for a, b in pairs], -1)
    return total


def max_pool(x, size, stride=None, padding=0):
    return np.max([met for _, met in shifted(x, size, stride or size, padding, 1, -np.inf)], 0)


def avg_pool(x, size, stride=None, padding=0):
    return np.mean([met for _, met in shifted(x, size, stride or size, padding, 1)], 0)


def attention(q, k, v, causal=False, mask=None, scale=None, length=None):
    if q.ndim > 2:
        k, v = (np.repeat(a, q.shape[-3] // a.shape[-3], -3) for a in (k, v))
    n, m = q.shape[-2], k.shape[-2]
    used = m if length is None else np.clip(length, 0, m)[..., None, None, None]
    k, v = (np.where(np.arange(m)[:, None] < used, a, 0) for a in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    seen = np.arange(m) < used - causal * np.arange(n)[::-1, None]
    if mask is not None and mask.dtype == bool:
        seen = seen & mask
    elif mask is not None:
        scores = scores + mask
    scores = np.where(seen, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1) @ v


def rope(x, positions=0, base=1e4, interleaved=False):
    tokens, d = x.shape[-2:]
    positions = positions if np.ndim(positions) else positions + np.arange(tokens)
    turns = np.exp(1j * positions[..., None] / base ** (np.arange(0, d, 2) / d))
    if interleaved:
        return (np.ascontiguousarray(x).view(complex) * turns).view(float)
    turned = (x[..., : d // 2] + 1j * x[..., d // 2 :]) * turns
    return np.concatenate([turned.real, turned.imag], -1)


def rms_norm(x, weight=1, eps=1e-5):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * weight


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def cross_entropy(logits, labels, reduction="mean"):
    chances = labels
    if labels.dtype.kind != "f":
        chances = labels[..., None] == np.arange(logits.shape[-1])
    losses = -(chances * log_softmax(logits, -1)).sum(-1)
    counted = chances.any(-1).sum()
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / counted}[reduction]


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def gelu(x, approximate=False):
    if approximate:
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(x / np.sqrt(2)))
