"""How much of what happens can be predicted from what is observed. It works on plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simhitch.checking.analysis.trajectories import Trajectory
from simhitch.contract import Array

MOST_ENTRIES = 24
"""Of an observation that vary. With more, a poor fit says nothing about the observation."""

_FOLDS = 4
_FEWEST_EPISODES = 8
_FEWEST_ROWS = 200
_STEPS_EACH = 50
_MOST_EPISODES = 60
_WAVES = 60
_MOST_MULTIPLIED = 12
_LAGS = 6
_UNEXPLAINED = 0.25
_GAIN = 3.0


class Unexplained(NamedTuple):
    share: float
    """Of the reward's variance."""
    from_start: bool
    """Whether it is there at the first step, so that no action has built it up."""


class Memory(NamedTuple):
    entry: int
    error: float
    """The typical error in predicting that entry's next value from the observation and action."""
    error_with_history: float


def unexplained_reward(
    trajectories: Sequence[Trajectory], persistence: float = 0.7
) -> Unexplained | None:
    """A large part of the reward that observations and actions do not explain, and that persists
    from step to step, as noise does not: its autocorrelation is at least `persistence`.
    """
    chosen = _usable(trajectories, 2)
    if not chosen:
        return None
    rewards = np.concatenate([each.rewards for each in chosen])
    if np.unique(rewards, return_counts=True)[1].max() > len(rewards) / 2:
        return None  # a rare reward is hard to fit even if it is observed
    episode = _episode_numbers([each.steps for each in chosen])
    after, before, actions, moves = (
        np.concatenate(each)
        for each in zip(
            *(
                (t.observations[1:], t.observations[:-1], t.actions, _moves(t.actions))
                for t in chosen
            ),
            strict=True,
        )
    )
    views = np.c_[after, actions], np.c_[before, actions], np.c_[after, actions, moves, before]
    fits = (residuals(features(each), rewards, episode) for each in views)
    left = min(fits, key=lambda each: float(np.mean(each**2)))
    follows = episode[1:] == episode[:-1]
    share = float(np.mean(left**2) / rewards.var())
    if share < _UNEXPLAINED or _correlation(left[1:][follows], left[:-1][follows]) < persistence:
        return None
    if min(_neighbour_error(each, rewards, episode) for each in views[:2]) < _UNEXPLAINED:
        return None  # it is observed, and only too rugged for the fit
    first = left[np.r_[True, ~follows]]
    return Unexplained(min(share, 1), bool(first.var() > left.var() / 2))


def useful_memory(trajectories: Sequence[Trajectory]) -> Memory | None:
    """An entry of the observation that earlier steps predict several times better than the latest.

    The actions must be random, since a policy's own would tell of the state too.
    """
    chosen = _usable(trajectories, _LAGS + 2)
    if not chosen:
        return None
    now, past, changes = [], [], []
    for each in chosen:
        steps, moved = np.arange(_LAGS, each.steps), np.diff(each.observations, axis=0)
        now.append(np.c_[each.observations[steps], each.actions[steps]])
        lags = [each.actions[steps - lag] for lag in range(1, _LAGS + 1)]
        past.append(np.column_stack([moved[steps - 1], moved[steps - 2], *lags]))
        changes.append(moved[steps])
    episode, change = _episode_numbers(list(map(len, now))), np.concatenate(changes)
    present = features(np.concatenate(now))
    error, error_with_history = (
        np.median(abs(residuals(inputs, change, episode)), axis=0)
        for inputs in (present, np.c_[present, _standardised(np.concatenate(past))])
    )
    typical = np.median(abs(change - np.median(change, axis=0)), axis=0)
    is_missed = (error > _UNEXPLAINED * typical) & (typical > 1e-3 * abs(change).max(axis=0))
    gain = np.where(is_missed, error / np.maximum(error_with_history, 1e-12), 0)
    entry = int(gain.argmax())
    if gain[entry] < _GAIN:
        return None
    return Memory(entry, float(error[entry]), float(error_with_history[entry]))


def is_predictable(values: Array, given: Array) -> bool:
    """Whether independent rows of `given` tell something of any column of `values`."""
    values, rows = _standardised(values), np.arange(len(values))
    fits = (residuals(each, values, rows) for each in (_standardised(given), features(given)))
    return any((np.mean(each**2, axis=0) < 0.7).any() for each in fits)


def features(inputs: Array) -> Array:
    """The inputs, their products, and random waves of them, with which to fit a smooth function."""
    inputs, rng = _standardised(inputs), np.random.default_rng(0)
    count = inputs.shape[1]
    one, other = np.triu_indices(min(count, _MOST_MULTIPLIED))
    frequencies = rng.normal(size=(count, _WAVES)) * rng.uniform(0.5, 2.5, _WAVES)
    waves = np.cos(inputs @ frequencies / np.sqrt(max(count, 1)) + rng.uniform(0, 7, _WAVES))
    return np.asarray(np.c_[inputs, inputs[:, one] * inputs[:, other] / 3, waves / 3])


def residuals(inputs: Array, targets: Array, groups: Array) -> Array:
    """The errors of ridge regressions, each on the groups of rows that it was not fitted to."""
    left = np.empty(targets.shape)
    for fold in range(_FOLDS):
        held = groups % _FOLDS == fold
        centre, mean = inputs[~held].mean(axis=0), targets[~held].mean(axis=0)
        known = inputs[~held] - centre
        gram = known.T @ known + 0.1 * np.eye(known.shape[1])
        weights = np.linalg.solve(gram, known.T @ (targets[~held] - mean))
        left[held] = targets[held] - mean - (inputs[held] - centre) @ weights
    return left


def _neighbour_error(inputs: Array, targets: Array, groups: Array) -> float:
    """The share of the variance that the nearest row of another group leaves unexplained."""
    inputs, asked = _standardised(inputs), slice(None, None, len(targets) // _FEWEST_ROWS)
    distances = (inputs**2).sum(axis=1) - 2 * inputs[asked] @ inputs.T
    nearest = np.where(groups[asked, None] == groups, np.inf, distances).argmin(axis=1)
    return float(np.mean((targets[asked] - targets[nearest]) ** 2) / 2 / targets.var())


def _usable(trajectories: Sequence[Trajectory], shortest: int) -> list[Trajectory]:
    """Their first steps, short of any termination; or none, if a fit to them would not tell."""
    chosen = []
    for each in trajectories:
        steps = min(len(each.running_rewards), _STEPS_EACH)
        if steps >= shortest:
            parts = each.observations[: steps + 1], each.actions[:steps], each.rewards[:steps]
            chosen.append(Trajectory(*parts))
    chosen = sorted(chosen, key=lambda each: -each.steps)[:_MOST_EPISODES]
    if len(chosen) < _FEWEST_EPISODES or sum(each.steps for each in chosen) < _FEWEST_ROWS:
        return []
    spans = np.ptp(np.concatenate([each.observations for each in chosen]), axis=0)
    return chosen if np.count_nonzero(spans) + chosen[0].actions.shape[1] <= MOST_ENTRIES else []


def _episode_numbers(lengths: list[int]) -> Array:
    return np.repeat(np.arange(len(lengths)), lengths)


def _moves(actions: Array) -> Array:
    return np.diff(actions, axis=0, prepend=actions[:1])


def _standardised(columns: Array) -> Array:
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return np.asarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def _correlation(one: Array, other: Array) -> float:
    return float(one @ other / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-300))
