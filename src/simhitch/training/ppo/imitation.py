"""Fits the actor to a teacher's choices: behavioural cloning."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from simhitch.contract import Array, Values, take
from simhitch.policy import RolePolicy
from simhitch.stepping.episodes import steps_within
from simhitch.training.learner import part
from simhitch.training.ppo.network import Weights, forward
from simhitch.training.ppo.update import Outputs

_UPDATES, _MINIBATCH = 4000, 256
_OPTIMISER = optax.adamw(optax.cosine_decay_schedule(3e-3, _UPDATES), b2=0.99, weight_decay=0.01)
_RIDGE = 1e-6


def demonstrated(policy: RolePolicy, rows: Values) -> tuple[Values, Array, Array]:
    """For each demonstrated row: the inputs and state of the policy, and the scores wanted."""
    lives = np.unique([rows["episode"], rows["agent"]], axis=1, return_inverse=True)[1]
    order = np.argsort(lives, kind="stable")
    rows, lives = take(rows, order), lives[order]
    observation, actions = part("observation", rows, "."), part("action", rows, ".")
    inputs = policy.network.inputs(policy.observation_codec, observation)
    states = np.zeros((len(lives), policy.state_size), np.float32)
    if memory := policy.memory:
        observed, applied = policy.remembered(inputs), policy.encode_action(actions)
        goes_on = np.append(lives[1:] == lives[:-1], False)
        now = np.flatnonzero(steps_within(lives) == 0)
        while len(now):
            states[now] = memory.observe(states[now], observed[now])
            now = now[goes_on[now]] + 1
            states[now] = memory.record(states[now - 1], observed[now - 1], applied[now - 1])
    return inputs, states, policy.encode_action(part("label", rows, "."))


def clone(
    actor: Weights, flat: Array, branched: Values, targets: Array, outputs: Outputs, seed: int
) -> Weights:
    """`targets` are in the actor's units, with a Choice one-hot. The best linear law comes first,
    since it is exact for most classical controllers, and the network learns the rest.
    """
    numbers = targets[:, outputs.numbers]
    at_bound = np.stack([numbers <= -0.9999, numbers >= 0.9999], axis=-1) & outputs.bounded
    sizes = np.maximum(numbers.std(axis=0), 1e-4)
    if "skip" in actor:
        skip, last = actor["skip"].copy(), actor["dense"][-1]
        bias = last["bias"].copy()
        for index, place in enumerate(outputs.numbers):
            free = ~at_bound[:, index].any(axis=1)
            if free.sum() > 2 * flat.shape[1]:
                *skip[:, place], bias[place] = _robust_fit(flat[free], numbers[free, index])
                errors = numbers[free, index] - flat[free] @ skip[:, place] - bias[place]
                sizes[index] = max(errors.std(), sizes[index] / 1000)
        actor = actor | {"skip": skip, "dense": [*actor["dense"][:-1], last | {"bias": bias}]}
    order = np.random.default_rng(seed).integers(len(flat), size=(_UPDATES, _MINIBATCH))
    data = flat, dict(branched), targets, at_bound
    trained: Weights = jax.tree.map(np.asarray, _train(actor, data, order, outputs, sizes))
    return trained


def _robust_fit(inputs: Array, target: Array) -> Array:
    """Near to least absolute errors, so that rare large moves do not blur the usual small ones."""
    inputs, weights = np.column_stack([inputs, np.ones(len(inputs))]), np.ones(len(inputs))
    for _ in range(6):
        weighed = inputs.T * (weights / weights.sum())
        gram = weighed @ inputs + _RIDGE * np.eye(inputs.shape[1])
        solution: Array = np.linalg.solve(gram, weighed @ target)
        errors = np.abs(target - inputs @ solution)
        weights = 1 / (errors + np.median(errors) + 1e-12)
    return solution


@jax.jit
def _train(start: Weights, data: Any, order: Array, outputs: Outputs, sizes: Array) -> Weights:
    """The last layer moves in units of the errors that are left, so that it can be precise."""
    units = jnp.ones(data[2].shape[1]).at[outputs.numbers].set(sizes)

    def moved(change: Weights) -> Weights:
        *hidden, last = change["dense"]
        change = change | {"dense": [*hidden, jax.tree.map(lambda each: each * units, last)]}
        change |= {"skip": change["skip"] * units} if "skip" in change else {}
        summed: Weights = jax.tree.map(jnp.add, start, change)
        return summed

    def loss(change: Weights, flat: Any, branched: Any, targets: Any, at_bound: Any) -> Any:
        scores = forward(moved(change), flat, branched)
        errors = (scores - targets)[:, outputs.numbers] / sizes
        is_met = (at_bound[..., 0] & (errors < 0)) | (at_bound[..., 1] & (errors > 0))
        total = jnp.sqrt(jnp.where(is_met, 0, errors) ** 2 + 0.1).sum(axis=1)
        if outputs.choices.size:
            is_real = outputs.choices >= 0
            logs = jax.nn.log_softmax(jnp.where(is_real, scores[:, outputs.choices], -1e9))
            total -= (logs * targets[:, outputs.choices] * is_real).sum(axis=(1, 2))
        return total.mean()

    def step(carry: tuple[Weights, Any], rows: Any) -> tuple[tuple[Weights, Any], None]:
        change, moments = carry
        gradients = jax.grad(loss)(change, *jax.tree.map(lambda x: x[rows], data))
        steps, moments = _OPTIMISER.update(gradients, moments, change)
        return (optax.apply_updates(change, steps), moments), None

    nothing = jax.tree.map(jnp.zeros_like, start)
    return moved(jax.lax.scan(step, (nothing, _OPTIMISER.init(nothing)), order)[0][0])
