"""Two discs of stars pass each other, and draw out tails. Every star pulls on every other.

python examples/particles.py galaxies.png
"""

import argparse
import math

import matplotlib.pyplot as plt
import tinplate as tp

SOFTENING, TIME_STEP = 0.15, 0.02
HEIGHT, WIDTH, PIXELS_PER_UNIT = 320, 560, 56


@tp.kernel
def accelerate(place, mass, velocity):
    """The arrays are `[2, stars]`. A program takes 64 stars past all the others, 64 at a time."""
    for own in tp.grid(len(mass), tile=64):
        pull = tp.zeros_like(place[:, own])
        for others in tp.tiles(len(mass), 64):
            offset = place[:, others, None] - place[:, None, own]
            square = (offset * offset).sum(0) + SOFTENING**2
            pull += (offset * (mass[others, None] / (square * tp.sqrt(square)))).sum(1)
        velocity[:, own] += TIME_STEP * pull


@tp.kernel
def draw(place, picture):
    """A program takes one star. Several may light one pixel, so the `+=` becomes atomic."""
    for star in tp.grid(place.shape[1]):
        column = math.floor(place[0, star] * PIXELS_PER_UNIT + WIDTH / 2)
        row = math.floor(HEIGHT / 2 - place[1, star] * PIXELS_PER_UNIT)
        for down, right in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)):
            if 0 <= row + down < HEIGHT and 0 <= column + right < WIDTH:
                picture[row + down, column + right] += 0.3 if down or right else 1


def galaxy(rng, stars, centre, drift):
    """A heavy core, with light stars on circles round it."""
    radius, angle = 0.1 + 1.3 * rng.random(stars), 2 * math.pi * rng.random(stars)
    radius[0] = 0
    speed = radius / (radius**2 + SOFTENING**2) ** 0.75
    outwards = tp.stack([tp.cos(angle), tp.sin(angle)])
    place = radius * outwards + tp.asarray(centre)[:, None]
    velocity = speed * tp.stack([-outwards[1], outwards[0]]) + tp.asarray(drift)[:, None]
    return place, velocity, tp.where(radius == 0, 1, 0.05 / stars)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--stars", type=int, default=8000)
    parser.add_argument("--steps", type=int, default=410)
    options = parser.parse_args()

    rng = tp.random.default_rng(0)
    pair = [
        galaxy(rng, options.stars // 2, (s * -2.4, s * -1.0), (s * 0.4, s * -0.15)) for s in (1, -1)
    ]
    place, velocity, mass = (
        tp.concat(both, axis=-1).astype(tp.float32) for both in zip(*pair, strict=True)
    )
    momentum = velocity @ mass
    for _ in range(options.steps):
        accelerate(place, mass, velocity)
        place += TIME_STEP * velocity
    print(f"The momentum has drifted by {abs(velocity @ mass - momentum).max():.1e}")

    picture = tp.zeros((HEIGHT, WIDTH), tp.float32)
    draw(place, picture)
    plt.imsave(options.picture, tp.to_numpy(tp.log1p(picture)), cmap="magma", vmax=2)


if __name__ == "__main__":
    main()
