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
from simhitch.core.seeds import episode_seeds, run_seed
from simhitch.targets.spaces import RoleView, start_values

_MOST_EMPTY_EPISODES = 100
_SEEDS_AHEAD = 16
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
        """By world, as are the metrics."""
        self.metrics = {name: np.zeros(simulator.worlds) for name in simulator.spec.metrics}
        self._allowed: dict[str, Array] = {}
        self._world, self._agent = np.divmod(np.arange(self.count), self.agents)
        self._first_seeds = np.zeros(simulator.worlds, np.int64)
        self._episodes = np.zeros(simulator.worlds, np.int64)
        self._seeds = np.zeros((simulator.worlds, _SEEDS_AHEAD), np.int64)
        self.seed(np.arange(simulator.worlds), run_seed(None))

    def seed(self, worlds: Array, seed: int | Sequence[int | None] | None) -> None:
        """World i's next episode gets `seed + i`, or `seed[i]`. Later episodes follow from that."""
        if seed is None:
            return
        if isinstance(seed, int | np.integer):
            self._first_seeds[worlds] = run_seed(seed) + worlds
        elif len(seed) == self.simulator.worlds:
            self._first_seeds[worlds] = [run_seed(seed[world]) for world in worlds]
        else:
            raise InputError(f"give one seed, or one for each of {self.simulator.worlds} worlds")
        self._episodes[worlds] = 0
        self._prepare_seeds(worlds)

    def reset(self, worlds: Array, options: Mapping[str, Any] | None = None) -> None:
        start = self._start(options) if options else {}
        lanes = self.of(worlds)
        for _ in range(_MOST_EMPTY_EPISODES):
            frame = self.simulator.reset(worlds, self._next_seeds(worlds), take(start, worlds))
            self._enter(frame)
            worlds = worlds[frame.state.nonzero()]
            if not len(worlds):
                self.reward[lanes] = 0
                return
        raise InputError(f"{self.simulator.spec.name}: episodes end before their first decision")

    def step(self, actions: Any, worlds: Array) -> None:
        """`actions` has an entry for every lane. Those of `worlds` are applied."""
        lanes = self.of(worlds)
        values = take(self.view.actions(actions, self.count, self._allowed), lanes)
        answers = Actions(self._world[lanes], self._agent[lanes], values)
        self._enter(self.simulator.step({self._role: answers}))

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
        return self.view.action_codec.mask(self._allowed, self.count)

    def details(self) -> dict[str, Array]:
        """What belongs in `info`, with an entry for each lane."""
        details = {name: each[self._world] for name, each in self.metrics.items()}
        if self._allowed:
            details["action_mask"] = self.masks().astype(np.int8)
        if LOST in self.state.tobytes():
            details["lost"] = self.state[self._world] == LOST
        return details

    def render(self, world: int) -> Array:
        image = self.simulator.render(world)
        if image is None:
            raise InputError(f"{self.simulator.spec.name} draws no images")
        return image

    def _next_seeds(self, worlds: Array) -> Array:
        places = self._episodes[worlds] % _SEEDS_AHEAD
        seeds: Array = self._seeds[worlds, places]
        self._episodes[worlds] += 1
        if len(spent := worlds[places == _SEEDS_AHEAD - 1]):
            self._prepare_seeds(spent)
        return seeds

    def _prepare_seeds(self, worlds: Array) -> None:
        """Several ahead, since that costs no more than one."""
        first = self._first_seeds[worlds, None]
        episodes = self._episodes[worlds, None] + np.arange(_SEEDS_AHEAD)
        self._seeds[worlds] = np.where(episodes, episode_seeds(first, episodes), first)

    def _start(self, options: Mapping[str, Any] | None) -> dict[str, Array]:
        """A start field has one value for all worlds, or a value for each."""
        worlds, fields = self.simulator.worlds, self.simulator.spec.start
        start = {name: np.asarray(each) for name, each in start_values(options, worlds).items()}
        for name, each in start.items():
            if name in fields and each.shape == (worlds, worlds, *fields[name].shape):
                start[name] = each[0]
        return start

    def _enter(self, frame: Frame) -> None:
        self.state[frame.worlds] = frame.state
        for name, values in frame.metrics.items():
            self.metrics[name][frame.worlds] = values
        present = frame.worlds
        if LOST in frame.state.tobytes():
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
        for name, mask in rows.allowed.items():
            self._allowed.setdefault(name, np.ones((self.count, mask.shape[1]), bool))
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
