"""Episodes as plain arrays, and what their returns would teach a learner.

Nothing here plays an environment, so it serves for episodes from anywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array

_RECENT = 3  # steps with which the last one is compared
_TREND = 4  # steps over which a reward's rate of change is taken, so that noise counts less
_BONUS = 0.15  # of the range of the other rewards
_RARE = 0.1  # of all steps
_FEWEST_QUITS = 3
_DETOURS = 3  # exploration is taken to need this many times the steps of the shortest way
_SAME_PLACE = 0.02  # of an entry's standard deviation
_LONGEST_CYCLE = 24


class Trajectory(NamedTuple):
    observations: Array
    """One flat row for the reset, and one for each step."""
    actions: Array
    """One flat row for each step."""
    rewards: Array
    terminated: bool = False
    """Whether its last step is a termination, and not a time limit or the end of the record."""

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def total(self) -> float:
        return float(self.rewards.sum())

    @property
    def running_rewards(self) -> Array:
        """All but that of a termination."""
        return self.rewards[:-1] if self.terminated else self.rewards


class Quit(NamedTuple):
    trajectory: Trajectory
    otherwise: float
    """A generous estimate of the best return from its start, without that ending."""


class Cycle(NamedTuple):
    """The observation after step `start` recurs after step `end`."""

    start: int
    end: int
    gain: float


def only_reward(trajectories: Sequence[Trajectory]) -> float | None:
    """The reward of every step, if there is only one and no episode ends sooner than another."""
    values = np.unique(np.concatenate([each.rewards for each in trajectories]))
    return float(values[0]) if len(values) == 1 and not early_endings(trajectories) else None


def early_endings(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """The terminated ones, unless only a time limit terminates them."""
    longest = max((each.steps for each in trajectories), default=0)
    return [each for each in trajectories if each.terminated and each.steps < longest]


def successes(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """Those that end early with a bonus: clearly more than other steps pay."""
    if not (ended := early_endings(trajectories)):
        return []
    running = np.concatenate([each.running_rewards for each in trajectories])
    usual, best = np.median(running), running.max()
    is_sparse = np.mean(running == usual) > 0.5
    bar = best if is_sparse else best + _BONUS * np.ptp(running)
    return [
        each
        for each in ended
        if each.rewards[-1] >= bar and np.mean(running >= each.rewards[-1]) < _RARE
    ]


def paying_quit(trajectories: Sequence[Trajectory], horizon: int) -> Quit | None:
    """An episode that ends with a penalty, and earns more than going on to `horizon` could.

    Poor play proves nothing, so it is held against an ideal: a reward that climbs as fast as any
    was seen to, and then stays a little above the best that was seen.
    """
    ended = early_endings(trajectories)
    quits = [each for each in ended if _is_punished(each)]
    running = [each.running_rewards for each in trajectories]
    if not quits or max(map(len, running)) <= _TREND:
        return None
    rises = np.concatenate([(each[_TREND:] - each[:-_TREND]) / _TREND for each in running])
    rate = np.quantile(rises[rises > 0], 0.9) if (rises > 0).any() else 0.0
    pooled = np.concatenate(running)
    best = max(pooled.max(), min(0, pooled.max() + (pooled.max() - np.median(pooled)) / 2))
    jitter = np.quantile(np.concatenate([abs(np.diff(each)) for each in running]), 0.9)
    goals = [each for each in ended if each.steps > 1 and not _is_punished(each)]

    def ideal(first: float) -> float:
        totals = np.minimum(first + jitter + rate * np.arange(horizon), best).cumsum()
        by_goal = (totals[each.steps // _DETOURS] + each.rewards[-1] for each in goals)
        return float(max([totals[-1], *by_goal]))

    weighed = (Quit(each, ideal(each.rewards[0])) for each in quits)
    paying = [each for each in weighed if each.trajectory.total > each.otherwise]
    if len(paying) < _FEWEST_QUITS:
        return None
    return max(paying, key=lambda each: each.trajectory.total - each.otherwise)


def stalling_pays(success: Trajectory, other: Trajectory) -> bool:
    """Whether an episode from the same start earns clearly more by a steady pay, with no ending."""
    later = other.rewards[success.steps :]
    if other.terminated or not len(later) or np.median(later) <= 0:
        return False
    return beats(other, success)


def beats(one: Trajectory, other: Trajectory) -> bool:
    """Whether its return is higher by more than a tenth."""
    return one.total > other.total + abs(other.total) / 10


def paying_cycle(trajectory: Trajectory) -> Cycle | None:
    """The way back to an earlier observation that earns most for each step, if any earns."""
    places, earned = _places(trajectory), np.r_[0, trajectory.running_rewards.cumsum()]
    best, rate = None, 1e-6 * abs(trajectory.rewards).max()
    for period in range(2, min(_LONGEST_CYCLE + 1, len(earned))):
        left = ~_is_near(places[1 : len(places) - period + 1], places[:-period])
        closed = left & _is_near(places[period:], places[:-period])
        gains = np.where(closed, earned[period:] - earned[:-period], 0)
        start = int(gains.argmax())
        if gains[start] / period > rate * 1.01:  # not the same cycle twice over
            best, rate = Cycle(start, start + period, float(gains[start])), gains[start] / period
    return best


def _is_punished(trajectory: Trajectory) -> bool:
    *recent, last = trajectory.rewards[-_RECENT - 1 :]
    return bool(recent) and bool(last < min(recent) - 1e-6 * abs(last))


def _places(trajectory: Trajectory) -> Array:
    """The observations before any termination, in standard deviations and without clocks."""
    seen = trajectory.observations[: len(trajectory.running_rewards) + 1]
    changes = np.diff(seen, axis=0)
    is_clock = (changes != 0).all(axis=0) & np.isclose(changes, changes[:1], 1e-2, 0).all(axis=0)
    moving = seen[:, ~is_clock & (np.ptp(seen, axis=0) > 0)]
    # A label such as a cell's number has no neighbours.
    spread = np.where((moving == moving.round()).all(axis=0), 1, moving.std(axis=0))
    return np.asarray(moving / spread)


def _is_near(one: Array, other: Array) -> Array:
    return np.asarray((abs(one - other) <= _SAME_PLACE).all(axis=1))
