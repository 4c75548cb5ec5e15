"""A cell list: finds every boid's neighbours in a time that does not grow with the flock."""

import math

import numpy as np

from simhitch.contract import Array
from simhitch.sims.flock.dynamics import kernel, squared
from simhitch.sims.flock.rules import MOST_NEIGHBOURS, SIGHT


@kernel
def find_neighbours(position: Array, neighbours: Array, counts: Array) -> int:
    """Fills in each boid's neighbours, the nearest first, and how many it has.

    Returns the size of the largest group of boids that are linked by being in sight.
    """
    boids = len(position)
    side = int(math.sqrt(boids)) + 1
    stride = side + 2  # an empty border spares the search any test for edges
    cells = _cells(position, side, stride)
    order, first = _sort_by_cell(cells, stride * stride)
    placed = position[order]
    leaders = np.arange(boids)
    seen, distances = np.empty(boids, np.int64), np.empty(boids)
    for place in range(boids):
        boid, count = order[place], 0
        for middle in range(cells[boid] - stride, cells[boid] + stride + 1, stride):
            for other in range(first[middle - 1], first[middle + 2]):
                # Always written and seldom kept, which is faster than a branch.
                seen[count], distances[count] = other, squared(placed[other] - placed[place])
                count += (distances[count] < SIGHT**2) & (other != place)
        _link(leaders, place, seen, count)
        counts[boid] = _keep_nearest(seen, distances, count)
        for slot in range(counts[boid]):
            neighbours[boid, slot] = order[seen[slot]]
    return _largest_group(leaders)


@kernel
def _cells(position: Array, side: int, stride: int) -> Array:
    """The plane has no edges, so it is folded onto the grid as a map is: what was near stays so."""
    centre = position.mean()
    cells = np.empty(len(position), np.int64)
    for boid in range(len(position)):
        offset = position[boid] - centre
        cells[boid] = _fold(offset.imag, side) * stride + _fold(offset.real, side)
    return cells


@kernel
def _fold(offset: float, side: int) -> int:
    turns = offset / (2 * side * SIGHT) + 0.25
    return 1 + min(int(2 * side * abs(turns - np.rint(turns))), side - 1)


@kernel
def _sort_by_cell(cells: Array, size: int) -> tuple[Array, Array]:
    """The boids in order of their cells, and where in that order each cell begins."""
    first = np.zeros(size + 1, np.int64)
    for cell in cells:
        first[cell] += 1
    for cell in range(size):
        first[cell + 1] += first[cell]
    order = np.empty(len(cells), np.int64)
    for boid in range(len(cells) - 1, -1, -1):
        first[cells[boid]] -= 1
        order[first[cells[boid]]] = boid
    return order, first


@kernel
def _keep_nearest(seen: Array, distances: Array, count: int) -> int:
    """Moves the nearest few to the front, in order, and says how many they are."""
    for each in range(1, count):
        other, distance = seen[each], distances[each]
        slot = min(each, MOST_NEIGHBOURS)
        while slot > 0 and distances[slot - 1] > distance:
            seen[slot], distances[slot] = seen[slot - 1], distances[slot - 1]
            slot -= 1
        seen[slot], distances[slot] = other, distance
    return min(count, MOST_NEIGHBOURS)


@kernel
def _link(leaders: Array, place: int, seen: Array, count: int) -> None:
    """Union-find. Sight is mutual, so only the boids that come earlier need linking."""
    own = place
    for slot in range(count):
        if seen[slot] < place and leaders[seen[slot]] != own:
            other = _leader(leaders, seen[slot])
            leaders[max(own, other)] = min(own, other)
            own = min(own, other)


@kernel
def _leader(leaders: Array, place: int) -> int:
    while leaders[place] != place:
        leaders[place] = leaders[leaders[place]]
        place = leaders[place]
    return place


@kernel
def _largest_group(leaders: Array) -> int:
    sizes = np.zeros(len(leaders), np.int64)
    for place in range(len(leaders)):
        leaders[place] = leaders[leaders[place]]  # final, since a leader comes before its group
        sizes[leaders[place]] += 1
    return int(sizes.max())
