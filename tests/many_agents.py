"""Small environments with many agents, whose every number can be worked out by hand."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

import simhitch
from simhitch.contract import Actions
from simhitch.controllers.basic import RandomController

CLOCK = spaces.Box(0, 100, (1,))


def story(source, seed=0, **options):
    """One episode under random actions: by agent, each row as (clock, reward, status)."""
    told = {}
    with simhitch.make(source, **options) as simulator:
        controller, names = RandomController(simulator), simulator.spec.agents
        frame = simulator.reset([0], [seed])
        while True:
            for role, rows in frame.rows.items():
                clocks = rows.observation["observation"][:, 0]
                for agent, *row in zip(rows.agent, clocks, rows.reward, rows.status, strict=True):
                    name = names[role][agent] if names else f"{role} {agent}"
                    told.setdefault(name, []).append(tuple(row))
            if not (deciding := frame.deciding()):
                return told
            frame = simulator.step(
                {
                    role: Actions(rows.world, rows.agent, controller.act(role, rows))
                    for role, rows in deciding.items()
                }
            )


class Shifts(ParallelEnv):
    """Each agent works from one step to another, and earns 1 a step. The day ends at step 4."""

    metadata: ClassVar = {"name": "shifts"}
    hours: ClassVar = {"cook_0": (0, 2), "cook_1": (1, 9), "guard": (0, 9)}

    def __init__(self):
        self.possible_agents = list(self.hours)

    def observation_space(self, agent):
        return CLOCK

    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,)) if agent == "guard" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.clock = 0
        self.agents = self.at_work()
        return self.observe(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.clock += 1
        told = list(dict.fromkeys(self.agents + self.at_work()))
        terminated = {agent: self.clock == self.hours[agent][1] for agent in told}
        truncated = dict.fromkeys(told, self.clock == 4)
        self.agents = [] if self.clock == 4 else self.at_work()
        rewards = {agent: float(agent in actions) for agent in told}
        infos = {agent: {"tips": self.hours[agent][1]} for agent in told}
        return self.observe(told), rewards, terminated, truncated, infos

    def at_work(self):
        return [agent for agent, (begin, end) in self.hours.items() if begin <= self.clock < end]

    def observe(self, agents):
        return {agent: np.float32([self.clock]) for agent in agents}


class Relay(AECEnv):
    """Three runners take turns, and each turn pays the next runner 1. The first drops out at
    turn 2, and the race is stopped at turn 5. The mask allows only the turn's own number.
    """

    metadata: ClassVar = {"name": "relay"}

    def __init__(self):
        self.possible_agents = ["runner_0", "runner_1", "runner_2"]

    def observation_space(self, agent):
        return CLOCK

    def action_space(self, agent):
        return spaces.Discrete(6)

    def reset(self, seed=None, options=None):
        self.agents, self.clock = list(self.possible_agents), 0
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, first) for first in (0, 0, False, False)
        )
        self.agent_selection = self.agents[0]
        self.show_masks()

    def observe(self, agent):
        return np.float32([self.clock])

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return self._was_dead_step(action)
        assert action == self.clock
        self.clock += 1
        self._cumulative_rewards[agent] = 0
        self._clear_rewards()
        self.agent_selection = self.agents[(self.agents.index(agent) + 1) % len(self.agents)]
        self.rewards[self.agent_selection] = 1
        self._accumulate_rewards()
        if self.clock == 2:
            self.terminations["runner_0"] = True
        self.truncations = dict.fromkeys(self.agents, self.clock == 5)
        self.show_masks()
        return self._deads_step_first()

    def show_masks(self):
        mask = np.int8(np.arange(6) == self.clock)
        self.infos = {agent: {"action_mask": mask} for agent in self.agents}
