"""Finds a wave's speed and damping from what one probe recorded, and plots the fit.

The simulation is ordinary NumPy code that updates its fields in place. `grad` goes back through
all of its time steps, and gradient descent does the rest.

    python examples/fit_wave.py fit.png
"""

import sys

import matplotlib.pyplot as plt
import tinplate as tp

SIDE, STEPS, ROUNDS = 96, 120, 40


def simulate(speed, damping):
    """The height at a probe, step by step, after a drop has fallen into a square pond."""
    y, x = tp.ogrid[:SIDE, :SIDE]
    height = tp.exp(-((x - 40) ** 2 + (y - 44) ** 2).astype(tp.float32) / 60)
    rate, probe = tp.zeros_like(height), tp.zeros(STEPS, tp.float32)
    for step in range(STEPS):
        around = height[2:, 1:-1] + height[:-2, 1:-1] + height[1:-1, 2:] + height[1:-1, :-2]
        rate[1:-1, 1:-1] += speed**2 * (around - 4 * height[1:-1, 1:-1])
        rate *= 1 - damping / 10
        height += rate
        probe[step] = height[56, 56]
    return probe


def main() -> None:
    noise = tp.random.default_rng(0).standard_normal(STEPS, tp.float32)
    measured = simulate(0.5, 0.2) + 0.002 * noise

    @tp.jit
    @tp.value_and_grad
    def misfit(guess):
        return ((simulate(guess[0], guess[1]) - measured) ** 2).sum() / (measured**2).sum()

    guess, change = tp.asarray([0.4, 0.05], tp.float32), 0
    first = simulate(guess[0], guess[1])
    for _ in range(ROUNDS):
        error, slope = misfit(guess)
        change = 0.6 * change - tp.asarray([0.01, 0.1], tp.float32) * slope
        guess += change
    print(f"speed {guess[0]:.3f} (0.5), damping {guess[1]:.3f} (0.2), misfit {error:.4f}")

    plt.plot(measured, ".", label="measured")
    plt.plot(first, ":", label="first guess")
    plt.plot(simulate(guess[0], guess[1]), label="fitted")
    plt.xlabel("time step")
    plt.ylabel("height at the probe")
    plt.legend()
    plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "fit.png")


if __name__ == "__main__":
    main()
