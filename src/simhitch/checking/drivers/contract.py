"""Drives any other source through the contract, as one world whose values nothing has checked."""

import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.checking.drivers.base import CONTRACT, Conventions, Driver
from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.inspection.values import snapshot
from simhitch.contract import (
    DECIDING,
    LOST,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Choice,
    Column,
    Frame,
    Role,
    Rows,
    Set,
    Simulator,
    SimulatorError,
)
from simhitch.controllers.basic import finite_range

_WORLD = np.zeros(1, np.int64)


class ContractDriver(Driver):
    api = CONTRACT

    def __init__(self, simulator: Simulator, inner: Any, conventions: Conventions) -> None:
        super().__init__(inner, conventions)
        self.simulator = simulator
        self.horizon = simulator.spec.horizon
        self._agents: dict[Any, tuple[str, int]] = {}
        self._spaces = {
            name: {"observation": _exact(role.columns), "action": _action_space(role)}
            for name, role in simulator.spec.roles.items()
        }

    def declared(self, what: str, agent: Any) -> Any:
        return self._spaces[self._agents[agent][0]][what]

    def spaces(self, what: str) -> list[tuple[Any, Any]]:
        """As declared, whereas `space` gives an unbounded action a range to play in."""
        roles = self.simulator.spec.roles
        fields = {name: r.action if what == "action" else r.columns for name, r in roles.items()}
        return [(name if len(roles) > 1 else None, _exact(each)) for name, each in fields.items()]

    def reset(self, seed: int | None) -> Timestep:
        seeds = np.array([secrets.randbits(31) if seed is None else seed])
        return self._read(self.simulator.reset(_WORLD, seeds))

    def step(self, action: Any) -> Timestep:
        answers = {}
        for name, role in self.simulator.spec.roles.items():
            if agents := [each for each in action if self._agents[each][0] == name]:
                values = {
                    key: np.array([action[each][key] for each in agents], field.dtype)
                    for key, field in role.action.items()
                }
                numbers = np.array([self._agents[each][1] for each in agents])
                answers[name] = Actions(np.zeros_like(numbers), numbers, values)
        return self._read(self.simulator.step(answers))

    def close(self) -> None:
        self.simulator.close()

    def _read(self, frame: Frame) -> Timestep:
        if frame.state[0] == LOST:
            raise SimulatorError("the simulator lost the episode")
        timestep = Timestep(over=bool(frame.state[0] != RUNNING))
        for name, rows in frame.rows.items():
            role = self.simulator.spec.roles[name]
            for row, (number, status) in enumerate(zip(rows.agent, rows.status, strict=True)):
                agent = self._name(name, int(number))
                timestep.observations[agent] = _observation(role, rows, row)
                timestep.rewards[agent] = snapshot(rows.reward[row])
                if status == DECIDING:
                    timestep.acting[agent] = _mask(role, rows, row)
                timestep.terminated += [agent] * int(status == TERMINATED)
                timestep.truncated += [agent] * int(status == TRUNCATED)
        timestep.parts = {"obs": timestep.observations, "reward": timestep.rewards}
        if None in timestep.observations:
            timestep.parts = {name: part[None] for name, part in timestep.parts.items()}
        return timestep

    def _name(self, role: str, number: int) -> str | None:
        spec = self.simulator.spec
        declared = spec.agents[role][number] if spec.agents else f"{role} {number}"
        name = None if spec.agent_count == 1 else declared
        self._agents[name] = role, number
        return name


def _observation(role: Role, rows: Rows, row: int) -> dict[str, Any]:
    observation = {}
    for name, column in rows.observation.items():
        value = column[row]
        observation[name] = np.array(value) if isinstance(value, list | tuple) else snapshot(value)
    for name, field in role.observation.items():
        for member in field.fields if isinstance(field, Set) else ():
            # Empty slots mean nothing, so they are given a value that is in bounds.
            key, count = f"{name}.{member}", observation[name]
            observation[key][count:] = np.clip(0, *role.columns[key].bounds)[count:]
    return observation


def _mask(role: Role, rows: Rows, row: int) -> list[Any] | None:
    if not rows.allowed:
        return None
    return [
        np.ravel(rows.allowed[name][row]) if name in rows.allowed else np.ones(field.alternatives)
        for name, field in role.action.items()
        if isinstance(field, Choice)
    ]


def _exact(fields: Mapping[str, Column]) -> spaces.Dict:
    return spaces.Dict([(name, _space(f, *f.bounds)) for name, f in fields.items()])


def _action_space(role: Role) -> spaces.Dict:
    fields = role.action.items()
    return spaces.Dict([(name, _space(f, *finite_range(name, f), f.dtype)) for name, f in fields])


def _space(field: Column, low: Any, high: Any, dtype: Any = np.float64) -> spaces.Space[Any]:
    if not isinstance(field, Choice):
        return spaces.Box(np.array(low, dtype), np.array(high, dtype), field.shape, dtype)
    if field.shape:
        return spaces.MultiDiscrete(high - low + 1, start=low)
    return spaces.Discrete(int(high - low + 1), start=int(low))
