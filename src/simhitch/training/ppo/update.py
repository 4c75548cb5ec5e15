"""PPO's loss and its gradient steps, compiled whole. Every shape is fixed, so it compiles once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from simhitch.contract import Array
from simhitch.training.ppo.network import Weights, forward

ADAM = optax.scale_by_adam(b2=0.998)
_FORBIDDEN = -1e9
_MARGIN = 0.5  # how far a mean may pass its bound, in deviations of the noise
_LEAST_LOG = -8.0  # of an alternative's probability
_BOUND_PENALTY, _LOG_PENALTY = 0.1, 0.002


class Outputs(NamedTuple):
    """What the actor's outputs stand for: a Gaussian's means, and each Choice's logits."""

    numbers: Array
    """The places of the means."""
    bounded: Array
    """For each mean, whether it has a bound below, and whether it has one above."""
    choices: Array
    """For each element of a Choice, a row of the places of its logits, filled up with -1."""


class Batch(NamedTuple):
    flat: Array
    branched: Mapping[str, Array]
    sample: Array
    """The outputs with their exploration noise. A Choice's best allowed one was taken."""
    allowed: Array
    advantage: Array
    target: Array
    weight: Array
    """Of the critic's error."""


class Schedules(NamedTuple):
    """What changes over a run."""

    rates: Mapping[str, float]
    scale: Array
    """Multiplies the actor's outputs. An action's range is then -1 to 1."""
    noise: Array
    entropy: float
    clip_range: float
    most_kl: float
    """An update that moves the policy further is scaled back to about this."""


@jax.jit
def update(
    weights: Weights, moments: Any, batch: Batch, order: Array, outputs: Outputs, now: Schedules
) -> tuple[Weights, Any, Any]:
    """A gradient step for each row of `order`. Also gives how far the policy moved: its KL."""

    def actor(weights: Weights, batch: Batch) -> tuple[Any, Any]:
        """The log probability of what was done, and a penalty on the distribution."""
        scores = forward(weights["actor"], batch.flat, batch.branched) * now.scale
        means = scores[:, outputs.numbers]
        noise = now.noise[outputs.numbers]
        log_prob = -0.5 * (((batch.sample[:, outputs.numbers] - means) / noise) ** 2).sum(axis=1)
        # Far beyond a bound, noise changes nothing, and so nothing more would be learnt.
        beyond = (jnp.stack([-means, means], axis=-1) - 1) / noise[:, None] - _MARGIN
        penalty = _BOUND_PENALTY * (jax.nn.relu(beyond) ** 2 * outputs.bounded).sum(axis=(1, 2))
        if outputs.choices.size:
            allowed = batch.allowed[:, outputs.choices] & (outputs.choices >= 0)
            logs = jax.nn.log_softmax(jnp.where(allowed, scores[:, outputs.choices], _FORBIDDEN))
            taken = jnp.where(allowed, batch.sample[:, outputs.choices], -jnp.inf).argmax(axis=2)
            log_prob += (logs * jax.nn.one_hot(taken, logs.shape[2])).sum(axis=(1, 2))
            penalty += now.entropy * (jnp.exp(logs) * logs).sum(axis=(1, 2))
            # Nor would anything be learnt of an alternative that is never tried.
            unlikely = jnp.where(allowed, jax.nn.relu(_LEAST_LOG - logs), 0)
            penalty += _LOG_PENALTY * (unlikely**2).mean(axis=2).sum(axis=1)
        return log_prob, penalty

    def loss(weights: Weights, batch: Batch, old: Any) -> Any:
        log_prob, penalty = actor(weights, batch)
        ratio = jnp.exp(jnp.clip(log_prob - old, -5, 5))
        clipped = jnp.clip(ratio, 1 - now.clip_range, 1 + now.clip_range)
        gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage)
        error = forward(weights["critic"], batch.flat, batch.branched)[:, 0] - batch.target
        return (penalty - gain + (batch.weight * error) ** 2).mean()

    def step(carry: tuple[Weights, Any], rows: Any) -> tuple[tuple[Weights, Any], None]:
        weights, moments = carry
        gradients = jax.grad(loss)(weights, *jax.tree.map(lambda x: x[rows], (batch, old)))
        steps, moments = ADAM.update(gradients, moments)
        moved = {
            name: optax.tree.add_scale(weights[name], -rate, steps[name])
            for name, rate in now.rates.items()
        }
        return (moved, moments), None

    old = actor(weights, batch)[0]
    new, moments = jax.lax.scan(step, (weights, moments), order)[0]
    change = jnp.clip(actor(new, batch)[0] - old, -5, 5)
    kl = (jnp.expm1(change) - change).mean()
    kept = jnp.minimum(jnp.sqrt(now.most_kl / (kl + 1e-12)), 1)
    new["actor"] = optax.incremental_update(new["actor"], weights["actor"], kept)
    return new, moments, kl
