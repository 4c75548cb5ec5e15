"""One role's policy: its network, with all that comes before and after it."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, Real, Role, SampleTime, Values, limit_rate
from simhitch.encoding.checks import checked_actions
from simhitch.encoding.codec import ActionCodec, ObservationCodec, Scaling
from simhitch.policy.memory import Memory
from simhitch.policy.network import Network, side_by_side


class RolePolicy:
    """The network puts out the `width` numbers that `ActionCodec.from_scores` reads.

    Rate limits are kept only with a `memory`, which holds the last action. `seen` is the lowest and
    highest value in training of each numeric leaf, in physical units and the leaf's shape.
    """

    def __init__(
        self,
        role: Role,
        scaling: Mapping[str, Scaling],
        clip: float,
        network: Network,
        memory: Memory | None = None,
        sample_time: SampleTime | None = None,
        seen: Mapping[str, tuple[Array, Array]] | None = None,
    ) -> None:
        self.role = role
        self.network = network
        self.memory = memory
        self.sample_time = sample_time
        self.dt = sample_time.value if sample_time else 1.0
        self.seen = seen or {}
        self.state_size = memory.size if memory else 0
        self.observation_codec = ObservationCodec(role.observation, scaling, clip)
        self.action_codec = ActionCodec(role.action)
        self.encode_action = ObservationCodec(role.action, self.action_codec.scaling).encode
        """As the scores that stand for it: scaled numbers, and a Choice one-hot."""

    def act(self, observation: Values, allowed: Values) -> Values:
        """As at the first step of an episode."""
        rows = len(observation[next(iter(self.role.observation))])
        return self.step(observation, allowed, np.zeros((rows, self.state_size), np.float32))[0]

    def step(self, observation: Values, allowed: Values, state: Array) -> tuple[Values, Array]:
        """The best actions, and the state after them.

        A memory feeds rounding errors back, and may amplify them. So with one, or with a state of
        float64, only the scaled inputs and the new state are float32, and the rest is float64.
        The result is then the same to the last bit in any batch, and in exported code.
        """
        if not self.memory and state.dtype == np.float32:
            inputs = self.network.inputs(self.observation_codec, observation)
        else:
            inputs, state = self._double_inputs(observation), state.astype(float)
        if self.memory:
            state = self.memory.observe(state, self.remembered(inputs))
        actions, state = self.decide(self.scores(inputs, state), allowed, inputs, state)
        if not self.memory:
            actions = checked_actions(self.role.action, actions, np.arange(len(state)))
        return actions, state.astype(np.float32)

    def resume(self, observation: Values, state: Array, applied: Values) -> Array:
        """The state for a step on this observation, if the last action was `applied`."""
        if not self.memory:
            return state
        observed = self.remembered(self._double_inputs(observation))
        return self.memory.resume(state, observed, self.encode_action(applied))

    def observe(self, observation: Values, state: Array) -> tuple[Values, Array]:
        """The network's inputs, and the state that the decision is made in."""
        inputs = self.network.inputs(self.observation_codec, observation)
        if self.memory:
            state = self.memory.observe(state, self.remembered(inputs))
        return inputs, state

    def scores(self, inputs: Values, state: Array) -> Array:
        return self.network(inputs, state[:, 1:] if self.memory else None)

    def decide(
        self, scores: Array, allowed: Values, inputs: Values, state: Array
    ) -> tuple[Values, Array]:
        """The actions that the scores stand for, and the state after them."""
        actions = self.action_codec.from_scores(scores, allowed)
        if not self.memory:
            return actions, state
        if self.role.rate_limited:
            last = self.action_codec.from_scores(state[:, self.memory.spans["action"]])
            for name, field in self.role.rate_limited.items():
                actions[name] = limit_rate(field, actions[name], last[name], self.dt)
        actions = checked_actions(self.role.action, actions, np.arange(len(scores)))
        applied = self.encode_action(actions)
        return actions, self.memory.record(state, self.remembered(inputs), applied)

    def remembered(self, inputs: Values) -> Array:
        """The inputs that pass through no branch, side by side."""
        flat = [x for name, x in inputs.items() if name not in self.network.branches]
        if not flat:
            return np.empty((len(next(iter(inputs.values()))), 0), np.float32)
        return side_by_side(flat)

    def _double_inputs(self, observation: Values) -> dict[str, Array]:
        widened = {
            name: observation[name].astype(float) if isinstance(field, Real) else observation[name]
            for name, field in self.role.columns.items()
        }
        inputs = self.network.inputs(self.observation_codec, widened)
        return {name: x.astype(float) for name, x in inputs.items()}
