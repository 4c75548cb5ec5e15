"""How boids start and move. Positions and velocities are complex numbers, x + iy."""

import math
from typing import Any

import numpy as np
from numba import njit

from simhitch.contract import Array
from simhitch.randomness import seeds
from simhitch.sims.flock.rules import (
    ACCELERATION,
    FASTEST,
    JITTER,
    NOISE,
    PREFERRED,
    SLOWEST,
    TIME_STEP,
)

kernel = njit(cache=True, error_model="numpy")
_scramble: Any = njit(seeds.scramble)


def lattice(boids: int) -> Array:
    """The sites of a triangular lattice that are nearest to the centre of one triangle."""
    reach = math.isqrt(boids) + 2
    row, column = np.mgrid[-reach:reach, -reach:reach].reshape(2, -1)
    # Nine times the squared distance: whole numbers, so that ties fall alike on every machine.
    a, b = 3 * column - 1, 3 * row - 1
    nearest = np.argsort(a * a + a * b + b * b, kind="stable")[:boids]
    nearest.sort()  # row by row, so that boids near each other are near in memory too
    sites: Array = PREFERRED / 3 * (a[nearest] + b[nearest] * np.exp(1j * np.pi / 3))
    return sites


def random_start(sites: Array, spread: float, keys: Array) -> tuple[Array, Array]:
    """Positions and velocities of one flock for each key. `spread` is in degrees."""
    draws = seeds.uniform(keys, 1 + 4 * len(sites))
    direction = 2 * np.pi * draws[:, :1]
    x, y, turn, pace = np.split(draws[:, 1:], 4, axis=1)
    position = sites + JITTER * (2 * x - 1 + 1j * (2 * y - 1))
    heading = direction + math.radians(spread) * (2 * turn - 1)
    return position, (SLOWEST + (FASTEST - SLOWEST) * pace) * np.exp(1j * heading)


@kernel
def squared(vector: complex) -> float:
    return vector.real**2 + vector.imag**2


@kernel
def direction_of(vector: complex) -> complex:
    """The unit vector, or zero for zero."""
    length = math.sqrt(squared(vector))
    return vector * (1 / length) if length > 0 else 0j


@kernel
def noise(key: np.uint64, step: int, boids: int) -> Array:
    """A flock's gusts in one step: two normal numbers for each boid, by Box and Muller's method."""
    gusts = np.empty(boids, np.complex128)
    for boid in range(boids):
        bits = _scramble(key + np.uint64(step * boids + boid + 1) * seeds.GOLDEN)
        size = NOISE * math.sqrt(-2 * math.log(((bits >> np.uint64(32)) + 0.5) * 2.0**-32))
        angle = np.uint32(bits) * (2 * math.pi * 2.0**-32)
        gusts[boid] = complex(size * math.cos(angle), size * math.sin(angle))
    return gusts


@kernel
def move(position: Array, velocity: Array, steer: Array, gusts: Array) -> None:
    """Advances one flock in place. `steer` and `gusts` are in each boid's own frame."""
    for boid in range(len(position)):
        heading = direction_of(velocity[boid])
        wanted = velocity[boid] + (ACCELERATION * steer[boid] + gusts[boid]) * heading * TIME_STEP
        speed = math.sqrt(squared(wanted))
        velocity[boid] = wanted * (min(max(speed, SLOWEST), FASTEST) / speed)
        position[boid] += velocity[boid] * TIME_STEP
