"""What a step earns, and when an episode ends. States are rows cA, T and h."""

from abc import ABC, abstractmethod

import numpy as np

from simhitch.contract import Array
from simhitch.sims.reactor.dynamics import compiled
from simhitch.sims.reactor.plant import HIGHEST, LOWEST, START_SPREAD, STEADY


class Rules(ABC):
    horizon: int
    penalty: float
    """The reward of a step that fails."""
    tolerance: float
    """Of the integrator."""
    runaway: float
    """The temperature at which the integrator gives a reactor up."""

    def rounded(self, given: Array) -> Array:
        """A start or an action, as the plant gets it."""
        return given

    def begin(self, worlds: Array, start: Array) -> None:
        """Episodes begin in these worlds."""

    @abstractmethod
    def judge(self, worlds: Array, before: Array, after: Array) -> tuple[Array, Array]:
        """For each world, the reward of a step unless it failed, and whether it failed."""

    def paid(self, worlds: Array, reward: Array, ended: Array) -> Array:
        """The reward that is handed over now."""
        return reward


@compiled
def outside(state: Array) -> Array:
    left = np.zeros(state.shape[1], np.bool_)
    for row in range(3):
        for place in range(len(left)):
            left[place] |= (state[row, place] < LOWEST[row]) | (state[row, place] > HIGHEST[row])
    return left


@compiled
def _closeness(state: Array) -> Array:
    """From 0 at the steady state to -1 as far from it as the farthest start, or farther."""
    reward = np.empty(state.shape[1])
    for place in range(len(reward)):
        distance = 0.0
        for row in range(3):
            distance += abs(state[row, place] / STEADY[row] - 1)
        reward[place] = -min(distance / (3 * START_SPREAD), 1.0)
    return reward


class Tracking(Rules):
    """A step costs its distance from the steady state, and at most 1. Leaving the bounds costs the
    horizon, which is as much as the worst episode that survives.
    """

    tolerance = 1e-5
    runaway = 115.0  # nothing cools from here to the bounds within a step, and the rest is stiff

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.penalty = -horizon

    def judge(self, worlds: Array, before: Array, after: Array) -> tuple[Array, Array]:
        return _closeness(after), outside(after)


class Smpl(Rules):
    """SMPL's own: the squared distance from the steady state, as a share of the start's."""

    tolerance = 1e-9  # that share magnifies errors when a start is nearly steady
    runaway = np.inf
    penalty = -1000.0
    _STEADY = STEADY.astype(np.float32)[:, None].astype(float)

    def __init__(self, worlds: int, horizon: int, dense: bool, differences: bool) -> None:
        self.horizon = horizon
        self._dense = dense
        self._differences = differences
        self._start_error = np.ones((3, worlds))
        self._unpaid = np.zeros(worlds)

    def rounded(self, given: Array) -> Array:
        return given.astype(np.float32).astype(float)

    def begin(self, worlds: Array, start: Array) -> None:
        self._start_error[:, worlds] = np.maximum((start - self._STEADY) ** 2, 1e-8)
        self._unpaid[worlds] = 0

    def judge(self, worlds: Array, before: Array, after: Array) -> tuple[Array, Array]:
        reward = self._score(worlds, after)
        if self._differences:
            reward -= self._score(worlds, before)
        return reward, outside(after) | (reward <= self.penalty)

    def paid(self, worlds: Array, reward: Array, ended: Array) -> Array:
        if self._dense:
            return reward
        self._unpaid[worlds] += reward
        return np.where(ended, self._unpaid[worlds], 0.0)

    def _score(self, worlds: Array, state: Array) -> Array:
        score: Array = -((state - self._STEADY) ** 2 / self._start_error[:, worlds]).mean(axis=0)
        return score
