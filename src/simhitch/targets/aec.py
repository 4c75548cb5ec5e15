"""A simulator as a PettingZoo environment whose agents take turns."""

import reprlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Array, InputError
from simhitch.targets.named_agents import AgentStep, NamedAgentsFace


class AecFace(NamedAgentsFace, AECEnv):  # type: ignore[misc]
    """Agents that decide at once are asked one by one, and the world moves after the last.

    `observe` gives what an agent saw at its latest turn: a simulator shows nothing in between.
    """

    agent_selection: str

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        steps = self._begin(seed, options)
        self.agents = []
        self.rewards: dict[str, float] = {}
        self._cumulative_rewards: dict[str, float] = {}
        self.terminations: dict[str, bool] = {}
        self.truncations: dict[str, bool] = {}
        self.infos: dict[str, dict[str, Any]] = {}
        self._observations: dict[str, Array] = {}
        self._rewarded: list[str] = []
        if not self._simulator.spec.simultaneous:
            for name in self._roles:  # players are at the table before their first turn
                self._add_agent(name)
        self._enter({name: each._replace(reward=0.0) for name, each in steps.items()})

    def observe(self, agent: str) -> Array:
        if agent in self._observations:
            return self._observations[agent]
        space = self.observation_space(agent)
        return np.zeros_like(space.low).clip(space.low, space.high)

    def step(self, action: Any) -> None:
        self._require_episode()
        agent = self.agent_selection
        has_ended = self.terminations[agent] or self.truncations[agent]
        if not has_ended:
            self._check_action(agent, action)
        elif action is not None:
            raise InputError(
                f"agent {agent!r} has ended, so its action must be None, not {reprlib.repr(action)}"
            )
        while self._rewarded:
            self.rewards[self._rewarded.pop()] = 0.0
        if has_ended:
            self._remove_agent(agent)
        else:
            self._chosen[agent] = np.array(action)
            self._cumulative_rewards[agent] = 0.0
        if len(self._turns) > 1:
            self._turns.popleft()
            self.agent_selection = self._turns[0]
        elif self._chosen:
            self._enter(self._apply(self._chosen))

    def _enter(self, steps: dict[str, AgentStep]) -> None:
        """Takes in a frame. Agents that have ended get their last, empty turns first."""
        if not self._deciding:
            absent = (name for name in self.agents if name not in steps)
            steps |= {name: AgentStep(self.observe(name), 0.0, TRUNCATED, {}) for name in absent}
        for name, each in steps.items():
            if name not in self.rewards:
                self._add_agent(name)
            self._observations[name], self.infos[name] = each.observation, each.info
            self.rewards[name] = each.reward
            self._cumulative_rewards[name] += each.reward
            self.terminations[name] = each.status == TERMINATED
            self.truncations[name] = each.status == TRUNCATED
        self._rewarded = list(steps)
        self._chosen: dict[str, Array] = {}
        self._turns = deque(sorted(steps, key=lambda name: steps[name].status == DECIDING))
        self.agent_selection = self._turns[0]

    def _add_agent(self, agent: str) -> None:
        self.agents.append(agent)
        self.rewards[agent] = self._cumulative_rewards[agent] = 0.0
        self.terminations[agent] = self.truncations[agent] = False
        self.infos[agent] = {}

    def _remove_agent(self, agent: str) -> None:
        self.agents.remove(agent)
        del self.rewards[agent], self._cumulative_rewards[agent], self.infos[agent]
        del self.terminations[agent], self.truncations[agent]
        self._observations.pop(agent)
