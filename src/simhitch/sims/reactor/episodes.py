"""One table of all worlds' episodes. In NumPy, updating it would cost more than the step does."""

from typing import Any

import numpy as np
from numba import njit

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Array
from simhitch.randomness import seeds
from simhitch.sims.reactor.dynamics import compiled
from simhitch.sims.reactor.plant import HIGHEST, LOWEST, START_SPREAD, STEADY, STEP

_scramble: Any = njit(seeds.scramble)

# The table has a column for each world. These rows follow those of cA, T and h.
_REWARD, _FAILED, STEPS, ROWS = range(3, 7)


@compiled
def random_starts(episode_seeds: Array) -> Array:
    """Rows cA, T and h, from the draws of `seeds.uniform`."""
    state = np.empty((3, len(episode_seeds)))
    for place, seed in enumerate(episode_seeds):
        key = _scramble(np.uint64(seed) + seeds.GOLDEN)
        for row in range(3):
            bits = _scramble(key + np.uint64(row + 1) * seeds.GOLDEN)
            draw = ((bits >> np.uint64(12)) + 0.5) * 2.0**-52
            state[row, place] = min(STEADY[row] * (1 + START_SPREAD * (2 * draw - 1)), HIGHEST[row])
    return state


@compiled
def observed(state: Array) -> Array:
    """What the gauges show: a row for each reactor, held within the bounds."""
    seen = np.empty((state.shape[1], 3))
    for row in range(3):
        for place in range(state.shape[1]):
            seen[place, row] = min(max(state[row, place], LOWEST[row]), HIGHEST[row])
    return seen


@compiled
def store(table: Array, worlds: Array, state: Array, reward: Array, failed: Array) -> None:
    """Enters what a step has brought these worlds, and counts it."""
    for place, world in enumerate(worlds):
        for row in range(3):
            table[row, world] = state[row, place]
        table[_REWARD, world], table[_FAILED, world] = reward[place], failed[place]
        table[STEPS, world] += 1


@compiled
def latest(table: Array, worlds: Array, horizon: int) -> tuple[Array, ...]:
    """Of these worlds: the states, observations, rewards, failures, statuses and times."""
    own = np.empty((ROWS, len(worlds)))
    for row in range(ROWS):
        for place, world in enumerate(worlds):
            own[row, place] = table[row, world]
    status = np.empty(len(worlds), np.int8)
    for place in range(len(worlds)):
        going = TRUNCATED if own[STEPS, place] >= horizon else DECIDING
        status[place] = TERMINATED if own[_FAILED, place] else going
    return own[:3].T, observed(own[:3]), own[_REWARD], own[_FAILED], status, own[STEPS] * STEP
