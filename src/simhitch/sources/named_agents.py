"""What PettingZoo and RLlib have in common: agents with names, and dicts keyed by them."""

import reprlib
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simhitch.contract import (
    DECIDING,
    TRUNCATED,
    Array,
    Column,
    InputError,
    Real,
    SimulatorError,
    Spec,
)
from simhitch.loading.user_code import check_count
from simhitch.sources.conventions import Resetter, status_of
from simhitch.sources.repairs import five_values, with_info
from simhitch.sources.roles import AgentId, AgentRoles, Grouping
from simhitch.stepping.worlds import NOTHING, Agent, JointStep, MultiAgentWorld, Record, TimeStep

MOST_EMPTY_STEPS = 100_000
"""Steps in a row without a decision, after which an environment is taken to be stuck."""


class Outcome(NamedTuple):
    """What `reset` or `step` returned: each part by agent."""

    observations: Mapping[Any, Any]
    rewards: Mapping[Any, Any]
    statuses: Mapping[Any, int]
    infos: Mapping[Any, Any]


class NamedAgentsWorld(MultiAgentWorld):
    """`roles` says which agents share a policy. `horizon` adds a time limit. `metrics` names
    entries of the agents' infos, to report their mean. `start_fields` declares what `reset` takes.

    A subclass runs its environment, and says what it hears through `_earn`, `_ask` and `_end`.
    """

    _simultaneous = True

    def __init__(
        self,
        env: Any,
        *,
        roles: Grouping = None,
        horizon: int | None = None,
        metrics: Sequence[str] | str = (),
        start_fields: Mapping[str, Column] = NOTHING,
    ) -> None:
        self._env = env
        self._reset_env = Resetter(env)
        self._horizon = None if horizon is None else check_count("horizon", horizon)
        self._metric_names = [metrics] if isinstance(metrics, str) else list(metrics)
        inner = getattr(env, "unwrapped", env)
        name = (getattr(inner, "metadata", None) or {}).get("name") or type(inner).__name__
        try:
            ids, complete = self._declared_agents()
        except SimulatorError as error:
            error.simulator = name
            raise
        if not ids:
            raise InputError(f"{name} has no agents; list them in possible_agents")
        self._roles = AgentRoles(ids, self._spaces_of, roles, complete)
        # Rivals' rewards can cancel in an episode's return, so each role's own is reported too.
        several = self._roles.roles if len(self._roles.roles) > 1 else ()
        self._return_names = {role: f"{role}_return" for role in several}
        self.spec = Spec(
            name,
            self._roles.roles,
            agents=self._roles.names,
            simultaneous=self._simultaneous or (complete and len(ids) == 1),
            start=dict(start_fields),
            metrics=dict.fromkeys([*self._return_names.values(), *self._metric_names], Real()),
            horizon=self._horizon,
            batch=32,
        )

    @abstractmethod
    def _declared_agents(self) -> tuple[Sequence[AgentId], bool]:
        """Agents that are known before an episode, and whether no other can appear."""

    @abstractmethod
    def _spaces_of(self, agent_id: AgentId) -> tuple[Any, Any]: ...

    @abstractmethod
    def _start(self, result: Any) -> None:
        """Takes in what the environment's `reset` returned."""

    @abstractmethod
    def _advance(self, actions: dict[AgentId, Any]) -> None: ...

    def reset(self, seed: int, start: Record) -> JointStep:
        self._roles.begin()
        self._steps = 0
        self._latest: dict[AgentId, Record] = {}  # the agents that are present, as last seen
        self._owed: dict[AgentId, float] = {}
        self._gone: set[AgentId] = set()
        self._metrics = dict.fromkeys(self.spec.metrics, 0.0)
        self._reports: dict[Agent, TimeStep] = {}
        self._start(self._reset_env(seed, start))
        return JointStep(self._reports, dict(self._metrics))

    def step(self, action: Mapping[Agent, Record]) -> JointStep:
        members, spaces = self._roles.members, self._roles.spaces
        self._reports = {}
        self._steps += 1
        self._advance(
            {members[role][n]: spaces[role].write(each) for (role, n), each in action.items()}
        )
        return JointStep(self._reports, dict(self._metrics), self._steps)

    def render(self) -> Array | None:
        draws_images = getattr(self._env, "render_mode", None) == "rgb_array"
        return np.asarray(self._env.render()) if draws_images else None

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()

    @property
    def _out_of_time(self) -> bool:
        return self._steps == self._horizon

    def _earn(self, agent_id: AgentId, reward: Any) -> None:
        """Keeps a reward for the agent's next row."""
        role, _ = self._roles.agent(agent_id)
        number = np.asarray(reward)
        if number.size != 1 or number.dtype.kind not in "fiub" or not np.isfinite(number):
            cause = f"of agent {agent_id!r} is {reprlib.repr(reward)}, where a number is due"
            raise SimulatorError(cause, field="reward")
        amount = float(number.item())
        if amount and agent_id in self._gone:
            self.mended("an agent is rewarded after its end, and that reward is left out")
        elif amount:
            self._owed[agent_id] = self._owed.get(agent_id, 0.0) + amount
            if self._return_names:
                self._metrics[self._return_names[role]] += amount

    def _ask(self, agent_id: AgentId, observation: Any, info: Any) -> None:
        """The agent must decide."""
        if agent_id in self._gone:
            raise SimulatorError(
                f"agent {agent_id!r} is asked to act after its end; one that comes back needs a"
                " new name"
            )
        agent = self._roles.agent(agent_id)
        spaces = self._roles.spaces[agent[0]]
        record = self._latest[agent_id] = spaces.read(observation)
        allowed = spaces.allowed(observation, info if isinstance(info, dict) else None)
        self._reports[agent] = TimeStep(record, self._owed.pop(agent_id, 0.0), DECIDING, allowed)

    def _end(self, agent_id: AgentId, status: int, observation: Any = None) -> None:
        """Without a final observation, the agent's latest stands for it."""
        agent = self._roles.agent(agent_id)
        if agent_id in self._gone:
            return
        self._gone.add(agent_id)
        record = self._latest.pop(agent_id, None)
        if observation is not None:
            record = self._roles.spaces[agent[0]].read(observation)
        elif record is None:  # the episode ended before its first turn
            if agent_id not in self._owed:
                return
            fields = self.spec.roles[agent[0]].columns
            record = {name: np.clip(0, *field.bounds) for name, field in fields.items()}
        self._reports[agent] = TimeStep(record, self._owed.pop(agent_id, 0.0), status)

    def _end_all(self, status: int, observations: Mapping[Any, Any]) -> None:
        for agent_id in [*self._latest, *self._owed]:
            self._end(agent_id, status, observations.get(agent_id))

    def _cut_off(self) -> None:
        """Truncates every agent, those that have just been asked to decide included."""
        for agent_id in self._latest:
            if asked := self._reports.get(self._roles.agent(agent_id)):
                self._owed[agent_id] = asked.reward
        self._end_all(TRUNCATED, {})

    def _measure(self, infos: Collection[Any]) -> None:
        for name in self._metric_names:
            if values := [info[name] for info in infos if isinstance(info, dict) and name in info]:
                self._metrics[name] = np.mean(values)

    def _reset_outcome(self, result: Any) -> Outcome:
        observations, infos = with_info(result, None, self.mended)
        return Outcome(_by_agent("observation", observations), {}, {}, _by_agent("info", infos))

    def _step_outcome(self, result: Any) -> Outcome:
        observations, rewards, *flags, infos = five_values(result, self.mended)
        observations, rewards = _by_agent("observation", observations), _by_agent("reward", rewards)
        infos = _by_agent("info", infos)
        ends, cuts = map(_by_agent, ("terminated", "truncated"), flags)
        statuses = {
            each: status_of(ends.get(each, False), cuts.get(each, False))
            for each in {**ends, **cuts}
        }
        return Outcome(observations, rewards, statuses, infos)


def _by_agent(what: str, value: Any) -> Mapping[Any, Any]:
    if what == "info" and value is None:
        return {}
    if not isinstance(value, Mapping):
        cause = f"is {reprlib.repr(value)}, where a dict with an entry for each agent is due"
        raise SimulatorError(cause, field=what)
    return value
