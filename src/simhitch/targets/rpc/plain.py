"""One world with one agent, as plain dm_env_rpc has it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from dm_env_rpc.v1 import tensor_utils

from simhitch.contract import (
    DECIDING,
    LOST,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Choice,
    Column,
    Frame,
    InputError,
    Simulator,
    SimulatorError,
    Spec,
    unknown,
)
from simhitch.encoding.checks import checked
from simhitch.modelling.values import at_rest
from simhitch.protocols.rpc import protocol
from simhitch.protocols.rpc.tensors import (
    ALLOWED,
    DISCOUNT,
    LARGEST,
    METRICS,
    REWARD,
    SEED,
    START,
    unpack,
)
from simhitch.randomness.seeds import MOST_EMPTY_EPISODES, SeedSeries, run_seed
from simhitch.targets.rpc.specs import only_role, published_names, tensor_specs

_WORLD = np.zeros(1, np.int64)
_STATES = {
    DECIDING: protocol.RUNNING,
    TERMINATED: protocol.TERMINATED,
    TRUNCATED: protocol.INTERRUPTED,
}


class PlainWorld:
    """The first step after a join, a reset or an ending begins an episode, and ignores actions."""

    def __init__(
        self, name: str, spec: Spec, make: Callable[[int], Simulator], owner: object
    ) -> None:
        self.name = name
        self.owner: object = owner
        self.player: object = None
        self.specs = tensor_specs(spec)
        self._spec = spec
        self._role_name, self._role = only_role(spec)
        self._names = published_names(self._role)
        self._make = make
        self._simulator: Simulator | None = None
        self._seeds = SeedSeries(1)
        self._lasting_start: dict[str, Array] = {}
        self._next_start: dict[str, Array] = {}
        self._frame: Frame | None = None
        """The latest frame of the episode that is running."""
        self._interrupted = False

    def configure(self, settings: Any, *, lasting: bool = False, interrupt: bool = False) -> None:
        """Ends the episode. A seed is the next one's own, and fixes those that follow it."""
        start, fields = {}, self._spec.start
        for setting in settings.keys() - {SEED}:
            name = setting if setting in fields else setting.removeprefix(START)
            if name not in fields:
                raise unknown("setting", setting, [SEED, *(START + each for each in fields)])
            value = unpack(setting, settings[setting], fields[name].shape)
            start[name] = _checked(name, fields[name], value)
        if SEED in settings:
            self._seeds.begin(_WORLD, run_seed(unpack(SEED, settings[SEED], ()).item()))
        if lasting:
            self._lasting_start |= start
        self._next_start = start
        if interrupt:
            self._interrupted = True  # its player must be told first
        else:
            self._frame = None

    def step(self, request: Any, reply: Any) -> None:
        wanted = set(request.requested_observations)
        for uid in wanted.difference(self.specs.observations):
            raise InputError(f"there is no observation with the id {uid}")
        interrupted, self._interrupted = self._interrupted, False
        frame = self._frame
        if frame is None:
            frame, interrupted = self._begin(), False
        elif not interrupted:
            frame = self._advance(frame, self._actions(request.actions))
        status = TRUNCATED if interrupted else int(frame.rows[self._role_name].status[0])
        self._frame = frame if status == DECIDING else None
        reply.state = _STATES[status]
        values = self._observations(frame) | {DISCOUNT: status != TERMINATED}
        if interrupted:
            values[REWARD] = 0.0
        for uid in wanted:
            spec = self.specs.observations[uid]
            reply.observations[uid].CopyFrom(
                tensor_utils.pack_tensor(values[spec.name], spec.dtype)
            )

    def close(self) -> None:
        if self._simulator:
            self._simulator.close()

    def _begin(self) -> Frame:
        self._simulator = self._simulator or self._make(1)
        start, self._next_start = self._lasting_start | self._next_start, {}
        self._held = at_rest(self._role.action)
        for _ in range(MOST_EMPTY_EPISODES):
            frame = _unless_lost(self._simulator.reset(_WORLD, self._seeds.take(_WORLD), start))
            if frame.state[0] == RUNNING:
                return frame
        raise SimulatorError(f"{MOST_EMPTY_EPISODES} episodes ended before their first decision")

    def _advance(self, frame: Frame, actions: Mapping[str, Array]) -> Frame:
        assert self._simulator is not None
        self._frame = None  # if the step fails, the next one begins a new episode
        self._held |= actions
        values = {name: np.asarray(value)[None] for name, value in self._held.items()}
        answer = Actions(_WORLD, frame.rows[self._role_name].agent, values)
        return _unless_lost(self._simulator.step({self._role_name: answer}))

    def _actions(self, tensors: Any) -> dict[str, Array]:
        """The protocol wants a wrong type or a value out of bounds refused, and not repaired."""
        actions = {}
        for uid, tensor in tensors.items():
            if uid not in self.specs.actions:
                raise InputError(f"there is no action with the id {uid}")
            name = self.specs.actions[uid].name
            field = self._role.action[name]
            value = actions[name] = unpack(name, tensor, field.shape)
            if value.dtype != field.dtype:
                raise InputError(f"{name!r} must be {np.dtype(field.dtype)}, not {value.dtype}")
            low, high = field.bounds
            if not ((low <= value) & (value <= high) & (np.abs(value) <= LARGEST)).all():
                raise InputError(f"{name!r} is {value}, but must be finite, from {low} to {high}")
        return actions

    def _observations(self, frame: Frame) -> dict[str, Any]:
        rows = frame.rows[self._role_name]
        values = {self._names[name]: column[0] for name, column in rows.observation.items()}
        values |= {METRICS + name: column[0] for name, column in frame.metrics.items()}
        for name, field in self._role.action.items():
            if isinstance(field, Choice):
                anything = np.ones((1, field.alternatives), bool)
                values[ALLOWED + name] = rows.allowed.get(name, anything)[0]
        return values | {REWARD: rows.reward[0]}


def _checked(name: str, field: Column, value: Array) -> Array:
    try:
        return checked(name, field, value[None], _WORLD)
    except SimulatorError as error:
        raise InputError(f"the start {name!r} {error.cause}") from None


def _unless_lost(frame: Frame) -> Frame:
    if frame.state[0] == LOST:
        raise SimulatorError("the simulator crashed or hung, and its episode is lost")
    return frame
