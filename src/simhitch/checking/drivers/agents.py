"""Drivers of multi-agent environments: PettingZoo's two APIs, and RLlib's."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from simhitch.checking.drivers.base import (
    AEC,
    PARALLEL,
    PARTS,
    RLLIB,
    Conventions,
    Driver,
    is_set,
    mask_in,
    step_turn,
)
from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.inspection.values import brief, is_number, snapshot
from simhitch.contract import InputError
from simhitch.sources.spaces import space_kind

ALL = "__all__"
COMMON = "__common__"


class AgentsDriver(Driver):
    def __init__(self, env: Any, conventions: Conventions) -> None:
        super().__init__(env, conventions)
        self.possible = list(getattr(env, "possible_agents", None) or ())
        self.keyed: dict[str, Any] = {}
        """For "observation" and "action": an agent whose space turned out to hold all agents'."""
        self._met: dict[Any, Any] = {}  # each agent of this episode, with its latest observation
        self._finished: set[Any] = set()

    def declared(self, what: str, agent: Any) -> Any:
        env = self.env
        with suppress(AttributeError, IndexError, KeyError, TypeError, ValueError):
            if self.api == RLLIB:
                return getattr(env, f"get_{what}_space")(agent)
            own = getattr(env, f"{what}_space", None)
            if callable(own):
                return own(agent)
            return getattr(env, f"{what}_spaces")[agent] if own is None else own
        return None

    def space(self, what: str, agent: Any) -> Any:
        space = self.declared(what, agent)
        if space is None and what == "action":
            return self._any_action_space(agent)
        if self.is_keyed(space, agent):
            seen = self._met.get(agent)
            fits = isinstance(seen, Mapping) and seen.keys() == space.spaces.keys()
            if not (self.conventions.whole_actions if what == "action" else fits or seen is None):
                self.keyed[what] = agent
                return space[agent]
        return space

    def spaces(self, what: str) -> list[tuple[Any, Any]]:
        agents = [
            each for each in self.possible or self._met if self.declared(what, each) is not None
        ]
        return [(agent, self.space(what, agent)) for agent in agents]

    def is_keyed(self, space: Any, agent: Any) -> bool:
        """Whether it is a Dict with agents' ids as its keys."""
        if space_kind(space) != "Dict" or agent not in space.spaces:
            return False
        return set(space.spaces) <= {*self.possible, *self._met, *self._listed()}

    def is_one_observation(self, value: Mapping[Any, Any], agents: Iterable[Any]) -> bool:
        """Whether a dict's keys are the parts of an observation. If they are the parts of an
        action too, they are more likely agents' ids.
        """

        def has_its_keys(what: str, agent: Any) -> bool:
            space = self.declared(what, agent)
            return space_kind(space) == "Dict" and space.spaces.keys() == value.keys()

        return any(has_its_keys("observation", a) and not has_its_keys("action", a) for a in agents)

    def _any_action_space(self, agent: Any) -> Any:
        self.guessed = True
        for other in (*self.possible, *self._listed(), *self._met):
            if (space := self.declared("action", other)) is not None:
                return space
        raise InputError(f"{type(self.inner).__name__} has no action space for agent {agent!r}")

    def _listed(self) -> list[Any]:
        return list(getattr(self.env, "agents", None) or ())


class _SimultaneousDriver(AgentsDriver):
    """`reset` and `step` return dicts by agent."""

    def reset(self, seed: int | None) -> Timestep:
        self._met, self._finished = {}, set()
        result = self._call_reset(seed)
        if isinstance(result, tuple) and len(result) == 2:
            return self._read(Timestep({"obs": result[0], "info": result[1]}))
        if isinstance(result, Mapping):
            return self._read(Timestep({"obs": result}, malformed="the observations alone"))
        return self._read(Timestep(malformed=brief(result), adaptable=False))

    def step(self, action: Any) -> Timestep:
        return self._read(step_turn(self.env.step(action)))

    def _read(self, timestep: Timestep) -> Timestep:
        parts = timestep.parts
        timestep.handed = parts.get("obs")
        for name, value in parts.items():
            is_infos = name == "info" and isinstance(value, Mapping)
            parts[name] = dict(value) if is_infos else snapshot(value)
        timestep.observations, timestep.rewards = (
            by_agent(timestep, "obs"),
            by_agent(timestep, "reward"),
        )
        timestep.listed = self._listed()
        self._met |= timestep.observations
        timestep.terminated, timestep.truncated = self._flagged(timestep)
        if timestep.malformed and timestep.terminated:
            infos = by_agent(timestep, "info").values()
            if any(isinstance(each, dict) and each.get("TimeLimit.truncated") for each in infos):
                timestep.terminated, timestep.truncated = [], timestep.terminated
        self._finished.update(timestep.terminated, timestep.truncated)
        due = self._due(timestep)
        infos_by_agent = by_agent(timestep, "info")
        for agent in () if timestep.over else due:
            timestep.acting[agent] = mask_in(
                timestep.observations.get(agent), infos_by_agent.get(agent)
            )
        return timestep

    @abstractmethod
    def _due(self, timestep: Timestep) -> list[Any]:
        """The agents that act next. It also decides whether the episode is over."""

    def _flagged(self, timestep: Timestep) -> tuple[list[Any], list[Any]]:
        """The agents that terminate, and those that are truncated. Own flags outrank `__all__`."""
        present = [each for each in self._met or timestep.listed if each not in self._finished]
        own, everyone = [], []
        for name in ("terminated", "truncated"):
            flags = timestep.parts.get(name, False)
            flags = flags if isinstance(flags, Mapping) else {ALL: flags}
            own.append([each for each, flag in flags.items() if each != ALL and is_set(flag)])
            everyone.append(is_set(flags.get(ALL, False)))
        rest = [each for each in present if each not in own[0] and each not in own[1]]
        timestep.over = timestep.over or any(everyone)
        return own[0] + (rest if everyone[0] else []), own[1] + (rest if everyone[1] else [])


class ParallelDriver(_SimultaneousDriver):
    api = PARALLEL
    _unpruned: Any = None

    def reset(self, seed: int | None) -> Timestep:
        if self._unpruned is not None:
            self.inner.agents, self._unpruned = self._unpruned, None
        return super().reset(seed)

    def _due(self, timestep: Timestep) -> list[Any]:
        listed = timestep.listed if hasattr(self.env, "agents") else list(timestep.observations)
        live = [each for each in listed if each not in self._finished]
        timestep.over = (
            timestep.over or not live or (bool(self._met) and self._finished >= set(self._met))
        )
        if len(live) < len(listed) and not timestep.over:
            # Prunes the list, to learn whether anything else is wrong with finished agents.
            self.guessed = True
            if self._unpruned is None:
                self._unpruned = getattr(self.inner, "agents", None)
            with suppress(AttributeError):
                self.inner.agents = live
        return listed


class RllibDriver(_SimultaneousDriver):
    api = RLLIB

    def _due(self, timestep: Timestep) -> list[Any]:
        observed = [each for each in timestep.observations if each not in (ALL, COMMON)]
        known = {*self.possible, *timestep.listed}
        is_flat = known.isdisjoint(observed) and self.is_one_observation(
            timestep.observations, known
        )
        if is_flat or not isinstance(timestep.parts.get("obs"), Mapping):
            observed, self.guessed = timestep.listed or self.possible, True
            self._met = dict.fromkeys(observed)
        timestep.over = timestep.over or (bool(self._met) and self._finished >= set(self._met))
        return [each for each in observed if each not in self._finished]


class AecDriver(AgentsDriver):
    """A timestep holds what `last()` tells the agent that has just been selected."""

    api = AEC

    def reset(self, seed: int | None) -> Timestep:
        self._met, self._finished = {}, set()
        self._call_reset(seed)
        return self._read(Timestep())

    def pack(self, actions: dict[Any, Any]) -> Any:
        return next(iter(actions.values()), None)

    def step(self, action: Any) -> Timestep:
        env, timestep = self.env, Timestep()
        selected, totals = env.agent_selection, snapshot(self._table("_cumulative_rewards"))
        # Equal but new numbers, to tell an entry that is left alone from one that is written anew.
        marked = {k: v + 0.0 for k, v in self._table("rewards").items() if is_number(v) and v}
        self._table("rewards").update(marked)
        env.step(action)
        timestep.recredited = [
            agent
            for agent, mark in marked.items()
            if self._table("rewards").get(agent) is mark
            and self._table("_cumulative_rewards").get(agent) == totals.get(agent, 0) + mark
        ]
        if action is None and selected in env.agents:
            timestep.listed, timestep.over = self._listed(), True
            return timestep
        return self._read(timestep)

    def _table(self, name: str) -> dict[Any, Any]:
        table = getattr(self.inner, name, None)
        return table if isinstance(table, dict) else {}

    def _read(self, timestep: Timestep) -> Timestep:
        timestep.listed, timestep.credited = self._listed(), snapshot(self._table("rewards"))
        timestep.over = not timestep.listed
        if timestep.over:
            return timestep
        agent = self.env.agent_selection
        told = self._last(timestep)
        if told is None:
            timestep.over = True
            return timestep
        observation, reward, terminated, truncated, info = told
        timestep.handed = {agent: observation}
        values = snapshot(observation), snapshot(reward), terminated, truncated, info
        timestep.parts = {name: {agent: value} for name, value in zip(PARTS, values, strict=True)}
        timestep.rewards = timestep.parts["reward"]
        timestep.terminated = [agent] if is_set(terminated) else []
        timestep.truncated = [agent] if is_set(truncated) else []
        if not (timestep.terminated or timestep.truncated):
            timestep.acting[agent] = mask_in(observation, info)
        if timestep.acting or observation is not None:
            timestep.observations = timestep.parts["obs"]
        self._met |= timestep.observations
        return timestep

    def _last(self, timestep: Timestep) -> tuple[Any, ...] | None:
        """What `last()` returns; or None if the tables cannot be read. They are then recorded."""
        env = self.env
        names = ("rewards", "terminations", "truncations", "infos")
        tables = {part: getattr(env, name, {}) for part, name in zip(PARTS[1:], names, strict=True)}
        if not all(isinstance(each, Mapping) for each in tables.values()):
            timestep.parts = snapshot(tables)
            return None
        if env.agent_selection not in (*self.possible, *timestep.listed):
            timestep.parts = {"obs": {env.agent_selection: None}}
            return None
        if hasattr(env, "dones") and not hasattr(env, "terminations"):
            timestep.malformed = "`dones`, as in old PettingZoo"
            agent = env.agent_selection
            reward = env._cumulative_rewards[agent]
            return env.observe(agent), reward, env.dones[agent], False, env.infos[agent]
        return tuple(env.last())


def by_agent(timestep: Timestep, part: str) -> dict[Any, Any]:
    value = timestep.parts.get(part)
    return value if isinstance(value, dict) else {}
