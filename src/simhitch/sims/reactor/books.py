"""The bookkeeping around a step. In NumPy it would cost more than the step does."""

from typing import Any

import numpy as np
from numba import njit

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Array
from simhitch.core import seeds
from simhitch.sims.reactor.dynamics import compiled
from simhitch.sims.reactor.plant import HIGHEST, LOWEST, START_SPREAD, STEADY, STEP

_scramble: Any = njit(seeds.scramble)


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
    seen = np.empty(state.shape)
    for row in range(3):
        for place in range(state.shape[1]):
            seen[row, place] = min(max(state[row, place], LOWEST[row]), HIGHEST[row])
    return seen.T


@compiled
def enter(
    states: Array, steps: Array, worlds: Array, state: Array, failed: Array, horizon: int
) -> tuple[Array, Array]:
    """Keeps these worlds' new states, and counts the step. Gives their statuses and times."""
    status, time = np.empty(len(worlds), np.int8), np.empty(len(worlds))
    for place, world in enumerate(worlds):
        for row in range(3):
            states[row, world] = state[row, place]
        steps[world] += 1
        time[place] = steps[world] * STEP
        going = TRUNCATED if steps[world] >= horizon else DECIDING
        status[place] = TERMINATED if failed[place] else going
    return status, time
