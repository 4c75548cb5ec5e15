"""The linear model that a twin starts from: how much of the past it reads, and its weights."""

from dataclasses import dataclass

import numpy as np

from simhitch.contract import Array
from simhitch.fitting.data import MODELS, Data
from simhitch.twin.history import TIME_CONSTANTS, features

DEGREES = 4
"""Of freedom, of the Student's t distribution that errors are taken to have. Its heavy tails keep
a bad reading, or the jump of an unmeasured disturbance, from bending the model."""

_LAGS = (1, 2, 4, 8, 16, 32)
_RIDGES = (1e-9, 1e-6, 1e-4, 1e-2)
_MOST_FEATURES = 400
_WORTHWHILE = 0.004  # the gain in log error for which a model may be larger
_FINEST = 1e-4  # of a column's deviation: errors below this are all alike


@dataclass(frozen=True)
class Linear:
    histories: Array
    features: Array
    is_read: Array
    """For each feature. The weights of the others are zero."""
    weights: Array
    """Shape (models, features, targets)."""
    errors: Array
    """Of each step, by the model that was not fitted to it."""

    @property
    def lags(self) -> int:
        return len(self.histories[0]) - len(TIME_CONSTANTS)


def most_lags(data: Data, limit: int = _LAGS[-1]) -> int:
    room = min(_MOST_FEATURES, len(data) / 8) / data.samples.shape[1] - len(TIME_CONSTANTS)
    return max(each for each in _LAGS if each <= min(limit, max(room, 1)))


def fit_linear(data: Data, targets: Array, ignored: Array, optional: Array, seed: int) -> Linear:
    """The smallest model that predicts held-out steps about as well as any.

    It reads none of the `ignored` columns, and the `optional` ones only if they help.
    """
    lags, width = most_lags(data), data.samples.shape[1]
    histories = data.histories(lags)
    every = features(histories, data.samples)
    slots = np.arange(1 + histories.shape[1])

    def read(lags_read: int, filters: bool, unread: list[int]) -> Array:
        is_slot = (slots <= lags_read) | ((slots > lags) & filters)
        return np.outer(is_slot, ~np.isin(np.arange(width), unread)).ravel()

    unread = ignored.tolist()
    start = read(min(lags, 4), True, unread)
    weights = _robust_weights(_Regression(data, every[:, start], targets).errors(_RIDGES[1]))
    regression = _Regression(data, every, targets, weights.mean(axis=1))
    shapes = [(each, filters) for each in _LAGS if each <= lags for filters in (False, True)]
    shapes.sort(key=lambda each: int(read(each[0], each[1], unread).sum()))
    scores = np.array([regression.score(_RIDGES[0], read(*each, unread)) for each in shapes])
    shape = shapes[int(np.argmax(scores <= scores.min() + _WORTHWHILE))]
    for column in optional:
        with_it, without = (
            regression.score(_RIDGES[0], read(*shape, each)) for each in (unread, [*unread, column])
        )
        unread += [column] * (without <= with_it + _WORTHWHILE)
    is_read = read(*shape, unread)
    ridge = min(_RIDGES, key=lambda each: regression.score(each, is_read))

    kept = (slots <= shape[0]) | (slots > lags)
    histories, is_read = histories[:, kept[1:]], is_read[kept.repeat(width)]
    every = every[:, kept.repeat(width)]
    solutions = np.zeros((MODELS, len(is_read), targets.shape[1]))
    solutions[:, is_read] = _robust_solutions(data, every[:, is_read], targets, ridge, seed)
    errors = targets - held_out(data, every, solutions)
    return Linear(histories, every, is_read, solutions, errors)


def held_out(data: Data, inputs: Array, weights: Array) -> Array:
    """Each step's prediction by the model that was not fitted to it."""
    predictions = np.empty((len(data), weights.shape[2]))
    for model, each in enumerate(weights):
        predictions[data.fold == model] = inputs[data.fold == model] @ each
    return predictions


def deviations(errors: Array) -> Array:
    """The scale of the Student's t distribution that fits each column."""
    scale = np.sqrt(np.mean(errors**2, axis=0)) + _FINEST
    for _ in range(8):
        weights = (DEGREES + 1) / (DEGREES + (errors / scale) ** 2)
        scale = np.sqrt(np.mean(weights * errors**2, axis=0) + _FINEST**2)
    return np.asarray(scale)


def resampled(data: Data, seed: int) -> Array:
    """How much each model weighs each step: a Bayesian bootstrap of the blocks, so that the
    models differ by about as much as the data leaves open. Its own fold counts for nothing.
    """
    blocks = np.random.default_rng(seed).gamma(2, 0.5, (MODELS, data.block[-1] + 1))
    return np.asarray(blocks[:, data.block] * (data.fold != np.arange(MODELS)[:, None]))


def least_squares(inputs: Array, targets: Array, weights: Array, ridge: float) -> Array:
    weighed = inputs.T * weights
    return _solve(weighed @ inputs, weighed @ targets, ridge * weights.sum())


def _solve(gram: Array, moments: Array, ridge: float) -> Array:
    return np.linalg.solve(gram + ridge * np.eye(gram.shape[-1]), moments)


def _robust_weights(errors: Array) -> Array:
    return np.asarray(1 / (DEGREES + (errors / deviations(errors)) ** 2))


def _robust_solutions(data: Data, inputs: Array, targets: Array, ridge: float, seed: int) -> Array:
    """By iteratively reweighted least squares."""
    shares, solutions = resampled(data, seed), []
    for target in targets.T:
        weights = np.ones(len(data))
        for _ in range(4):
            errors = target - inputs @ least_squares(inputs, target, weights, ridge)
            weights = _robust_weights(errors)
        solutions.append([least_squares(inputs, target, weights * e, ridge) for e in shares])
    return np.moveaxis(np.array(solutions), 0, -1)


class _Regression:
    """Cross-validates any subset of the inputs, from sums that are taken once."""

    def __init__(self, data: Data, inputs: Array, targets: Array, weights: Array | None = None):
        self._data, self._inputs, self._targets = data, inputs, targets
        weights = np.ones(len(data)) if weights is None else weights / weights.mean()
        folds = [data.fold == model for model in range(MODELS)]
        grams = np.array([inputs[each].T * weights[each] @ inputs[each] for each in folds])
        moments = np.array([inputs[each].T * weights[each] @ targets[each] for each in folds])
        self._grams, self._moments = grams.sum(axis=0) - grams, moments.sum(axis=0) - moments

    def errors(self, ridge: float, is_read: Array | slice = slice(None)) -> Array:
        solutions = np.zeros_like(self._moments)
        grams = self._grams[:, is_read][:, :, is_read]
        solutions[:, is_read] = _solve(grams, self._moments[:, is_read], ridge * len(self._data))
        return np.asarray(self._targets - held_out(self._data, self._inputs, solutions))

    def score(self, ridge: float, is_read: Array) -> float:
        return float(np.log(deviations(self.errors(ridge, is_read))).mean())
