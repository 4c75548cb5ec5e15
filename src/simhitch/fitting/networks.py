"""Trains the small networks that correct a linear model, with JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from simhitch.contract import Array
from simhitch.fitting.data import MODELS, Data
from simhitch.twin.ensemble import Ensemble

Weights = dict[str, Any]
Loss = Callable[[Weights, Any, Any], Any]
"""From the weights, the constants and some steps' numbers, the loss of each of those steps."""

WIDTH = 32
_BATCH = 128
_UPDATES, _ROUNDS, _PATIENCE = 100, 24, 4  # updates in a round; rounds without a gain
_RATE, _DECAY = 0.012, 0.03
_RIDGE = 0.02  # so that whitening does not blow noise up
_PAST = 0.3  # how large what the past adds is, beside the present
_MOST_HELD_OUT = 1024
_QUICKLY = {"xla_backend_optimization_level": 1}  # compiling takes as long as training does
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


@dataclass(frozen=True)
class Whitening:
    """Lags are almost collinear, and what matters is their small differences."""

    mean: Array
    matrix: Array

    @classmethod
    def of(cls, inputs: Array, is_read: Array, is_present: Array) -> "Whitening":
        """The present comes first, and then, more faintly, what the past adds to it."""
        mean, deviation = inputs.mean(axis=0), inputs.std(axis=0)
        read = np.flatnonzero(is_read & (deviation > 1e-9 * np.abs(mean)) & (deviation > 0))
        read = read[np.argsort(~is_present[read], kind="stable")]
        scaled = (inputs - mean)[:, read] / deviation[read]
        lower = np.linalg.cholesky(scaled.T @ scaled / len(scaled) + _RIDGE * np.eye(len(read)))
        sizes = np.where(is_present[read], 1, _PAST)
        matrix = np.zeros((len(mean), len(read)))
        matrix[read] = np.linalg.inv(lower).T * sizes / deviation[read, None]
        return cls(mean, matrix)

    def __call__(self, inputs: Array) -> Array:
        return np.asarray((inputs - self.mean) @ self.matrix)

    def absorbed(self, weight: Array, bias: Array, one: int) -> Array:
        """The weights that do the same to the raw inputs, of which input `one` is always 1."""
        raw: Array = self.matrix @ weight
        raw[:, one] += bias - self.mean @ raw
        return raw


def forward(weights: Weights, whitened: Any) -> tuple[Any, Any]:
    """The network's outputs, and those of the linear map beside it."""
    hidden = jnp.tanh(whitened @ weights["first"] + weights["first_bias"])
    hidden = jnp.tanh(hidden @ weights["second"] + weights["second_bias"])
    return hidden @ weights["last"] + weights["last_bias"], whitened @ weights["skip"]


def train_networks(
    data: Data, loss: Loss, constants: Callable[[int], Any], shape: tuple[int, int], seed: int
) -> Weights:
    """A network for each model, as it was when it did best on the model's held-out steps.

    `constants` gives a model's, and `shape` is the number of inputs and of outputs.
    """
    rng, trained = np.random.default_rng(seed), []
    for model in range(MODELS):
        given = jax.device_put(constants(model))
        own, others = np.flatnonzero(data.fold == model), np.flatnonzero(data.fold != model)
        held_out = np.resize(rng.permutation(own), _MOST_HELD_OUT)
        weights = best = _initial(rng, *shape)
        state, least, waited = _OPTIMISER.init(weights), np.inf, 0
        for turn in range(_ROUNDS):
            batches = rng.choice(others, (_UPDATES, _BATCH))
            # A round without a gain halves the rate.
            rate = _RATE * (1 - turn / _ROUNDS) * 0.5**waited
            weights, state, mean, score = _round(
                loss, weights, state, given, batches, held_out, rate
            )
            if score < least:
                best, least, waited = mean, score, 0
            elif (waited := waited + 1) == _PATIENCE:
                break
        trained.append(best)
    return {name: np.array([each[name] for each in trained], float) for name in trained[0]}


def ensemble(
    linear: Array, weights: Weights, whitening: Whitening, one: int, scales: Array, skips: Array
) -> Ensemble:
    """`linear`, plus the networks' outputs times `scales` and their linear maps' times `skips`."""
    skip, bias = weights["skip"] * skips, weights["last_bias"] * scales
    return Ensemble(
        linear + whitening.absorbed(skip, bias, one),
        whitening.absorbed(weights["first"], weights["first_bias"], one).astype(np.float32),
        weights["second"].astype(np.float32),
        weights["second_bias"].astype(np.float32),
        (weights["last"] * scales).astype(np.float32),
    )


def _initial(rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
    weights = {
        "first": rng.normal(0, 2 / np.sqrt(max(inputs, 1)), (inputs, WIDTH)),
        "first_bias": rng.normal(0, 0.3, WIDTH),
        "second": rng.normal(0, 1 / np.sqrt(WIDTH), (WIDTH, WIDTH)),
        "second_bias": np.zeros(WIDTH),
        "last": np.zeros((WIDTH, outputs)),
        "last_bias": np.zeros(outputs),
        "skip": np.zeros((inputs, outputs)),
    }
    return {name: each.astype(np.float32) for name, each in weights.items()}


@partial(jax.jit, static_argnums=0, compiler_options=_QUICKLY)
def _round(
    loss: Loss, weights: Weights, state: Any, constants: Any, batches: Any, held_out: Any, rate: Any
) -> tuple[Weights, Any, Weights, Any]:
    """Also gives the mean of its later weights, where the updates' noise cancels, and its loss."""

    def update(carried: tuple[Weights, Any], steps: Any) -> tuple[tuple[Weights, Any], Weights]:
        weights, state = carried
        gradient = jax.grad(lambda each: loss(each, constants, steps).mean())(weights)
        changes, state = _OPTIMISER.update(gradient, state)
        moved = jax.tree.map(lambda w, change: w - rate * (change + _DECAY * w), weights, changes)
        return (moved, state), moved

    (weights, state), path = jax.lax.scan(update, (weights, state), batches)
    mean = jax.tree.map(lambda each: each[_UPDATES // 2 :].mean(axis=0), path)
    return weights, state, mean, loss(mean, constants, held_out).mean()
