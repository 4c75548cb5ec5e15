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
    Driver,
    Habits,
    is_set,
    mask_in,
    step_turn,
)
from simhitch.checking.episodes import Turn
from simhitch.checking.values import brief, is_number, snapshot
from simhitch.contract import InputError
from simhitch.sources.spaces import space_kind

ALL = "__all__"
COMMON = "__common__"


class AgentsDriver(Driver):
    def __init__(self, env: Any, habits: Habits) -> None:
        super().__init__(env, habits)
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
            if not (self.habits.whole_actions if what == "action" else fits or seen is None):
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

    def reset(self, seed: int | None) -> Turn:
        self._met, self._finished = {}, set()
        result = self._call_reset(seed)
        if isinstance(result, tuple) and len(result) == 2:
            return self._read(Turn({"obs": result[0], "info": result[1]}))
        if isinstance(result, Mapping):
            return self._read(Turn({"obs": result}, misshapen="the observations alone"))
        return self._read(Turn(misshapen=brief(result), adaptable=False))

    def step(self, action: Any) -> Turn:
        return self._read(step_turn(self.env.step(action)))

    def _read(self, turn: Turn) -> Turn:
        parts = turn.parts
        turn.handed = parts.get("obs")
        for name, value in parts.items():
            is_infos = name == "info" and isinstance(value, Mapping)
            parts[name] = dict(value) if is_infos else snapshot(value)
        turn.observations, turn.rewards = by_agent(turn, "obs"), by_agent(turn, "reward")
        turn.listed = self._listed()
        self._met |= turn.observations
        turn.terminated, turn.truncated = self._flagged(turn)
        if turn.misshapen and turn.terminated:
            infos = by_agent(turn, "info").values()
            if any(isinstance(each, dict) and each.get("TimeLimit.truncated") for each in infos):
                turn.terminated, turn.truncated = [], turn.terminated
        self._finished.update(turn.terminated, turn.truncated)
        due = self._due(turn)
        infos_by_agent = by_agent(turn, "info")
        for agent in () if turn.over else due:
            turn.acting[agent] = mask_in(turn.observations.get(agent), infos_by_agent.get(agent))
        return turn

    @abstractmethod
    def _due(self, turn: Turn) -> list[Any]:
        """The agents that act next. It also decides whether the episode is over."""

    def _flagged(self, turn: Turn) -> tuple[list[Any], list[Any]]:
        """The agents that terminate, and those that are truncated. Own flags outrank `__all__`."""
        present = [each for each in self._met or turn.listed if each not in self._finished]
        own, everyone = [], []
        for name in ("terminated", "truncated"):
            flags = turn.parts.get(name, False)
            flags = flags if isinstance(flags, Mapping) else {ALL: flags}
            own.append([each for each, flag in flags.items() if each != ALL and is_set(flag)])
            everyone.append(is_set(flags.get(ALL, False)))
        rest = [each for each in present if each not in own[0] and each not in own[1]]
        turn.over = turn.over or any(everyone)
        return own[0] + (rest if everyone[0] else []), own[1] + (rest if everyone[1] else [])


class ParallelDriver(_SimultaneousDriver):
    api = PARALLEL
    _unpruned: Any = None

    def reset(self, seed: int | None) -> Turn:
        if self._unpruned is not None:
            self.inner.agents, self._unpruned = self._unpruned, None
        return super().reset(seed)

    def _due(self, turn: Turn) -> list[Any]:
        listed = turn.listed if hasattr(self.env, "agents") else list(turn.observations)
        live = [each for each in listed if each not in self._finished]
        turn.over = turn.over or not live or (bool(self._met) and self._finished >= set(self._met))
        if len(live) < len(listed) and not turn.over:
            # Prunes the list, to learn whether anything else is wrong with finished agents.
            self.guessed = True
            if self._unpruned is None:
                self._unpruned = getattr(self.inner, "agents", None)
            with suppress(AttributeError):
                self.inner.agents = live
        return listed


class RllibDriver(_SimultaneousDriver):
    api = RLLIB

    def _due(self, turn: Turn) -> list[Any]:
        observed = [each for each in turn.observations if each not in (ALL, COMMON)]
        known = {*self.possible, *turn.listed}
        is_flat = known.isdisjoint(observed) and self.is_one_observation(turn.observations, known)
        if is_flat or not isinstance(turn.parts.get("obs"), Mapping):
            observed, self.guessed = turn.listed or self.possible, True
            self._met = dict.fromkeys(observed)
        turn.over = turn.over or (bool(self._met) and self._finished >= set(self._met))
        return [each for each in observed if each not in self._finished]


class AecDriver(AgentsDriver):
    """A turn holds what `last()` tells the agent that has just been selected."""

    api = AEC

    def reset(self, seed: int | None) -> Turn:
        self._met, self._finished = {}, set()
        self._call_reset(seed)
        return self._read(Turn())

    def pack(self, actions: dict[Any, Any]) -> Any:
        return next(iter(actions.values()), None)

    def step(self, action: Any) -> Turn:
        env, turn = self.env, Turn()
        selected, totals = env.agent_selection, snapshot(self._table("_cumulative_rewards"))
        # Equal but new numbers, to tell an entry that is left alone from one that is written anew.
        marked = {k: v + 0.0 for k, v in self._table("rewards").items() if is_number(v) and v}
        self._table("rewards").update(marked)
        env.step(action)
        turn.recredited = [
            agent
            for agent, mark in marked.items()
            if self._table("rewards").get(agent) is mark
            and self._table("_cumulative_rewards").get(agent) == totals.get(agent, 0) + mark
        ]
        if action is None and selected in env.agents:
            turn.listed, turn.over = self._listed(), True
            return turn
        return self._read(turn)

    def _table(self, name: str) -> dict[Any, Any]:
        table = getattr(self.inner, name, None)
        return table if isinstance(table, dict) else {}

    def _read(self, turn: Turn) -> Turn:
        turn.listed, turn.credited = self._listed(), snapshot(self._table("rewards"))
        turn.over = not turn.listed
        if turn.over:
            return turn
        agent = self.env.agent_selection
        told = self._last(turn)
        if told is None:
            turn.over = True
            return turn
        observation, reward, terminated, truncated, info = told
        turn.handed = {agent: observation}
        values = snapshot(observation), snapshot(reward), terminated, truncated, info
        turn.parts = {name: {agent: value} for name, value in zip(PARTS, values, strict=True)}
        turn.rewards = turn.parts["reward"]
        turn.terminated = [agent] if is_set(terminated) else []
        turn.truncated = [agent] if is_set(truncated) else []
        if not (turn.terminated or turn.truncated):
            turn.acting[agent] = mask_in(observation, info)
        if turn.acting or observation is not None:
            turn.observations = turn.parts["obs"]
        self._met |= turn.observations
        return turn

    def _last(self, turn: Turn) -> tuple[Any, ...] | None:
        """What `last()` returns; or None, with the tables in the turn, if they cannot be read."""
        env = self.env
        names = ("rewards", "terminations", "truncations", "infos")
        tables = {part: getattr(env, name, {}) for part, name in zip(PARTS[1:], names, strict=True)}
        if not all(isinstance(each, Mapping) for each in tables.values()):
            turn.parts = snapshot(tables)
            return None
        if env.agent_selection not in (*self.possible, *turn.listed):
            turn.parts = {"obs": {env.agent_selection: None}}
            return None
        if hasattr(env, "dones") and not hasattr(env, "terminations"):
            turn.misshapen = "`dones`, as in old PettingZoo"
            agent = env.agent_selection
            reward = env._cumulative_rewards[agent]
            return env.observe(agent), reward, env.dones[agent], False, env.infos[agent]
        return tuple(env.last())


def by_agent(turn: Turn, part: str) -> dict[Any, Any]:
    value = turn.parts.get(part)
    return value if isinstance(value, dict) else {}
