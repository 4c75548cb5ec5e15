"""Fits the models of the next observation."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from simhitch.contract import Array
from simhitch.fitting.causes import setpoints
from simhitch.fitting.data import MODELS, Data
from simhitch.fitting.linear import DEGREES, Linear, deviations, fit_linear
from simhitch.fitting.networks import Weights, Whitening, ensemble, forward, train_networks
from simhitch.twin.columns import Columns
from simhitch.twin.ensemble import Ensemble
from simhitch.twin.history import features, next_history

# Few, since a controller's later actions give away the disturbances that it was answering.
AHEAD = 3
_WORTHWHILE = 0.97  # of the linear model's error, for a network to be kept
_LOG_ODDS = 4.0  # for a unit of a network's output


@dataclass(frozen=True)
class Dynamics:
    linear: Linear
    models: Ensemble
    is_nonlinear: Array
    """For each predicted column."""
    residuals: Array
    """For each step, the error of the model that was not fitted to it, over its deviation."""


class _Constants(NamedTuple):
    histories: Array
    samples: Array
    targets: Array
    left: Array
    mean: Array
    whitening: Array
    linear: Array
    scales: Array
    """Of each predicted column's correction."""
    is_discrete: Array
    placing: Array
    """A matrix that puts the predicted columns, but for the discrete ones, into a sample."""


def fit_dynamics(data: Data, columns: Columns, seed: int) -> Dynamics:
    predicted, is_discrete = columns.predicted, columns.is_discrete
    changes, targets = data.changes[:, predicted], data.targets[:, predicted]
    ignored = setpoints(data.role)
    optional = np.setdiff1d(np.flatnonzero(columns.replayed), ignored)
    linear = fit_linear(data, changes, np.setdiff1d(ignored, predicted), optional, seed)
    one, count = data.samples.shape[1] - 1, len(predicted)
    whitening = Whitening.of(linear.features, linear.is_read, np.arange(len(linear.is_read)) < one)
    deviation = deviations(linear.errors)
    scales = np.where(is_discrete, _LOG_ODDS, np.maximum(linear.errors.std(axis=0), deviation))
    start = linear.weights * ~is_discrete
    placing = np.eye(one + 1)[predicted] * ~is_discrete[:, None]

    def constants(model: int) -> _Constants:
        return _Constants(
            *(linear.histories, data.samples, targets, data.left, whitening.mean),
            *(whitening.matrix, start[model], scales, is_discrete, placing),
        )

    weights = train_networks(data, _loss, constants, (whitening.matrix.shape[1], 2 * count), seed)
    start = np.concatenate([start, np.zeros_like(start)], axis=2)
    start[:, one, count:] = np.log(scales)

    def assembled(is_nonlinear: Array) -> tuple[Ensemble, Array, Array]:
        means, ones = scales * is_nonlinear, np.ones(count)
        outputs = np.append(means, ones), np.append(means, 0 * ones)
        models = ensemble(start, weights, whitening, one, *outputs)
        predictions = np.empty((len(data), 2 * count))
        for model in range(MODELS):
            own = data.fold == model
            predictions[own] = models[model : model + 1](linear.features[own])[0]
        return models, changes - predictions[:, :count], np.exp(predictions[:, count:])

    _, errors, _ = assembled(np.ones(count, bool))
    is_nonlinear = is_discrete | (deviations(errors) < _WORTHWHILE * deviation)
    models, errors, expected = assembled(is_nonlinear)
    return Dynamics(linear, models, is_nonlinear, errors / expected * ~is_discrete)


def _loss(weights: Weights, given: _Constants, steps: Any) -> Any:
    """Minus the log-likelihood of the next step, and the errors of a free run over a few more."""
    count, last = len(given.scales), len(given.left) - 1

    def predict(carried: tuple[Any, Any], rows: Any) -> tuple[Any, Any]:
        history, sample = carried
        inputs = features(history, sample)
        outputs, skipped = forward(weights, (inputs - given.mean) @ given.whitening)
        change = inputs @ given.linear + (outputs + skipped)[:, :count] * given.scales
        predicted = sample @ given.placing.T + change
        following = given.samples[jnp.minimum(rows + 1, last)] * (1 - given.placing.sum(axis=0))
        carried = next_history(history, sample), following + predicted @ given.placing
        return carried, (change, predicted, outputs[:, count:])

    ahead = jnp.arange(AHEAD)[:, None]
    rows, start = jnp.minimum(steps + ahead, last), (given.histories[steps], given.samples[steps])
    changes, predicted, log_deviations = jax.lax.scan(predict, start, rows)[1]
    errors, deviation = (given.targets[rows] - predicted) / given.scales, jnp.exp(log_deviations[0])
    continuous = log_deviations[0] + _surprise(errors[0] / deviation)
    later = errors[1:] / jax.lax.stop_gradient(deviation) / (1 + ahead[1:, None])
    continuous += (_surprise(later) * (given.left[steps] > ahead[1:])[..., None]).sum(axis=0)
    discrete = jax.nn.softplus(changes[0]) - given.targets[steps] * changes[0]
    return jnp.where(given.is_discrete, discrete, continuous).sum(axis=1)


def _surprise(errors: Any) -> Any:
    return (DEGREES + 1) / 2 * jnp.log1p(errors**2 / DEGREES)
