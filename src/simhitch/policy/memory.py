"""What a policy keeps of its past: a fixed filter. Only the network that reads it is learnt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simhitch.contract import Array, Rows
from simhitch.policy.network import Layer, side_by_side

LARGEST_INTEGRAL = 10.0


@dataclass(frozen=True)
class Memory:
    """An agent's state is one row of float32, and all zeros at the start of an episode. It holds:

    1. a 1, once the episode has begun;
    2. the last action, as `RolePolicy.encode_action` gives it;
    3. a chain of first-order lags, each with an entry for every observed number and for the last
       action. The first follows those, and each other follows the one before it. A time constant
       of one step is an exact delay;
    4. each tracking error, held within -1 and 1, and then each one's integral.

    The network reads all but the first entry.
    """

    observed: int
    """How many of the network's inputs are remembered: all but those of Sets and images."""
    first_action: Array
    """What stands for the last action at the first step."""
    time_constants: tuple[float, ...] = ()
    """In steps."""
    errors: Layer | None = None
    """Gives the tracking errors from the observed numbers, in units of a large error."""

    @cached_property
    def size(self) -> int:
        return self.spans["integrals"].stop  # type: ignore[no-any-return]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each part lies in the state."""
        acted, loops = len(self.first_action), len(self.errors.bias) if self.errors else 0
        lagged = len(self.time_constants) * (self.observed + acted)
        sizes = {"begun": 1, "action": acted, "lags": lagged, "errors": loops, "integrals": loops}
        ends = np.cumsum(list(sizes.values())).tolist()
        return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}

    def observe(self, state: Array, observed: Array) -> Array:
        """The state that a decision is made in. An episode begins as if nothing had ever moved."""
        state, spans = state.copy(), self.spans
        if np.count_nonzero(state[:, 0]) < len(state):
            new = state[:, 0] == 0
            state[new] = self.resume(state[new], observed[new], self.first_action)
        if self.errors:
            errors = self.errors(observed)
            state[:, spans["errors"]] = errors.clip(-1, 1)
            # A large error counts for little, so that a step of the set point winds nothing up.
            integrals = state[:, spans["integrals"]] + errors / (1 + errors**2) ** 2
            state[:, spans["integrals"]] = integrals.clip(-LARGEST_INTEGRAL, LARGEST_INTEGRAL)
        return state

    def record(self, state: Array, observed: Array, action: Array) -> Array:
        """The state after the decision that was made in `state`."""
        state, spans = state.copy(), self.spans
        lags = state[:, spans["lags"]]
        followed = side_by_side([observed, state[:, spans["action"].start : spans["lags"].stop]])
        lags += (followed[:, : lags.shape[1]] - lags) * self.rates
        state[:, spans["action"]] = action
        return state

    def resume(self, state: Array, observed: Array, action: Array) -> Array:
        """The state with another last action, and begun with that if it had not begun."""
        state, spans = state.copy(), self.spans
        new = state[:, 0] == 0
        state[:, 0], state[:, spans["action"]] = 1, action
        now = np.hstack([observed[new], state[new, spans["action"]]])
        state[new, spans["lags"]] = np.tile(now, len(self.time_constants))
        return state

    @cached_property
    def rates(self) -> Array:
        """For each entry of the lags, the share of its gap that it closes in a step."""
        rates = 1 / np.array(self.time_constants, np.float32)
        return rates.repeat(self.observed + len(self.first_action))


class AgentStates:
    """A row of numbers for each agent of each world, which is zeros when an episode begins."""

    def __init__(self, size: int, dtype: type[np.floating] = np.float32) -> None:
        self._states = np.zeros((0, 0, size), dtype)

    def begin(self, worlds: Array) -> None:
        self._states[worlds[worlds < len(self._states)]] = 0

    def __getitem__(self, rows: Rows) -> Array:
        try:
            states: Array = self._states[rows.world, rows.agent]
        except IndexError:  # agents may arrive without end
            needed = np.array([rows.world.max(), rows.agent.max(), 0]) + 1
            room = np.array(self._states.shape)
            more = np.where(needed > room, np.maximum(needed - room, room), 0) * [1, 1, 0]
            self._states = np.pad(self._states, [(0, each) for each in more])
            return self[rows]
        return states

    def __setitem__(self, rows: Rows, states: Array) -> None:
        self._states[rows.world, rows.agent] = states
