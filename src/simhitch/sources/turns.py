"""A single-agent environment whose `info` says who acts next, as many agents taking turns."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simhitch.contract import (
    AGENT,
    DECIDING,
    TERMINATED,
    Array,
    Column,
    InputError,
    SimulatorError,
    unknown,
)
from simhitch.sources.gym import GymWorld
from simhitch.stepping.agents import AgentTracker, agent_names
from simhitch.stepping.worlds import NOTHING, Agent, JointStep, MultiAgentWorld, Record, TimeStep

_UNNAMED = object()  # who decides first, where reset() does not say


class TurnsWorld(MultiAgentWorld):
    """`agents="info:KEY"` names who decides next, and `names` lists or counts all who can.

    `credit` gives each step's reward to the "actor", "shared" among those present, or to whom
    "info:KEY" says: one agent, or a dict of rewards by agent. `leaves="info:KEY"` names those
    that have finished for good. The other options are `GymWorld`'s.
    """

    def __init__(
        self,
        env: Any,
        *,
        agents: str,
        names: Sequence[Any] | int | None = None,
        credit: str = "actor",
        leaves: str | None = None,
        horizon: int | None = None,
        metrics: Sequence[str] | str = (),
        start_fields: Mapping[str, Column] = NOTHING,
    ) -> None:
        self._env = getattr(env, "unwrapped", env)
        self._inner = _Informing(env, horizon=horizon, metrics=metrics, start_fields=start_fields)
        self._inner.mended = lambda repair: self.mended(repair)
        self._next_key = _info_key("agents", agents)
        self._shared = credit == "shared"
        self._credit_key = None if credit in ("actor", "shared") else _info_key("credit", credit)
        self._leaves_key = None if leaves is None else _info_key("leaves", leaves)
        self._unseen = {self._credit_key, self._leaves_key} - {None}
        self._names = agent_names(
            "names", getattr(self._env, "possible_agents", None) if names is None else names
        )
        self.spec = dataclasses.replace(
            self._inner.spec,
            agents=None if self._names is None else {AGENT: self._names},
            simultaneous=False,
        )

    def reset(self, seed: int, start: Record) -> JointStep:
        self._tracker = AgentTracker(self._names)
        report = self._inner.reset(seed, start)
        first = self._inner.info.get(self._next_key, getattr(self._env, self._next_key, None))
        if first is None and self._names is None:
            self.mended(
                f"reset() does not give {self._next_key!r}, so each episode's first decision"
                " belongs to an agent of its own"
            )
            first = _UNNAMED
        return self._turn(first, report)

    def step(self, action: Mapping[Agent, Record]) -> JointStep:
        (chosen,) = action.values()
        report = self._inner.step(chosen)
        info = self._inner.info
        if self._unseen:
            self._unseen -= info.keys()
        for agent, reward in self._earnings(report.reward, info).items():
            self._tracker.credit(agent, reward)
        for agent in _listed(info.get(self._leaves_key)):
            if not self._tracker.has_left(agent):  # some environments list all who ever left
                self._tracker.report(agent, report.observation, TERMINATED)
        if report.status == DECIDING:
            return self._turn(info.get(self._next_key), report)
        for agent in self._tracker.present:
            self._tracker.report(agent, report.observation, report.status)
        for key in self._unseen:
            self.mended(f"info had no {key!r} in a whole episode, so that option did nothing")
        return self._tracker.joint_step(report.metrics, report.time)

    def render(self) -> Array | None:
        return self._inner.render()

    def close(self) -> None:
        self._inner.close()

    def _earnings(self, reward: Any, info: Mapping[Any, Any]) -> Mapping[Any, Any]:
        if self._shared:
            present = self._tracker.present
            return dict.fromkeys(present, reward / len(present))
        earner = info.get(self._credit_key)
        if isinstance(earner, Mapping):
            return earner
        earners = _listed(earner) or [self._actor]
        return dict.fromkeys(earners, reward if len(earners) == 1 else reward / len(earners))

    def _turn(self, agent: Any, report: TimeStep) -> JointStep:
        if agent is None:
            info, key = self._inner.info, self._next_key
            cause = f"{key!r} is None" if key in info else unknown("info key", key, info)
            raise SimulatorError(f"cannot tell who acts next: {cause}")
        self._actor = self._tracker.enter(agent)
        self._tracker.report(agent, report.observation, DECIDING, report.allowed)
        return self._tracker.joint_step(report.metrics, report.time)


class _Informing(GymWorld):
    """Keeps the latest `info`."""

    def _report(self, observation: Any, reward: Any, status: int, info: Any) -> TimeStep:
        self.info: Mapping[Any, Any] = info if isinstance(info, dict) else {}
        return super()._report(observation, reward, status, info)


def _info_key(option: str, given: Any) -> str:
    place, _, key = str(given).partition(":")
    if place != "info" or not key.strip():
        others = "'actor', 'shared' or " if option == "credit" else ""
        raise InputError(f"{option} must be {others}'info:KEY', not {given!r}")
    return key.strip()


def _listed(agents: Any) -> list[Any]:
    """None, one agent, or several. A tuple is one agent's name, as (row, column) can be."""
    if isinstance(agents, np.ndarray):
        return list(agents.ravel().tolist())
    if isinstance(agents, list | set | frozenset):
        return list(agents)
    return [] if agents is None else [agents]
