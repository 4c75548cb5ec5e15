"""A fitted twin, and one step of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simhitch.contract import Array, Role, Spec, Values
from simhitch.encoding.codec import ActionCodec
from simhitch.modelling.formula import Formula
from simhitch.twin.columns import Columns, Kind, numbers
from simhitch.twin.coverage import Coverage
from simhitch.twin.ensemble import Ensemble


@dataclass(frozen=True)
class Replay:
    """What episodes take from the data. Observations are standardised."""

    observed: Array
    """Every unbroken stretch of the data, end to end, each with its final observation."""
    first: Array
    """For each start, its place in `observed`."""
    last: Array
    """For each start, the place at which its stretch ends."""
    histories: Array
    """For each start."""
    steps: Array
    """For each start, its place in `residuals`."""
    residuals: Array
    """In order of time, the errors of models that had not seen the step, over their deviations.
    They stand for noise and for unmeasured disturbances, which are seldom white or Gaussian."""


@dataclass(frozen=True)
class Outcome:
    """Gives a step's reward and the log-odds that it ends the episode."""

    terms: Array
    best: Array
    """The greatest reward in the data. No model may promise more."""
    spread: Array
    """How much the reward varies in the data, which is the unit of any penalty."""


@dataclass(frozen=True)
class Twin:
    spec: Spec
    """The original's fields, sample time and limits."""
    columns: Columns
    dynamics: Ensemble
    """For each predicted column its change or its log-odds; then, the log of each deviation."""
    outcomes: Ensemble
    outcome: Outcome
    coverage: Coverage
    replay: Replay
    trained_in: int
    """How many of the models training uses. The rest are kept to judge its result."""
    formulas: Mapping[str, Formula]
    """The task file's "reward" and "terminated", where they stand in place of learned ones."""
    tracking: bool
    """Whether the reward is the tracking reward."""
    about: Mapping[str, Any]

    @cached_property
    def role(self) -> Role:
        (role,) = self.spec.roles.values()
        return role

    def values(self, observed: Array) -> Values:
        """The fields that standardised observations stand for."""
        physical = self.columns.physical_observations(observed)
        return self._codec.from_scores(physical.clip(self.columns.low, self.columns.high))

    def draw(
        self, observed: Array, replayed: Array, predictions: Array, residuals: Array, luck: Array
    ) -> Array:
        """The next observation. `luck` has a number in (0, 1) for each discrete column."""
        columns = self.columns
        means, log_deviations = np.split(predictions, 2, axis=1)
        drawn = observed[:, columns.predicted] + means + np.exp(log_deviations) * residuals
        if luck.size:
            log_chances = -np.logaddexp(0, -means[:, columns.is_discrete])
            is_binary = columns.kind[columns.predicted][columns.is_discrete] == Kind.BINARY
            # Of a Choice's alternatives, the one with the most Gumbel-perturbed score is taken.
            scores = np.exp(log_chances) / -np.log(luck)
            scores = np.where(is_binary, np.log(luck) < log_chances, scores / (1 + scores))
            drawn[:, columns.is_discrete] = scores
        following = replayed.copy()
        following[:, columns.predicted] = drawn
        physical = columns.physical_observations(following).clip(columns.low, columns.high)
        if columns.kind.any():
            physical = np.where(columns.kind == Kind.WHOLE, np.rint(physical), physical)
            physical = numbers(self.role.columns, self._codec.from_scores(physical))
        return columns.standard_observations(physical)

    @cached_property
    def _codec(self) -> ActionCodec:
        return ActionCodec(self.role.columns, normalize=False)


def spreads(columns: Columns, predictions: Array) -> Array:
    """How far several models differ, for each row and predicted column."""
    means = predictions[:, :, : len(columns.predicted)]
    if columns.is_discrete.any():
        means = np.where(columns.is_discrete, np.tanh(means / 2) / 2, means)  # as a chance
    return np.asarray(means.std(axis=0))
