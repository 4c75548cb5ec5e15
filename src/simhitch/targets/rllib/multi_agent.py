"""A simulator with many agents, as RLlib's `MultiAgentEnv`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, InputError, Simulator
from simhitch.randomness.seeds import episode_seeds
from simhitch.targets.named_agents import AgentStep, NamedAgentsFace
from simhitch.targets.rllib.masks import MASK
from simhitch.targets.rllib.observations import ObservationForm

ALL = "__all__"
ByAgent = dict[str, Any]


class MultiAgentFace(NamedAgentsFace, MultiAgentEnv):  # type: ignore[misc]
    """Only the agents that must decide, or have just ended, are in a step's dicts.

    Where agents arrive without end, `possible_agents` holds the first of each role, to stand for
    the rest. `runner` is the number of the RLlib runner that it serves.
    """

    def __init__(
        self, simulator: Simulator, *, normalize: bool, masks: bool, runner: int = 0
    ) -> None:
        NamedAgentsFace.__init__(self, simulator, normalize=normalize, render_mode="rgb_array")
        if ALL in self._roles:
            raise InputError(f"{simulator.spec.name}: RLlib keeps the agent name {ALL!r} to itself")
        self._forms = {role: ObservationForm(view, masks) for role, view in self._views.items()}
        self.roles = self._roles or {f"{role}_0": role for role in self._views}
        """The role of each of `possible_agents`."""
        self.possible_agents = list(self.roles)
        observed: dict[str, Any] = {name: self.get_observation_space(name) for name in self.roles}
        self.observation_spaces = observed
        self.action_spaces = {name: self.get_action_space(name) for name in self.roles}
        # Methods in PettingZoo, and attributes in RLlib.
        self.__dict__["observation_space"] = spaces.Dict(observed)
        self.__dict__["action_space"] = spaces.Dict(self.action_spaces)
        MultiAgentEnv.__init__(self)
        self._runner = runner
        self._known: set[str] = set()  # the agents that RLlib takes to be in the episode
        self._held_back: dict[str, AgentStep] = {}
        self._any_terminated = False

    def get_observation_space(self, agent_id: str) -> spaces.Space[Any]:
        return self._forms[self._role(agent_id)].space

    def get_action_space(self, agent_id: str) -> spaces.Space[Any]:
        return self._views[self._role(agent_id)].action_space

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        MultiAgentEnv.reset(self, seed=seed)
        if seed is not None and self._runner:
            # RLlib seeds with `seed + runner + copy`, so runners would share most episodes.
            seed = int(episode_seeds(seed, -self._runner)[0])
        steps = self._begin(seed, options)
        self._known, self._held_back, self._any_terminated = set(steps), {}, False
        self.agents = list(steps)
        return self._observations(steps), {name: each.info for name, each in steps.items()}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self._deciding:
            raise InputError("no episode is running; call reset() first")
        for name in (name for _, names in self._deciding.values() for name in names):
            if name not in actions:
                raise InputError(f"agent {name!r} must decide, but is given no action")
        steps = self._reported(self._apply(actions))
        self.agents = list({**self._present, **steps})
        return (
            self._observations(steps),
            {name: each.reward for name, each in steps.items()},
            *self._endings(steps),
            {name: each.info for name, each in steps.items()},
        )

    def _reported(self, fresh: Mapping[str, AgentStep]) -> dict[str, AgentStep]:
        """RLlib ends an episode once all agents that it knows have ended, even if a newcomer is in
        that very step. So the last one's ending waits for a step, until the newcomer is known.
        """
        steps, self._held_back = self._held_back | dict(fresh), {}
        ended = [name for name in steps if name in self._known and steps[name].status != DECIDING]
        if self._deciding and len(ended) == len(self._known):
            self._held_back = {ended[-1]: steps.pop(ended.pop())}
        self._known.difference_update(ended)
        self._known.update(name for name, each in steps.items() if each.status == DECIDING)
        # One that ends before its first decision has no episode for RLlib to end.
        return {name: each for name, each in steps.items() if name in self._known or name in ended}

    def _endings(self, steps: Mapping[str, AgentStep]) -> tuple[ByAgent, ByAgent]:
        terminated = {name: each.status == TERMINATED for name, each in steps.items()}
        truncated = {name: each.status == TRUNCATED for name, each in steps.items()}
        self._any_terminated |= any(terminated.values())
        over = not self._deciding
        cut_off = over and any(truncated.values())
        if cut_off and self._any_terminated:
            # Told that each has ended, RLlib would call all terminated, and bootstrap none.
            truncated = {name: False for name in steps if terminated[name]}
        return terminated | {ALL: over and not cut_off}, truncated | {ALL: cut_off}

    def _observations(self, steps: Mapping[str, AgentStep]) -> ByAgent:
        return {
            name: self._forms[self._role(name)](
                each.observation, np.hstack(each.info[MASK]) if MASK in each.info else None
            )
            for name, each in steps.items()
        }
