"""The backward pass of layer norm: all three gradients in one kernel.

Each program adds up its rows' shares of the weight's and the bias's gradients. Every program then
adds to the same two arrays, so those `+=` become atomic.
"""

import tinplate as tp


@tp.kernel(tune={"count": (16, 32, 64, 128)})
def layer_norm_backward(dy, x, weight, mean, scale, dx, dweight, dbias, *, count=16):
    for rows in tp.grid(len(x), tile=count):
        weights = weight.astype(tp.float32)
        own_dweight, own_dbias = tp.zeros_like(weights), tp.zeros_like(weights)
        for row in range(rows.start, rows.stop):
            normal, slope = (x[row] - mean[row]) * scale[row], dy[row] * weights
            dx[row] = (slope - slope.mean() - normal * (slope * normal).mean()) * scale[row]
            own_dweight += dy[row] * normal
            own_dbias += dy[row]
        dweight += own_dweight
        dbias += own_dbias


def main() -> None:
    rng = tp.random.default_rng(0)
    x, dy = rng.standard_normal((2, 100, 300), tp.float32)
    weight, bias = rng.standard_normal((2, 300), tp.float32)
    mean, scale = x.mean(axis=1), 1 / tp.sqrt(x.var(axis=1) + 1e-5)  # as a forward pass saves them
    gradients = tp.empty_like(x), tp.zeros_like(weight), tp.zeros_like(bias)
    layer_norm_backward(dy, x, weight, mean, scale, *gradients)

    _, pull_back = tp.vjp(tp.nn.layer_norm, x, weight, bias)
    assert all(tp.allclose(*pair, atol=1e-4) for pair in zip(gradients, pull_back(dy), strict=True))
    print("The three gradients agree with tinplate.vjp")


if __name__ == "__main__":
    main()
