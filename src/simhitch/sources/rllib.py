"""RLlib's MultiAgentEnv, of its old and its new API. Ray itself is not imported."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from simhitch.contract import DECIDING, TERMINATED, SimulatorError
from simhitch.encoding.checks import checked_actions, unstacked
from simhitch.encoding.codec import ActionCodec
from simhitch.sources.named_agents import MOST_EMPTY_STEPS, NamedAgentsWorld, Outcome
from simhitch.sources.roles import AgentId
from simhitch.sources.spaces import Spaces
from simhitch.stepping.worlds import NOTHING

_ALL = "__all__"
_TRIAL_STEPS = 5


class RllibWorld(NamedAgentsWorld):
    """The agents that are given an observation decide next. Any agent may be rewarded at any step.

    RLlib does not declare whether agents take turns, so a few trial steps find out.
    """

    def _declared_agents(self) -> tuple[Sequence[AgentId], bool]:
        env = self._env
        unordered = set(getattr(env, "_agent_ids", ()))
        declared = list(env.possible_agents or env.observation_spaces or unordered)
        if set(declared) == unordered:  # RLlib lists them from a set, differently in each process
            declared.sort(key=str)
        first = self._reset_outcome(self._reset_env(0, NOTHING))
        seen = dict.fromkeys(first.observations)
        with suppress(Exception):  # a fault is left to a real episode, which has a seed to name
            self._try_out(first, seen)
        return declared or list(seen), bool(declared)

    def _try_out(self, outcome: Outcome, seen: dict[AgentId, None]) -> None:
        """Notes the agents that appear, and whether one of them ever sits out a step."""
        ended: set[AgentId] = set()
        for _ in range(_TRIAL_STEPS):
            due = [each for each in outcome.observations if each not in ended]
            actions = {each: self._trial_action(each, outcome) for each in due}
            outcome = self._step_outcome(self._env.step(actions))
            seen |= dict.fromkeys(outcome.observations)
            ended |= {each for each, status in outcome.statuses.items() if status}
            if _ALL in ended or seen.keys() <= ended:
                return
            if seen.keys() - ended - outcome.observations.keys():
                self._simultaneous = False
                return

    def _trial_action(self, agent_id: AgentId, outcome: Outcome) -> Any:
        """The first allowed alternative of each choice, and the number nearest to 0."""
        spaces = Spaces(*self._spaces_of(agent_id))
        codec = ActionCodec(spaces.action, normalize=False)
        masks = spaces.allowed(outcome.observations[agent_id], outcome.infos.get(agent_id))
        allowed = {name: mask[None] for name, mask in masks.items()}
        values = codec.from_scores(np.zeros((1, codec.width)), allowed)
        (action,) = unstacked(checked_actions(spaces.action, values, np.zeros(1, int)))
        return spaces.write(action)

    def _spaces_of(self, agent_id: AgentId) -> tuple[Any, Any]:
        return self._env.get_observation_space(agent_id), self._env.get_action_space(agent_id)

    def _start(self, result: Any) -> None:
        self._settle(self._reset_outcome(result))

    def _advance(self, actions: dict[AgentId, Any]) -> None:
        self._settle(self._step_outcome(self._env.step(actions)))

    def _settle(self, outcome: Outcome) -> None:
        """Steps on, with no actions, until an agent must decide or the episode is over."""
        for _ in range(MOST_EMPTY_STEPS):
            if self._take(outcome):
                return
            outcome = self._step_outcome(self._env.step({}))
        raise SimulatorError(f"no agent was given an observation in {MOST_EMPTY_STEPS:,} steps")

    def _take(self, outcome: Outcome) -> bool:
        observations, rewards, statuses, infos = outcome
        self._measure(infos.values())
        for agent_id, reward in rewards.items():
            self._earn(agent_id, reward)
        for agent_id, status in statuses.items():
            if status != DECIDING and agent_id != _ALL:
                self._end(agent_id, status, observations.get(agent_id))
        if ending := statuses.get(_ALL):
            self._end_all(ending, observations)
            return True
        due = [each for each in observations if not statuses.get(each)]
        for agent_id in due:
            self._ask(agent_id, observations[agent_id], infos.get(agent_id))
        if self._out_of_time:
            self._cut_off()
            return True
        if due or self._latest:
            return bool(due)
        all_gone = self._roles.complete and len(self._gone) == len(self._roles)
        if is_over := all_gone or (bool(self._gone) and _ALL not in statuses):
            self._end_all(TERMINATED, {})
        return is_over
