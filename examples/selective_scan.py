"""The selective scan of a state-space model: a recurrence whose decay depends on the input.

Each step is `state = decay * state + gain`. Two such steps in a row make one of the same form, so
a whole stretch of time can be scanned at once.
"""

import math

import tinplate as tp


def compose(first, second):
    return first[0] * second[0], tp.fma(first[1], second[0], second[1])


@tp.kernel(tune={"stretch": (16, 32, 64, 128)})
def selective_scan(u, delta, a, b, c, y, *, stretch=64):
    for i, channel in tp.grid(u.shape[:2]):
        rates = a[channel, :, None] * math.log2(math.e)
        state = tp.zeros_like(rates)
        for time in tp.tiles(u.shape[2], stretch):
            step = delta[i, channel, time]
            steps = tp.fast_exp2(rates * step), b[i, :, time] * (step * u[i, channel, time])
            decay, gain = tp.associative_scan(compose, steps, axis=1)
            states = tp.fma(decay, state, gain)
            y[i, channel, time] = (c[i, :, time] * states).sum(0)
            state = states[:, -1:]


def main() -> None:
    rng = tp.random.default_rng(0)
    u, delta = rng.random((2, 2, 3, 100), tp.float32)  # [batch, channel, time]
    b, c = rng.standard_normal((2, 2, 12, 100), tp.float32)  # [batch, state, time]
    a, y = -rng.random((3, 12), tp.float32), tp.empty_like(u)
    selective_scan(u, delta, a, b, c, y)

    state, expected = tp.zeros((2, 3, 12), tp.float32), tp.empty_like(y)
    for t in range(u.shape[2]):
        step = delta[:, :, t, None]
        state = tp.exp(a * step) * state + b[:, None, :, t] * step * u[:, :, t, None]
        expected[:, :, t] = (c[:, None, :, t] * state).sum(2)
    assert tp.allclose(y, expected, atol=1e-4)
    print("It agrees with a loop over time")


if __name__ == "__main__":
    main()
