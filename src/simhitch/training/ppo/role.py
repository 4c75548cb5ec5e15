"""One role's PPO: explore, estimate advantages, rescale, and update."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from simhitch.contract import TERMINATED, Array, Rows, Values, take
from simhitch.policy import Network, RolePolicy
from simhitch.policy.memory import AgentStates
from simhitch.randomness.seeds import mix
from simhitch.stepping.ledger import Transitions
from simhitch.training.advantages import Trajectories, joined, value_offset, without_luck
from simhitch.training.learner import Problem, State, part
from simhitch.training.local import RoleLearner
from simhitch.training.ppo.exploration import Exploration
from simhitch.training.ppo.imitation import clone, demonstrated
from simhitch.training.ppo.inputs import Inputs
from simhitch.training.ppo.network import (
    Weights,
    averaged,
    new_weights,
    to_network,
    with_inputs,
    with_outputs,
)
from simhitch.training.ppo.update import ADAM, Batch, Schedules, update
from simhitch.training.ppo.whitening import Whitening
from simhitch.training.settings import FEWEST_UPDATES
from simhitch.training.warmup import WHOLE, Warmup

_KL, _MOST_KL = 0.03, 0.05  # that an update aims at, at first, and that it may reach
_FASTEST, _FASTEST_CHOOSING = 2.0, 3.0  # the actor's learning rate, over the critic's first
_SHARPENING = 1.4  # the entropy bonus falls by this much of itself over a run
_AVERAGED = 0.1  # the share of the run that the deployed weights are a mean over
_SPARSE_LAMBDA = 0.99
_OUTLYING, _EVEN_BY = 5.0, 0.5  # a value, over the mean size of all; a share of the run
_POPART_PACE, _VARIANCE_PACE = 0.3, 0.05


class PpoLearner(RoleLearner):
    def __init__(self, name: str, problem: Problem, warmup: Warmup) -> None:
        self._settings = settings = problem.settings
        self._is_sparse = warmup.is_sparse
        self._rng = np.random.default_rng(mix(problem.seed, list(problem.spec.roles).index(name)))
        self._inputs = inputs = Inputs(name, problem, warmup)
        self._exploration = Exploration(name, settings, warmup)
        self._states = AgentStates(inputs.memory.size if inputs.memory else 0)

        fields, outputs = inputs.role.observation, len(self._exploration.scale)
        self._weights = {
            "actor": new_weights(fields, inputs.flat, [*settings.hidden, outputs], self._rng),
            "critic": new_weights(fields, inputs.flat, [*settings.hidden, 1], self._rng),
        }
        middle, width = warmup.useful or WHOLE
        self._weights["actor"] = with_outputs(self._weights["actor"], 1, middle / width)
        self._moments = _new_moments(self._weights)
        self._whitening = Whitening.identity(inputs.flat, inputs.present)
        self._value_scaling = np.array([0.0, 1.0])  # the mean and deviation of the critic's targets
        self._variances = np.ones(2)  # of advantages and of the critic's errors, in that deviation
        # A run of very few updates must go further with each.
        self._haste = float(np.clip(FEWEST_UPDATES * settings.rollout / settings.steps, 1, 3))
        self._rate, self._updates = settings.learning_rate / 10 * self._haste**2, 0

        self._minibatch = max(
            round(settings.rollout * warmup.share(name) / settings.minibatches), 16
        )
        self._average: Network | None = None
        self._progress = 0.0
        self._waiting: list[Transitions] = []
        self._policy = self._folded_policy()

    def begin(self, worlds: Array, episodes: Array) -> None:
        self._states.begin(worlds)
        self._exploration.begin(worlds, episodes)

    def act(self, rows: Rows, progress: float) -> tuple[Values, Values]:
        policy = self._policy
        inputs, state = policy.observe(rows.observation, self._states[rows])
        sample, scores = self._exploration.sample(policy.scores(inputs, state), rows, self._rng)
        actions, after = policy.decide(scores, rows.allowed, inputs, state)
        self._states[rows] = after
        allowed = policy.action_codec.mask(rows.allowed, len(rows))
        memo = {"state": state, "after": after, "sample": sample, "allowed": allowed}
        if self._inputs.is_under_review(progress):
            memo |= {f"observation.{name}": each for name, each in rows.observation.items()}
            memo |= {f"action.{name}": each for name, each in actions.items()}
        return actions, memo | {f"input.{name}": each for name, each in inputs.items()}

    def update(self, batch: Transitions, progress: float) -> Mapping[str, float]:
        self._waiting.append(batch)  # a role that seldom decides saves up for a batch
        count = sum(len(each.outcome) for each in self._waiting)
        if count < self._minibatch * self._settings.minibatches / 2:
            return {}
        batch, self._waiting = joined(self._waiting), []
        memo, inputs = batch.memo, part("input", batch.memo, ".")
        flat, branched = self._inputs.split(inputs, memo["state"])

        values, advantages, targets = self._estimate(batch, inputs)
        self._rescale(flat, targets)
        weight = _importance(values, progress)
        scaled = self._weigh(weight, values, self._without_luck(advantages, batch), targets)
        data = Batch(
            self._whitening(flat), branched, memo["sample"][:, 1], memo["allowed"], *scaled
        )
        kl = self._descend(data, progress)

        change = np.clip((_KL * self._haste * (1 - progress) / max(kl, 1e-9)) ** 0.3, 0.5, 1.3)
        fastest = _FASTEST_CHOOSING if self._policy.action_codec.discrete else _FASTEST
        self._rate = min(self._rate * float(change), fastest * self._settings.learning_rate)
        scale, actor = self._exploration.scale, self._weights["actor"]
        self._exploration.adapt(memo["sample"], _standardised(weight * advantages), progress)
        self._weights["actor"] = with_outputs(actor, scale / self._exploration.scale)
        if self._inputs.is_under_review(progress) and self._inputs.review(batch):
            self._widen()
        self._policy, passed = self._folded_policy(), progress - self._progress
        self._progress = progress
        self._average = averaged(self._average, self._policy.network, passed / _AVERAGED)
        return {
            "kl": kl,
            "learning_rate": self._rate,
            "noise": float(self._exploration.noise.mean()),
            "explained_variance": float(1 - np.var(targets - values) / (np.var(targets) or 1)),
        }

    def imitate(self, rows: Values) -> None:
        """Begins from a teacher's choices. The actor then moves slowly, until the critic is apt."""
        inputs, states, scores = demonstrated(self._policy, rows)
        flat, branched = self._inputs.split(inputs, states)
        if self._inputs.is_whitened:
            self._whitening = self._whitening.after(flat, is_first=True)
        (center, size), outputs = self._exploration.range, self._exploration.outputs
        data = self._whitening(flat), branched, (scores - center) / size
        seed = int(self._rng.integers(2**31))
        self._weights["actor"] = clone(self._weights["actor"], *data, outputs, seed)
        self._value_scaling[1] = (rows["reward"].std() or 1) / math.sqrt(
            1.001 - self._settings.gamma
        )
        self._rate, self._updates, self._haste = self._settings.learning_rate / 300, 1, 1.0
        self._policy = self._folded_policy()

    def policy(self) -> RolePolicy:
        """With a running mean of the weights, in which the noise of single updates cancels."""
        return self._inputs.policy(self._average) if self._average else self._policy

    def critic(self) -> Network:
        return self._folded("critic", *self._value_scaling)

    def _estimate(self, batch: Transitions, inputs: Values) -> tuple[Array, Array, Array]:
        """Each decision's value, its generalised advantage, and the critic's target for it."""
        settings, memo, outcome = self._settings, batch.memo, batch.outcome
        trajectories, critic = Trajectories.of(batch), self.critic()
        values = critic(inputs, memo["state"][:, 1:])[:, 0].astype(float)
        following = trajectories.following(values)
        goes_on = outcome.status != TERMINATED  # so a time limit is bootstrapped
        if len(cut := np.flatnonzero(trajectories.is_last & goes_on)):
            last, state = self._policy.observe(take(outcome.observation, cut), memo["after"][cut])
            following[cut] = critic(last, state[:, 1:])[:, 0]

        discount = goes_on * settings.gamma
        errors = outcome.reward + discount * following - values
        if not self._is_sparse:
            offset = value_offset(errors, discount)
            values, errors = values + offset, errors - offset * (1 - discount)
            self._value_scaling[0] += offset
        advantages = trajectories.discounted_sums(errors, discount * settings.gae_lambda)
        # A reward that comes late would take many updates to work its way back.
        ahead = (
            trajectories.discounted_sums(errors, discount * _SPARSE_LAMBDA)
            if self._is_sparse
            else advantages
        )
        return values, advantages, values + ahead

    def _without_luck(self, advantages: Array, batch: Transitions) -> Array:
        repeats, memo = self._settings.repeats, batch.memo
        moment = memo["episode"] // repeats, batch.outcome.agent, memo["step"]
        return without_luck(advantages, moment) if repeats > 1 else advantages

    def _rescale(self, flat: Array, targets: Array) -> None:
        """Fits the scales of the inputs and of the critic's output (PopArt: van Hasselt and others,
        2016) to the batch. The weights change too, so that the networks compute what they did.
        """
        is_first, old, (mean, deviation) = not self._updates, self._whitening, self._value_scaling
        if self._inputs.is_whitened:
            self._whitening = new = old.after(flat, is_first)
        fresh = np.array([targets.mean(), targets.std() or deviation])
        self._value_scaling += (1 if is_first else _POPART_PACE) * (fresh - self._value_scaling)
        if is_first:
            return
        if self._inputs.is_whitened:
            matrix, offset = new.inverse @ old.matrix, (new.mean - old.mean) @ old.matrix
            self._weights = {n: with_inputs(w, matrix, offset) for n, w in self._weights.items()}
        new_mean, new_deviation = self._value_scaling
        self._weights["critic"] = with_outputs(
            self._weights["critic"], deviation / new_deviation, (mean - new_mean) / new_deviation
        )

    def _weigh(
        self, weight: Array, values: Array, advantages: Array, targets: Array
    ) -> tuple[Array, Array, Array]:
        """The advantages, targets and weights of a `Batch`, all of a size about 1."""
        mean, deviation = self._value_scaling
        advantages, errors = weight * np.array([advantages, targets - values]) / deviation
        # Scaling each batch by its own spread would play down those that hold a rare disaster.
        fresh = np.array([advantages.var(), np.mean(errors**2)])
        self._variances += max(_VARIANCE_PACE, 2 / (2 + self._updates)) * (fresh - self._variances)
        spread, error = np.sqrt(self._variances) + 1e-8
        return (
            (advantages - advantages.mean()) / spread,
            (targets - mean) / deviation,
            weight / error,
        )

    def _descend(self, batch: Batch, progress: float) -> float:
        """The epochs of gradient steps, on exactly as many rows as every time. Gives the KL."""
        settings, size = self._settings, self._minibatch * self._settings.minibatches
        rows = np.resize(self._rng.permutation(len(batch.flat)), size)
        batch = jax.tree.map(lambda column: _narrowed(column[rows]), batch)
        epochs = [self._rng.permutation(size) for _ in range(settings.epochs)]
        now = Schedules(
            {"actor": self._rate, "critic": float(settings.learning_rate * (1.1 - progress))},
            _narrowed(self._exploration.scale),
            _narrowed(self._exploration.noise),
            # A choice ends up sharpened, since the likeliest is the one that is deployed.
            float(settings.entropy * (1 - _SHARPENING * progress)),
            settings.clip_range,
            _MOST_KL * self._haste * (1.1 - progress),
        )
        weights = jax.tree.map(_narrowed, self._weights)
        order = np.reshape(epochs, (-1, self._minibatch))
        result = update(weights, self._moments, batch, order, self._exploration.outputs, now)
        self._weights, self._moments, kl = jax.tree.map(np.asarray, result)
        self._updates += 1
        return float(kl)

    def _widen(self) -> None:
        """Makes room for a memory's inputs, with weights of 0."""
        assert self._inputs.memory
        old, new = len(self._whitening.mean), self._inputs.flat
        self._states = AgentStates(self._inputs.memory.size)
        self._average = None
        self._whitening = self._whitening.widened(new)
        kept = np.eye(new, old)
        self._weights = {n: with_inputs(w, kept, np.zeros(old)) for n, w in self._weights.items()}
        self._moments = _new_moments(self._weights)

    def _folded(self, name: str, offset: Any, scale: Any, size: Any = None) -> Network:
        """The network with its whitening and the scale of its outputs folded in."""
        matrix = self._whitening.matrix
        weights = with_inputs(self._weights[name], matrix, -self._whitening.mean @ matrix)
        fields = self._inputs.role.observation
        size = abs(offset) + scale if size is None else size
        return to_network(with_outputs(weights, scale, offset), fields, size)

    def _folded_policy(self) -> RolePolicy:
        center, size = self._exploration.range
        return self._inputs.policy(
            self._folded("actor", center, size * self._exploration.scale, size)
        )

    def state(self) -> State:
        leaves = jax.tree.leaves_with_path(self._saved())
        return {**{_name(path): np.array(leaf) for path, leaf in leaves}, **self._inputs.state()}

    def restore(self, state: State) -> None:
        saved = jax.tree.map_with_path(lambda path, _: state[_name(path)].copy(), self._saved())
        self._weights, self._moments = saved["weights"], saved["optimizer"]
        mean, covariance = saved["whitening"]
        self._whitening = Whitening(mean, covariance, self._inputs.present)
        self._value_scaling, self._variances = saved["value_scaling"], saved["variances"]
        self._exploration.restore(*saved["exploration"])
        self._rate, self._updates = float(saved["rate"]), int(saved["updates"])
        self._policy = self._folded_policy()

    def _saved(self) -> dict[str, Any]:
        return {
            "weights": self._weights,
            "optimizer": self._moments,
            "whitening": (self._whitening.mean, self._whitening.covariance),
            "value_scaling": self._value_scaling,
            "variances": self._variances,
            "exploration": self._exploration.state(),
            "rate": self._rate,
            "updates": self._updates,
        }


def _importance(values: Array, progress: float) -> Array:
    """Where costs span decades, states far worse than usual must not drown the rest. But they are
    part of the return, so later on only outliers are played down.
    """
    sizes, share = np.abs(values), min(progress / _EVEN_BY, 1)
    usual = np.median(sizes) ** (1 - share) * (_OUTLYING * sizes.mean()) ** share
    weight: Array = 1 / np.maximum(1, -values / (usual or 1))
    return weight


def _new_moments(weights: Weights) -> Any:
    shapes = jax.eval_shape(ADAM.init, jax.tree.map(_narrowed, weights))  # which compiles nothing
    return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), shapes)


def _standardised(values: Array) -> Array:
    standardised: Array = (values - values.mean()) / (values.std() or math.inf)
    return standardised


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _narrowed(array: Array) -> Array:
    return array if array.dtype == bool else array.astype(np.float32, copy=False)
