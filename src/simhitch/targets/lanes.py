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
    take,
)
from simhitch.encoding.packed import table_of
from simhitch.randomness.seeds import MOST_EMPTY_EPISODES, SeedSeries, run_seed
from simhitch.stepping.boundary import has_losses
from simhitch.stepping.waiting import among
from simhitch.targets.spaces import RoleView, start_values

_INSTEAD = "use to_pettingzoo, to_aec or to_rllib, or train it with simhitch.train"


class Lanes:
    """One lane for each agent of each world, in that order.

    The arrays hold each lane's latest row. A call writes only to the lanes of its own worlds. A
    lost episode shows as a truncation that repeats the last observation and earns nothing.
    """

    def __init__(self, simulator: Simulator, normalize: bool) -> None:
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
        self._allowed: dict[str, Array] = {}  # the parts of `_masks` that have ever been given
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
        lanes = self.of(worlds)
        for _ in range(MOST_EMPTY_EPISODES):
            frame = self.simulator.reset(worlds, self._seeds.take(worlds), take(start, worlds))
            self._enter(frame)
            worlds = worlds[frame.state.nonzero()]
            if not len(worlds):
                self.reward[lanes] = 0
                return
        raise InputError(f"{self.simulator.spec.name}: episodes end before their first decision")

    def step(self, actions: Any) -> None:
        """`actions` has an entry for every lane."""
        self._enter(self.simulator.step(self._answers(actions, slice(None))))

    def step_or_reset(self, actions: Any) -> None:
        """Resets the worlds that have ended, and steps the others."""
        (over,) = self.state.nonzero()
        if not len(over):
            self.step(actions)
        elif len(over) < len(self.state):
            answers = self._answers(actions, self.of((self.state == RUNNING).nonzero()[0]))
            for frame in self.simulator.step_and_reset(answers, over, self._seeds.take(over)):
                self._enter(frame)
            self.reward[self.of(over)] = 0
            over = over[self.state[over].nonzero()]
        if len(over):
            self.reset(over)

    def of(self, worlds: Array) -> Array | slice:
        """The lanes of these worlds."""
        if len(worlds) == self.simulator.worlds:
            return slice(None)
        if self.agents == 1:
            return worlds
        lanes: Array = (worlds[:, None] * self.agents + np.arange(self.agents)).ravel()
        return lanes

    def masks(self) -> Array:
        """For each lane, whether each alternative is allowed."""
        return self._masks.copy()

    def details(self) -> dict[str, Array]:
        """What belongs in `info`, with an entry for each lane."""
        metrics = self._metrics.repeat(self.agents, 0) if self.agents > 1 else self._metrics.copy()
        details = dict(zip(self._metric_fields, metrics.T, strict=False))
        if self._allowed:
            details["action_mask"] = self._masks.view(np.int8).copy()
        if has_losses(self.state):
            details["lost"] = self.state[self._world] == LOST
        return details

    def render(self, world: int) -> Array:
        image = self.simulator.render(world)
        if image is None:
            raise InputError(f"{self.simulator.spec.name} draws no images")
        return image

    def _answers(self, actions: Any, lanes: Array | slice) -> dict[str, Actions]:
        values = take(self.view.actions(actions, self.count, self._allowed), lanes)
        return {self._role: Actions(self._world[lanes], self._agent[lanes], values)}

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
        rows, lanes = frame.rows.get(self._role), self.of(present)
        if rows is None or len(rows) != len(present) * self.agents or self._some_left(frame):
            raise InputError(
                f"{self.simulator.spec.name}: its agents do not all act from an episode's start"
                f" to its end, so they cannot have a lane each; {_INSTEAD}"
            )
        self.observation[lanes] = self.view.observations(rows.observation)
        self.reward[lanes], self.status[lanes] = rows.reward, rows.status
        for name in rows.allowed:
            if name not in self._allowed:
                self._allowed[name] = self._masks[:, self.view.action_codec.spans[name]]
        for name, mask in self._allowed.items():
            mask[lanes] = rows.allowed.get(name, True)

    def _some_left(self, frame: Frame) -> bool:
        rows = frame.rows[self._role]
        return self.agents > 1 and bool((self.state[rows.world[rows.status != 0]] == RUNNING).any())


def _agents_in_step(spec: Spec) -> int:
    if spec.agent_count != 1 and (spec.agent_count is None or not spec.simultaneous):
        team = ", or agents='team' if it has that option" if spec.agents is None else ""
        raise InputError(
            f"{spec.name}: its agents do not act all at once, so they cannot have a lane each;"
            f" {_INSTEAD}{team}"
        )
    if len(spec.roles) > 1:
        raise InputError(
            f"{spec.name}: its roles ({', '.join(spec.roles)}) cannot share one policy's lanes;"
            f" {_INSTEAD}"
        )
    return spec.agent_count or 1
