"""PettingZoo environments, parallel and turn by turn, and classes that look like them."""

from collections.abc import Sequence
from typing import Any

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, SimulatorError, unknown
from simhitch.sources.conventions import status_of, timed_out
from simhitch.sources.named_agents import MOST_EMPTY_STEPS, NamedAgentsWorld, Outcome
from simhitch.sources.repairs import FOUR_VALUES
from simhitch.sources.roles import AgentId
from simhitch.stepping.worlds import NOTHING


class _PettingZooWorld(NamedAgentsWorld):
    def _declared_agents(self) -> tuple[Sequence[AgentId], bool]:
        if possible := list(getattr(self._env, "possible_agents", ())):
            return possible, True
        self._reset_env(0, NOTHING)
        return list(getattr(self._env, "agents", ())), False

    def _spaces_of(self, agent_id: AgentId) -> tuple[Any, Any]:
        env = self._env
        if callable(getattr(env, "observation_space", None)):
            return env.observation_space(agent_id), env.action_space(agent_id)
        return env.observation_spaces[agent_id], env.action_spaces[agent_id]


class ParallelWorld(_PettingZooWorld):
    """Every agent in the environment's `agents` decides at every step."""

    def _start(self, result: Any) -> None:
        self._take(self._reset_outcome(result))

    def _advance(self, actions: dict[AgentId, Any]) -> None:
        outcome = self._step_outcome(self._env.step(actions))
        for agent_id, reward in outcome.rewards.items():
            self._earn(agent_id, reward)
        if actions.keys() - outcome.rewards.keys():
            self.mended("an agent that acted is missing from the rewards, so it earns 0")
        self._take(outcome)

    def _take(self, outcome: Outcome) -> None:
        observations, _, statuses, infos = outcome
        self._measure(infos.values())
        for agent_id, status in statuses.items():
            self._roles.agent(agent_id)
            if status != DECIDING:
                self._end(agent_id, status, observations.get(agent_id))
        listed = getattr(self._env, "agents", observations)
        live = dict.fromkeys(each for each in listed if not statuses.get(each))
        for agent_id in [each for each in self._latest if each not in live]:
            self.mended("an agent leaves without a flag, which counts as a true ending")
            self._end(agent_id, TERMINATED, observations.get(agent_id))
        strangers = [each for each in observations if each not in live and each not in self._roles]
        for agent_id in live:
            self._roles.agent(agent_id)
            if agent_id not in observations:
                hint = f" ({unknown('agent', strangers[0], live)})" if strangers else ""
                raise SimulatorError(f"agent {agent_id!r} is given no observation{hint}")
            self._ask(agent_id, observations[agent_id], infos.get(agent_id))
        for stranger in strangers:  # PettingZoo allows them, for such things as a shared state
            self.mended(f"{stranger!r} is not an agent, so its observation is left out")
        if self._out_of_time or not live:
            self._cut_off()


class AecWorld(_PettingZooWorld):
    """One agent decides at a time, and a step is one turn."""

    _simultaneous = False

    def _start(self, result: Any) -> None:
        self._find_turn()

    def _advance(self, actions: dict[AgentId, Any]) -> None:
        (action,) = actions.values()
        self._env.step(action)
        self._find_turn()

    def _find_turn(self) -> None:
        """Lets the agents that have ended take their last, empty turn."""
        env = self._env
        for _ in range(MOST_EMPTY_STEPS):
            if self._out_of_time or all(map(self._status, env.agents)):
                return self._finish()
            agent_id = env.agent_selection
            self._roles.agent(agent_id)
            observation, reward, *_, info = env.last()
            self._measure([info])
            if agent_id not in self._gone:
                self._earn(agent_id, reward)
            if not (status := self._status(agent_id)):
                return self._ask(agent_id, observation, info)
            self._end(agent_id, status, observation)
            env.step(None)
        raise SimulatorError(f"the turn stays with agent {agent_id!r} after its end")

    def _finish(self) -> None:
        env = self._env
        self._measure([env.infos.get(agent_id) for agent_id in env.agents])
        for agent_id in env.agents:
            if agent_id not in self._gone:
                self._earn(agent_id, env._cumulative_rewards[agent_id])
                self._end(agent_id, self._status(agent_id) or TRUNCATED, env.observe(agent_id))
        if self._latest:
            self.mended("an agent leaves without a last turn, which counts as a true ending")
        self._end_all(TERMINATED, {})

    def _status(self, agent_id: AgentId) -> int:
        env = self._env
        if hasattr(env, "terminations") or not hasattr(env, "dones"):
            return status_of(env.terminations[agent_id], env.truncations[agent_id])
        self.mended(FOUR_VALUES)
        ending = TRUNCATED if timed_out(env.infos.get(agent_id)) else TERMINATED
        return ending if env.dones[agent_id] else DECIDING
