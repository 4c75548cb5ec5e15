"""A twin as a batched simulator."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real as Number

import numpy as np

from simhitch.contract import (
    DECIDING,
    ENDED,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Frame,
    InputError,
    Real,
    Rows,
    Simulator,
    Values,
)
from simhitch.loading.user_code import check_count
from simhitch.modelling.batch_random import shares
from simhitch.modelling.formula import Step
from simhitch.modelling.per_world import PerWorld
from simhitch.modelling.problem import Problem
from simhitch.modelling.tracking import TrackingReward
from simhitch.randomness.seeds import mix
from simhitch.twin.columns import numbers
from simhitch.twin.costs import outcome_inputs
from simhitch.twin.history import features, next_history, samples
from simhitch.twin.twin import Twin, spreads

TRAINING, SPARE = "training", "spare"
OUTSIDE = "outside_data"
"""The metric: the share of an episode's steps that were where the data has never been."""

_TRAINING = {"steps": 600_000, "rollout": 4096, "options": {"models": TRAINING, "caution": 2.0}}
_BATCH = 256


def open_twin(
    twin: Twin,
    *,
    worlds: int,
    models: str | int = SPARE,
    caution: float = 0.0,
    horizon: int | None = None,
) -> Simulator:
    """Each episode runs one of `models`: "training", "spare", or a model's number.

    `caution` weighs a penalty for leaving the data, and for going where the models disagree.
    """
    if not (isinstance(caution, Number) and 0 <= caution < math.inf):
        raise InputError(f"caution must be a number from 0 up, not {caution!r}")
    horizon = check_count("horizon", twin.spec.horizon if horizon is None else horizon)
    plant = TwinSimulator(twin, worlds, _chosen(twin, models), caution, horizon)
    return Problem(twin.role.observation, limits=twin.spec.limits).posed_on(plant)


def _chosen(twin: Twin, models: str | int) -> range:
    every = range(len(twin.dynamics))
    if models in (TRAINING, SPARE):
        return every[: twin.trained_in] if models == TRAINING else every[twin.trained_in :]
    if isinstance(models, int) and models in every:
        return every[models : models + 1]
    raise InputError(
        f"models must be {TRAINING!r}, {SPARE!r} or a number from 0 to {every[-1]}, not {models!r}"
    )


class TwinSimulator(Simulator):
    """An episode's seed picks its model, its start in the data, and its run of residuals."""

    def __init__(self, twin: Twin, worlds: int, models: range, caution: float, horizon: int):
        training = {**twin.spec.training, **_TRAINING}
        metrics = {OUTSIDE: Real(0, 1)}
        self.spec = dataclasses.replace(
            twin.spec, metrics=metrics, horizon=horizon, batch=_BATCH, training=training, limits={}
        )
        self.worlds = worlds
        self.twin = twin
        (self._role,) = twin.spec.roles
        self._models, self._caution, self._horizon = models, caution, horizon
        self._dynamics = twin.dynamics[: max(twin.trained_in, models.stop)]
        self._outcomes = twin.outcomes[models.start : models.stop]
        self._tracking = TrackingReward(twin.role, worlds) if twin.tracking else None
        self._last = PerWorld(worlds, twin.role.action)
        self._keys = np.zeros(worlds, np.uint64)
        self._model, self._start, self._offset, self._steps, self._outside = np.zeros(
            (5, worlds), np.int64
        )
        self._observed = np.zeros((worlds, twin.columns.observed))
        self._history = np.zeros((worlds, *twin.replay.histories.shape[1:]))

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        replay = self.twin.replay
        self._keys[worlds] = mix(seeds)
        counts = len(self._models), len(replay.first), len(replay.first), len(replay.residuals), 2
        drawn = (shares(mix(seeds, 1), 0, (len(counts),)) * counts).astype(np.int64).T
        self._model[worlds], self._start[worlds], other_start, anywhere, is_aligned = drawn
        # A start has surprises of its own, such as an unknown load; but there are few starts.
        self._offset[worlds] = np.where(is_aligned, replay.steps[other_start], anywhere)
        self._steps[worlds] = self._outside[worlds] = 0
        self._observed[worlds] = observed = replay.observed[replay.first[self._start[worlds]]]
        self._history[worlds] = replay.histories[self._start[worlds]]
        nothing = np.zeros(len(worlds))
        return self._frame(worlds, self.twin.values(observed), nothing, nothing != 0)

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        twin, given = self.twin, actions[self._role]
        columns, replay, worlds = twin.columns, twin.replay, given.world
        observed, history = self._observed[worlds], self._history[worlds]
        start, steps = self._start[worlds], self._steps[worlds]
        model, rows = self._model[worlds], np.arange(len(worlds))

        action = columns.standard_actions(numbers(twin.role.action, given.values))
        sample = samples(observed, action)
        inputs = features(history, sample)
        predictions = self._dynamics(inputs)
        luck = shares(self._keys[worlds], steps, (1 + int(columns.is_discrete.sum()),))
        following = twin.draw(
            observed,
            replay.observed[np.minimum(replay.first[start] + steps + 1, replay.last[start])],
            predictions[self._models.start + model, rows],
            replay.residuals[(self._offset[worlds] + steps) % len(replay.residuals)],
            luck[:, 1:],
        )
        read = outcome_inputs(columns, twin.outcome.terms, inputs, following)
        reward, log_odds = self._outcomes(read)[model, rows].T
        reward = np.minimum(reward, twin.outcome.best)
        terminated = np.log(luck[:, 0] / (1 - luck[:, 0])) < log_odds
        values = twin.values(following)
        if twin.formulas:
            step = Step(values, given.values, twin.values(observed))
            given_by_task = {key: formula(step, worlds) for key, formula in twin.formulas.items()}
            reward = given_by_task.get("reward", reward)
            terminated = given_by_task.get("terminated", terminated) != 0
        if self._tracking:
            self._tracking.note_setpoints(worlds, twin.values(observed))
            self._tracking.note_moves(worlds, self._last_actions(given), given.values)
            reward = self._tracking(worlds, values, (self._horizon - 1 - steps) * terminated)

        distance = twin.coverage.distance(inputs, spreads(columns, predictions[: twin.trained_in]))
        # Steep at the edge: models level off outside the data, so the distance may stay small.
        penalty = twin.outcome.spread * np.sqrt(np.log(np.maximum(distance, 1)))
        reward = reward - self._caution * penalty
        self._outside[worlds] += distance > 1
        self._steps[worlds] += 1
        self._observed[worlds], self._history[worlds] = following, next_history(history, sample)
        return self._frame(worlds, values, reward, terminated)

    def _last_actions(self, given: Actions) -> Values:
        """An episode's first action counts as no move, as it does in a log."""
        is_first = self._steps[given.world] == 0
        for name, values in given.values.items():
            self._last.put(name, given.world[is_first], values[is_first])
        last = self._last.take(given.world)
        for name, values in given.values.items():
            self._last.put(name, given.world, values)
        return last

    def _frame(self, worlds: Array, values: Values, reward: Array, terminated: Array) -> Frame:
        steps = self._steps[worlds]
        status = np.where(steps >= self._horizon, TRUNCATED, DECIDING).astype(np.int8)
        status[terminated] = TERMINATED
        rows = Rows(worlds, np.zeros_like(worlds), status, reward, values)
        state = (status != DECIDING).astype(np.int8) * ENDED
        metrics = {OUTSIDE: self._outside[worlds] / np.maximum(steps, 1)}
        return Frame({self._role: rows}, worlds, state, steps * self.spec.dt, metrics)
