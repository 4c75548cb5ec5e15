"""What boids observe and earn."""

import math
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array
from simhitch.sims.flock.cells import find_neighbours
from simhitch.sims.flock.dynamics import direction_of, kernel, squared
from simhitch.sims.flock.rules import (
    COLLISION,
    COLLISION_COST,
    FASTEST,
    LONELINESS_COST,
    MOST_NEIGHBOURS,
    PREFERRED,
    SLOWEST,
)

_SLACK = PREFERRED - COLLISION


class Sight(NamedTuple):
    """What several flocks see. The leading axes are (flock, boid), or the flock alone."""

    counts: Array
    neighbours: Array
    summary: Array
    """Has a last axis of five pairs: (speed, has_neighbour), and then `SUMMARY_VECTORS`."""
    reward: Array
    """Before the cost of steering."""
    collided: Array
    polarization: Array
    connectedness: Array
    local_alignment: Array


@kernel
def look(positions: Array, velocities: Array, worlds: Array) -> Sight:
    shape = len(worlds), positions.shape[1]
    sight = Sight(
        np.empty(shape, np.int64),
        np.zeros((*shape, MOST_NEIGHBOURS), np.int32),
        np.zeros((*shape, 5), np.complex128),
        np.full(shape, -LONELINESS_COST),
        np.zeros(shape, np.bool_),
        np.empty(len(worlds)),
        np.empty(len(worlds)),
        np.empty(len(worlds)),
    )
    for flock, world in enumerate(worlds):
        largest = find_neighbours(positions[world], sight.neighbours[flock], sight.counts[flock])
        sight.connectedness[flock] = largest / shape[1]
        _summarize(positions[world], velocities[world], sight, flock)
    return sight


@kernel
def _summarize(position: Array, velocity: Array, sight: Sight, flock: int) -> None:
    headings, alignments = 0j, 0.0
    for boid in range(len(position)):
        speed, heading = math.sqrt(squared(velocity[boid])), direction_of(velocity[boid])
        scaled = (2 * speed - SLOWEST - FASTEST) / (FASTEST - SLOWEST)
        headings += heading
        count = sight.counts[flock, boid]
        sight.summary[flock, boid, 0] = complex(min(max(scaled, -1.0), 1.0), min(count, 1))
        if count == 0:
            continue

        spacings, velocities, comfort = 0j, 0j, 0.0
        for slot in range(count - 1, -1, -1):  # ends on the nearest
            other = sight.neighbours[flock, boid, slot]
            distance, spacing = _spacing(position[other] - position[boid])
            spacings += spacing
            velocities += velocity[other]
            comfort += max(0.0, 1 - abs(distance - PREFERRED) / _SLACK)
        share, turn = 1 / count, heading.conjugate()
        sight.summary[flock, boid, 1] = spacing * turn
        sight.summary[flock, boid, 2] = (velocity[other] - velocity[boid]) * turn * (1 / FASTEST)
        sight.summary[flock, boid, 3] = spacings * share * turn
        sight.summary[flock, boid, 4] = (velocities * share - velocity[boid]) * turn * (1 / FASTEST)

        alignment, collided = (direction_of(velocities) * turn).real, distance < COLLISION
        sight.reward[flock, boid] = (comfort * share + alignment) / 2 - COLLISION_COST * collided
        sight.collided[flock, boid] = collided
        alignments += alignment
    sight.polarization[flock] = abs(headings) / len(position)
    sight.local_alignment[flock] = alignments / len(position)


@kernel
def each_neighbour(
    positions: Array, velocities: Array, worlds: Array, sight: Sight
) -> tuple[Array, Array, Array]:
    """The distance, spacing error and relative velocity of every neighbour of every boid."""
    distance = np.zeros(sight.neighbours.shape)
    spacing, relative = distance.astype(np.complex128), distance.astype(np.complex128)
    for flock, world in enumerate(worlds):
        position, velocity = positions[world], velocities[world]
        for boid in range(len(position)):
            turn = direction_of(velocity[boid]).conjugate()
            for slot in range(sight.counts[flock, boid]):
                at = flock, boid, slot
                other = sight.neighbours[at]
                distance[at], spacing[at] = _spacing((position[other] - position[boid]) * turn)
                relative[at] = (velocity[other] - velocity[boid]) * turn * (1 / FASTEST)
    return distance, spacing, relative


@kernel
def _spacing(offset: complex) -> tuple[float, complex]:
    """The distance, and an error that points to a neighbour too far and from one too near."""
    distance = math.sqrt(squared(offset))
    return distance, offset * ((distance - PREFERRED) / (_SLACK * max(distance, 1e-300)))
