"""One world whose agents have names: what the two PettingZoo faces share."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from simhitch.contract import (
    DECIDING,
    LOST,
    RUNNING,
    TRUNCATED,
    Actions,
    Array,
    Frame,
    InputError,
    Rows,
    Simulator,
    SimulatorError,
    Values,
    unknown,
)
from simhitch.encoding.checks import checked_actions
from simhitch.randomness.seeds import MOST_EMPTY_EPISODES, SeedSeries, run_seed
from simhitch.targets.spaces import RoleView, render_metadata, start_values

_WORLD = np.zeros(1, np.int64)


class AgentStep(NamedTuple):
    """One agent's row, as PettingZoo hands it out."""

    observation: Array
    reward: float
    status: int
    info: dict[str, Any]


class NamedAgentsFace:
    """Where agents arrive without end, they are called `ROLE_0`, `ROLE_1`, ... and there is no
    `possible_agents`. `info` holds the metrics, and any "action_mask". A lost episode shows as a
    truncation that repeats the last observations, with "lost" in `info`.
    """

    def __init__(self, simulator: Simulator, *, normalize: bool, render_mode: str | None) -> None:
        spec = simulator.spec
        self.metadata = {
            "name": spec.name,
            "is_parallelizable": spec.simultaneous,
            **render_metadata(),
        }
        self.render_mode = render_mode
        self.agents: list[str] = []
        self._simulator = simulator
        self._views = {name: RoleView(role, normalize) for name, role in spec.roles.items()}
        self._names = _unique_names(spec.agents or {})
        self._roles = {name: role for role, names in self._names.items() for name in names}
        if spec.agents is not None:
            self.possible_agents = list(self._roles)
            self.observation_spaces = {name: self.observation_space(name) for name in self._roles}
            self.action_spaces = {name: self.action_space(name) for name in self._roles}
        self._seeds = SeedSeries(1)
        self._deciding: dict[str, tuple[Rows, list[str]]] = {}
        self._present: dict[str, Array] = {}  # with each one's latest observation

    def observation_space(self, agent: str) -> spaces.Box:
        return self._views[self._role(agent)].observation_space

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._views[self._role(agent)].action_space

    def render(self) -> Array | None:
        if self.render_mode is None:
            return None
        image = self._simulator.render(0)
        if image is None:
            raise InputError(f"{self._simulator.spec.name} draws no images")
        return image

    def close(self) -> None:
        self._simulator.close()

    def _begin(self, seed: int | None, options: Mapping[str, Any] | None) -> dict[str, AgentStep]:
        """The episode that follows a seed gets that seed, and later ones follow from it."""
        if seed is not None:
            self._seeds.begin(_WORLD, run_seed(seed))
        start = start_values(options, 1)
        for _ in range(MOST_EMPTY_EPISODES):
            self._present = {}
            frame = self._simulator.reset(_WORLD, self._seeds.take(_WORLD), start)
            if frame.state[0] == RUNNING:
                steps = self._read(frame)
                return {name: each for name, each in steps.items() if each.status == DECIDING}
        raise InputError(f"{self._simulator.spec.name}: episodes end before their first decision")

    def _apply(self, actions: Mapping[str, Any]) -> dict[str, AgentStep]:
        """Steps the world with an action for each deciding agent."""
        answers = {}
        for role, (rows, names) in self._deciding.items():
            try:
                values = self._physical(role, [actions[name] for name in names], rows.allowed)
            except InputError:
                for name in names:
                    self._check_action(name, actions[name])
                raise
            answers[role] = Actions(rows.world, rows.agent, values)
        return self._read(self._simulator.step(answers))

    def _check_action(self, agent: str, action: Any) -> None:
        try:
            self._physical(self._role(agent), [action], {})
        except InputError as error:
            raise InputError(f"agent {agent!r} got {reprlib.repr(action)}: {error}") from None

    def _physical(self, role: str, given: list[Any], allowed: Values) -> Values:
        view = self._views[role]
        values = view.actions(given, len(given), allowed)
        try:
            return checked_actions(view.action_codec.fields, values, _WORLD.repeat(len(given)))
        except SimulatorError as error:
            error.world = None
            raise InputError(str(error)) from None

    def _require_episode(self) -> None:
        if not self.agents:
            raise InputError("no episode is running; call reset() first")

    def _role(self, agent: str) -> str:
        if agent in self._roles:
            return self._roles[agent]
        role, _, number = str(agent).rpartition("_")
        if not self._names and role in self._views and number.isdigit():
            return role
        raise unknown("agent", agent, self._roles or [f"{role}_0" for role in self._views])

    def _read(self, frame: Frame) -> dict[str, AgentStep]:
        self._deciding = {}
        if frame.state[0] == LOST:
            lost, self._present = self._present, {}
            return {
                name: AgentStep(seen, 0.0, TRUNCATED, {"lost": True}) for name, seen in lost.items()
            }
        metrics = {name: each[0].item() for name, each in frame.metrics.items()}
        steps: dict[str, AgentStep] = {}
        for role in self._views:
            if rows := frame.rows.get(role):
                steps |= self._steps_of(role, rows, metrics)
        for role, rows in frame.deciding().items():
            self._deciding[role] = rows, self._names_of(role, rows)
        for name, each in steps.items():
            self._present[name] = each.observation
            if each.status != DECIDING:
                del self._present[name]
        return steps

    def _steps_of(self, role: str, rows: Rows, metrics: Values) -> dict[str, AgentStep]:
        view = self._views[role]
        infos: list[dict[str, Any]] = [dict(metrics) for _ in range(len(rows))]
        masks = view.masks(rows)
        if masks is not None and view.action_codec.discrete:
            ends = np.cumsum(view.action_codec.counts)[:-1]
            is_one = isinstance(view.action_space, spaces.Discrete)
            for info, mask in zip(infos, masks.astype(np.int8), strict=True):
                # In the form that the action space's `sample` takes.
                info["action_mask"] = mask if is_one else tuple(np.split(mask, ends))
        observations = view.observations(rows.observation)
        steps = map(AgentStep, observations, rows.reward.tolist(), rows.status.tolist(), infos)
        return dict(zip(self._names_of(role, rows), steps, strict=True))

    def _names_of(self, role: str, rows: Rows) -> list[str]:
        if self._names:
            return [self._names[role][number] for number in rows.agent.tolist()]
        return [f"{role}_{number}" for number in rows.agent.tolist()]


def _unique_names(agents: Mapping[str, tuple[str, ...]]) -> dict[str, list[str]]:
    """A name that two roles use is given its role in front."""
    uses = Counter(name for names in agents.values() for name in names)
    return {
        role: [name if uses[name] == 1 else f"{role}_{name}" for name in names]
        for role, names in agents.items()
    }
