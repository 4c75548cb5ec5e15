"""Runs a twin on stretches of the data that the running model was not fitted to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simhitch.contract import Array
from simhitch.fitting.data import MODELS, Data
from simhitch.twin import Twin
from simhitch.twin.history import features, next_history, samples

_DRAWS = 24
AHEAD = (1, 5, 20)
"""How many steps ahead predictions are scored."""


def free_run(
    twin: Twin,
    model: int,
    data: Data,
    histories: Array,
    rows: Array,
    actions: Array,
    seed: int | None,
) -> Array:
    """The standardised observations that follow the steps `rows`, with no correction from the data.

    `actions` and the result have the shape (steps, rows, columns). Without a seed there is no
    noise, and a discrete column takes its likeliest value.
    """
    rng, dynamics = np.random.default_rng(seed), twin.dynamics[model : model + 1]
    observed, history = data.samples[rows, : twin.columns.observed], histories[rows]
    residuals, discrete = twin.replay.residuals, int(twin.columns.is_discrete.sum())
    offsets, run = rng.integers(len(residuals), size=len(rows)), []
    starts = np.flatnonzero(data.begins)
    offsets = np.where(data.begins[rows], rng.choice(starts, len(rows)), offsets)
    for step, action in enumerate(actions):
        sample = samples(observed, action)
        predictions = dynamics(features(history, sample))[0]
        noise, luck = np.zeros(1), np.full((len(rows), discrete), 0.5)
        if seed is not None:
            noise, luck = residuals[(offsets + step) % len(residuals)], rng.random(luck.shape)
        replayed = data.targets[_later(data, rows, step)]
        observed = twin.draw(observed, replayed, predictions, noise, luck)
        history = next_history(history, sample)
        run.append(observed)
    return np.array(run)


def _later(data: Data, rows: Array, steps: int | Array) -> Array:
    """Those of their stretch, at most its last."""
    return np.asarray(rows + np.minimum(steps, data.left[rows] - 1))


@dataclass(frozen=True)
class Validation:
    """Its figures are in physical units, and have the observed columns on their last axis."""

    twin: Twin
    data: Data
    histories: Array

    @classmethod
    def of(cls, twin: Twin, data: Data) -> Self:
        return cls(twin, data, data.histories(twin.about["lags"]))

    def errors(self) -> dict[int, Array]:
        """By steps ahead, the root-mean-square error of the twin and of "nothing changes"."""
        data, found = self.data, {}
        rows = np.arange(0, len(data), 1 + len(data) // 5000)
        run = self._held_out(rows, max(AHEAD), None)
        for ahead in AHEAD:
            later = _later(data, rows, ahead - 1)
            is_whole = (later == rows + ahead - 1) & (data.block[later] == data.block[rows])
            if is_whole.any():
                actual = data.following[later]
                guesses = np.array([run[ahead - 1], data.observed[rows]])
                found[ahead] = np.sqrt(np.mean((guesses - actual)[:, is_whole] ** 2, axis=1))
        return found

    def bands(self, count: int) -> list[tuple[Array, Array]]:
        """For some of the longest blocks, their steps and the 5th, 50th and 95th percentiles."""
        lengths = np.bincount(self.data.block)
        long = np.flatnonzero(lengths >= 0.9 * lengths.max())
        bands = []
        for block in np.unique(long[np.linspace(0, len(long) - 1, count).astype(int)]):
            rows = np.flatnonzero(self.data.block == block)
            run = self._held_out(rows[:1].repeat(_DRAWS), len(rows), int(block))
            bands.append((rows, np.quantile(run, (0.05, 0.5, 0.95), axis=1)))
        return bands

    def step_responses(self, steps: int, places: slice, before: Array, after: Array) -> Array:
        """For each model and step, the effect of holding some action columns at `after`, and not
        at `before`. It is the mean over some moments of the data; other actions are at their mean.
        """
        data, columns = self.data, self.twin.columns
        rows = np.tile(np.linspace(0, len(data) - 1, _DRAWS).astype(int), 2)
        held = np.tile(data.actions.mean(axis=0), (len(rows), 1))
        held[:_DRAWS, places], held[_DRAWS:, places] = after, before
        actions = np.broadcast_to(columns.standard_actions(held), (steps, *held.shape))
        responses = []
        for model in range(MODELS):
            run = free_run(self.twin, model, data, self.histories, rows, actions, None)
            responses.append((run[:, :_DRAWS] - run[:, _DRAWS:]).mean(axis=1))
        return np.asarray(np.array(responses) * columns.scale[: columns.observed])

    def _held_out(self, rows: Array, steps: int, seed: int | None) -> Array:
        data, columns = self.data, self.twin.columns
        run = np.empty((steps, len(rows), columns.observed))
        for model in np.unique(data.fold[rows]):
            is_own = data.fold[rows] == model
            later = _later(data, rows[is_own], np.arange(steps)[:, None])
            actions = data.samples[later, columns.observed : -1]
            run[:, is_own] = free_run(
                self.twin, model, data, self.histories, rows[is_own], actions, seed
            )
        return columns.physical_observations(run)
