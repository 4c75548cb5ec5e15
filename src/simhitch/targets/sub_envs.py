"""Agents that all act at once, as the fixed rows that Gymnasium and Stable-Baselines3 expect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simhitch.contract import (
    ENDED,
    LOST,
    RUNNING,
    TRUNCATED,
    Actions,
    Array,
    Frame,
    InputError,
    Simulator,
    Spec,
    Values,
    take,
)
from simhitch.encoding.packed import table_of
from simhitch.randomness.seeds import MOST_EMPTY_EPISODES, SeedSeries, run_seed
from simhitch.stepping.boundary import has_losses
from simhitch.stepping.waiting import among
from simhitch.targets.spaces import RoleView, start_values

_INSTEAD = "use to_pettingzoo, to_aec or to_rllib, or train it with simhitch.train"


class SubEnvs:
    """One sub-environment for each agent of each world, in that order.

    The arrays hold the latest row of each. A call writes only to those of its own worlds. A lost
    episode shows as a truncation that repeats the last observation and earns nothing.
    `max_steps` truncates an episode as Gymnasium's `TimeLimit` does.
    """

    def __init__(self, simulator: Simulator, normalize: bool, max_steps: int | None = None) -> None:
        self.simulator = simulator
        self.agents = _agents_in_step(simulator.spec)
        self.count = simulator.worlds * self.agents
        ((self._role, role),) = simulator.spec.roles.items()
        self.view = RoleView(role, normalize)
        space = self.view.observation_space
        self.observation = np.zeros((self.count, *space.shape), space.dtype)
        self.reward = np.zeros(self.count)
        self.status = np.zeros(self.count, np.int8)
        self.state = np.full(simulator.worlds, ENDED, np.int8)
        """By world."""
        self._metric_fields = simulator.spec.metrics
        self._metrics = np.zeros((simulator.worlds, len(self._metric_fields)))
        self._masks = np.ones((self.count, self.view.action_codec.width), bool)
        self._masked: set[str] = set()  # the actions that have ever had a mask
        self._max_steps = max_steps
        self._steps = np.zeros(simulator.worlds, np.int64)
        self._world, self._agent = np.divmod(np.arange(self.count), self.agents)
        self._seeds = SeedSeries(simulator.worlds)

    def seed(self, worlds: Array, seed: int | Sequence[int | None] | None) -> None:
        """World i's next episode gets `seed + i`, or `seed[i]`. Later episodes follow from that."""
        if seed is None:
            return
        if isinstance(seed, int | np.integer):
            self._seeds.begin(worlds, run_seed(seed) + worlds)
        elif len(seed) == self.simulator.worlds:
            self._seeds.begin(worlds, [run_seed(seed[world]) for world in worlds])
        else:
            raise InputError(f"give one seed, or one for each of {self.simulator.worlds} worlds")

    def reset(self, worlds: Array, options: Mapping[str, Any] | None = None) -> None:
        start = self._start(options) if options else {}
        envs = self.of(worlds)
        self._steps[worlds] = 0
        for _ in range(MOST_EMPTY_EPISODES):
            frame = self.simulator.reset(worlds, self._seeds.take(worlds), take(start, worlds))
            self._enter(frame)
            worlds = worlds[frame.state.nonzero()]
            if not len(worlds):
                self.reward[envs] = 0
                return
        raise InputError(f"{self.simulator.spec.name}: episodes end before their first decision")

    def step(self, actions: Any) -> None:
        """`actions` has an entry for every sub-environment."""
        answers = Actions(self._world, self._agent, self._decoded(actions))
        self._enter(self.simulator.step({self._role: answers}))
        if self._max_steps is not None:
            self._count_step(slice(None))

    def step_or_reset(self, actions: Any) -> None:
        """Resets the worlds that have ended, and steps the others."""
        (over,) = self.state.nonzero()
        if not len(over):
            self.step(actions)
        elif len(over) < len(self.state):
            (running,) = np.logical_not(self.state).nonzero()
            envs, seeds = self.of(running), self._seeds.take(over)
            values = take(self._decoded(actions), envs)
            answers = {self._role: Actions(self._world[envs], self._agent[envs], values)}
            for frame in self.simulator.step_and_reset(answers, over, seeds):
                self._enter(frame)
            self.reward[self.of(over)] = 0
            if self._max_steps is not None:
                self._steps[over] = 0
                self._count_step(running)
            over = over[self.state[over].nonzero()]
        if len(over):
            self.reset(over)

    def of(self, worlds: Array) -> Array | slice:
        """The sub-environments of these worlds."""
        if len(worlds) == self.simulator.worlds:
            return slice(None)
        if self.agents == 1:
            return worlds
        envs: Array = (worlds[:, None] * self.agents + np.arange(self.agents)).ravel()
        return envs

    def masks(self) -> Array:
        """For each sub-environment, whether each alternative is allowed."""
        return self._masks.copy()

    def details(self) -> dict[str, Array]:
        """What belongs in `info`, with an entry for each sub-environment."""
        details: dict[str, Array] = {}
        if self._metric_fields:
            metrics = (
                self._metrics.repeat(self.agents, 0) if self.agents > 1 else self._metrics.copy()
            )
            details.update(zip(self._metric_fields, metrics.T, strict=False))
        if self._masked:
            details["action_mask"] = self._masks.view(np.int8).copy()
        if has_losses(self.state):
            details["lost"] = self.state[self._world] == LOST
        return details

    def render(self, world: int) -> Array:
        image = self.simulator.render(world)
        if image is None:
            raise InputError(f"{self.simulator.spec.name} draws no images")
        return image

    def _decoded(self, actions: Any) -> Values:
        allowed = None
        if self._masked and not self.view.action_codec.discrete:
            spans = self.view.action_codec.spans
            allowed = {name: self._masks[:, spans[name]] for name in self._masked}
        return self.view.actions(actions, self.count, allowed)

    def _start(self, options: Mapping[str, Any] | None) -> dict[str, Array]:
        """A start field has one value for all worlds, or a value for each."""
        worlds, fields = self.simulator.worlds, self.simulator.spec.start
        start = {name: np.asarray(each) for name, each in start_values(options, worlds).items()}
        for name, each in start.items():
            if name in fields and each.shape == (worlds, worlds, *fields[name].shape):
                start[name] = each[0]
        return start

    def _enter(self, frame: Frame) -> None:
        worlds = among(frame.worlds, len(self.state))
        self.state[worlds] = frame.state
        if self._metric_fields:
            table = table_of(frame.metrics, self._metric_fields)
            self._metrics[worlds] = (
                np.array([*frame.metrics.values()]).T if table is None else table
            )
        present = frame.worlds
        if has_losses(frame.state):
            present = frame.worlds[frame.state != LOST]
            lost = self.of(frame.worlds[frame.state == LOST])
            self.reward[lost], self.status[lost] = 0, TRUNCATED
        if not len(present):
            return
        rows, envs = frame.rows.get(self._role), self.of(present)
        are_all = rows is not None and len(rows.world) == len(present) * self.agents
        if rows is None or not are_all or (self.agents > 1 and self._some_left(frame)):
            raise InputError(
                f"{self.simulator.spec.name}: its agents do not all act from an episode's start"
                f" to its end, so they cannot be sub-environments; {_INSTEAD}"
            )
        self.observation[envs] = self.view.observations(rows.observation)
        self.reward[envs], self.status[envs] = rows.reward, rows.status
        self._masked.update(rows.allowed)
        for name in self._masked:
            self._masks[envs, self.view.action_codec.spans[name]] = rows.allowed.get(name, True)

    def _count_step(self, worlds: Array | slice) -> None:
        self._steps[worlds] += 1
        is_due = self._steps >= (self._max_steps or np.inf)
        (due,) = (is_due & (self.state == RUNNING)).nonzero()
        self.state[due], self.status[self.of(due)] = ENDED, TRUNCATED

    def _some_left(self, frame: Frame) -> bool:
        rows = frame.rows[self._role]
        (left,) = rows.status.nonzero()
        return bool(len(left) and (self.state[rows.world[left]] == RUNNING).any())


def _agents_in_step(spec: Spec) -> int:
    if spec.agent_count != 1 and (spec.agent_count is None or not spec.simultaneous):
        team = ", or agents='team' if it has that option" if spec.agents is None else ""
        raise InputError(
            f"{spec.name}: its agents do not act all at once, so they cannot be"
            f" sub-environments; {_INSTEAD}{team}"
        )
    if len(spec.roles) > 1:
        raise InputError(
            f"{spec.name}: its roles ({', '.join(spec.roles)}) cannot share one policy; {_INSTEAD}"
        )
    return spec.agent_count or 1
