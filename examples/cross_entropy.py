"""Cross-entropy and its gradient in one kernel, for rows of any length.

The first pass keeps a running maximum, and rescales its sum whenever that rises. It works in
powers of two, for which a GPU has one instruction. The second pass goes backwards, to start with
what is still in the cache.
"""

import math

import tinplate as tp

LOG2_E = math.log2(math.e)


@tp.kernel(tune={"width": (2048, 4096, 8192, 16384)})
def cross_entropy(logits, labels, losses, gradient, *, width=2048):
    for row in tp.grid(len(logits)):
        top, total, label = -tp.inf, 0.0, labels[row]
        for part in tp.tiles(logits.shape[1], width):
            x = logits[row, part].astype(tp.float32) * LOG2_E
            top, before = tp.maximum(top, x.max()), top
            total = total * tp.fast_exp2(before - top) + tp.fast_exp2(x - top).sum()
        top += tp.log2(total)
        losses[row] = loss = top / LOG2_E - logits[row, label]
        for part in reversed(tp.tiles(logits.shape[1], width)):
            gradient[row, part] = tp.fast_exp2(logits[row, part].astype(tp.float32) * LOG2_E - top)
        gradient[row, label] = tp.exp(-loss) - 1


def main() -> None:
    rng = tp.random.default_rng(0)
    logits, labels = 4 * rng.standard_normal((16, 5000), tp.float32), rng.integers(0, 5000, 16)
    losses, gradient = tp.empty(16, tp.float32), tp.empty_like(logits)
    cross_entropy(logits, labels, losses, gradient)

    loss, expected = tp.value_and_grad(tp.nn.cross_entropy)(logits, labels, "sum")
    assert tp.allclose(losses.sum(), loss) and tp.allclose(gradient, expected, atol=1e-6)
    print(f"The mean loss is {losses.mean():.4f}, and the gradient agrees with tinplate.grad")


if __name__ == "__main__":
    main()
