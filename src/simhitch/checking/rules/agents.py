"""Dicts by agent, and each agent's life."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from simhitch.checking.drivers.agents import ALL, COMMON, AgentsDriver, by_agent
from simhitch.checking.drivers.base import AEC, MULTI_AGENT, PARALLEL, PARTS, RLLIB
from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.findings import Finding
from simhitch.checking.inspection.locations import definition
from simhitch.checking.inspection.values import brief
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.rule import Rule

_NAMES = {
    RLLIB: ("obs", "rewards", "terminateds", "truncateds", "infos"),
    PARALLEL: ("obs", "rewards", "terminations", "truncations", "infos"),
    AEC: ("obs", "rewards", "terminations", "truncations", "infos"),
}


class NotPerAgent(Rule):
    """A scalar, an array or a flat dict stands where a dict keyed by agent is due.

    It is what is left over when a single-agent environment is turned into a multi-agent one.
    """

    kind = "not-per-agent"
    apis = MULTI_AGENT
    bad = "rewards = sum(earned.values())"
    fix = "rewards = {agent: earned[agent] for agent in acting}  # flags and infos likewise"
    mending = "They ignore a flat info."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for part, name in zip(PARTS, _NAMES[self.harness.api], strict=True):
            if timestep := next(
                (each for each in episode.timesteps if _is_flat(episode, each, part)), None
            ):
                value = timestep.parts[part]
                yield self.finding(
                    name,
                    f"{name} is {brief(value)}, where a dict keyed by agent is due",
                    episode,
                    timestep.step,
                    seen=brief(value),
                    declared="a dict keyed by agent",
                    mended=part == "info" and isinstance(value, Mapping),
                )


class MissingAllKey(Rule):
    """An RLlib environment's `terminateds` or `truncateds` lacks `"__all__"`.

    That key is how RLlib learns that the episode is over. An empty `truncateds` is only a warning,
    since current versions read it as false.
    """

    kind = "missing-all-key"
    apis = (RLLIB,)
    bad = "terminateds = {agent: self.done(agent) for agent in acting}"
    fix = """
        terminateds["__all__"] = all(terminateds.values())
        truncateds["__all__"] = self.steps >= self.limit
    """
    mending = "They end the episode when its last agent has ended."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for part in ("terminated", "truncated"):
            for timestep in episode.timesteps:
                if isinstance(flags := timestep.parts.get(part), Mapping) and ALL not in flags:
                    yield self.finding(
                        f"{part}s",
                        f'{part}s has no key "{ALL}"',
                        episode,
                        timestep.step,
                        seen=brief(flags),
                        declared=f'the key "{ALL}"',
                        severity="error" if flags or part == "terminated" else "warning",
                    )
                    break


class AgentIdMismatch(Rule):
    """Returned data is keyed by ids that are not among the declared agents.

    Libraries look up spaces and policies by id, and `0` is not `"agent0"`. PettingZoo allows extra
    keys in observations and infos, and RLlib allows `"__common__"` in infos.
    """

    kind = "agent-id-mismatch"
    apis = MULTI_AGENT
    bad = """
        self.possible_agents = [0, 1]
        return {"agent0": first, "agent1": second}, {}
    """
    fix = """
        self.possible_agents = ["agent0", "agent1"]  # the ids that key all returned data
        self.agents = list(self.possible_agents)
    """
    mending = "Where no agent is declared at all, they take the ids as they come."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        possible = _driver(episode).possible
        declared = dict.fromkeys(possible or getattr(self.harness.inner, "_agent_ids", []))
        for timestep in episode.timesteps:
            if self.harness.api == RLLIB or not possible:
                declared |= dict.fromkeys(timestep.listed)
            for name, ids in self._used_ids(episode, timestep):
                if strangers := [each for each in ids if each not in declared]:
                    known = reprlib.repr(list(declared))
                    yield self.finding(
                        "agents",
                        f"{name} holds {strangers[0]!r}, but the declared agents are {known}",
                        episode,
                        timestep.step,
                        agent=strangers[0],
                        location=definition(self.harness.inner, "possible_agents")
                        or definition(self.harness.inner, "agents"),
                        seen=repr(strangers[0]),
                        declared=known,
                        mended=not declared,
                    )
                    return

    def _used_ids(self, episode: Episode, timestep: Timestep) -> Iterator[tuple[str, list[Any]]]:
        is_rllib = self.harness.api == RLLIB
        if not is_rllib:
            yield "agents", [*timestep.listed]
            yield "rewards", [*timestep.credited]
        for part, name in zip(PARTS, _NAMES[self.harness.api], strict=True):
            ids = by_agent(timestep, part).keys()
            covers_all = self.harness.api == PARALLEL and ids >= {
                *timestep.listed,
                *timestep.rewards,
            }
            if not (_is_flat(episode, timestep, part) or (covers_all and part in ("obs", "info"))):
                yield name, [each for each in ids if not (is_rllib and each in (ALL, COMMON))]


class AgentKeyedSpace(Rule):
    """A Dict keyed by agent ids stands where one agent's space is expected.

    Each policy is then built for everyone's observations and is given one agent's. On RLlib's
    `observation_space` attribute it is only a warning: current versions look the agent up in it.
    """

    kind = "agent-keyed-space"
    apis = MULTI_AGENT
    bad = "self.observation_space = Dict({agent: box for agent in agents})"
    fix = """
        self.observation_spaces = {agent: box for agent in agents}
        self.action_spaces = {agent: moves for agent in agents}
        # PettingZoo: observation_space(agent) returns self.observation_spaces[agent]
    """
    mending = "They read RLlib's attribute as RLlib does."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        driver = _driver(episode)
        for what in ("observation", "action"):
            name, is_asked_for = f"{what}_space", what in driver.keyed
            if is_asked_for or self._is_keyed_attribute(episode, name):
                yield self.finding(
                    name,
                    f"{name} is one Dict keyed by agent, where one agent's space is expected",
                    agent=driver.keyed.get(what),
                    location=definition(self.harness.inner, name),
                    seen="a Dict keyed by agent",
                    declared="one agent's space",
                    severity="error" if is_asked_for else "warning",
                    mended=not is_asked_for,
                )
                return

    def _is_keyed_attribute(self, episode: Episode, name: str) -> bool:
        driver = _driver(episode)
        if self.harness.api != RLLIB or getattr(driver.env, f"{name}s", None):
            return False
        return any(driver.is_keyed(getattr(driver.env, name, None), a) for a in episode.spaces)


class DeadAgentData(Rule):
    """An agent gets observations or rewards after the step in which it finished.

    RLlib raises an error. Elsewhere the agent's last reward is counted over and over.
    """

    kind = "dead-agent-data"
    apis = MULTI_AGENT
    bad = "observations = {agent: self.observe(agent) for agent in self.possible_agents}"
    fix = "observations = {agent: self.observe(agent) for agent in actions}  # rewards likewise"

    def watch(self, episode: Episode) -> Iterator[Finding]:
        finished: dict[Any, int] = {}
        for timestep in episode.timesteps:
            paid = [
                *timestep.rewards,
                *(agent for agent, amount in timestep.credited.items() if amount),
            ]
            for name, ids in (("obs", timestep.observations), ("rewards", paid)):
                for agent in (each for each in ids if each in finished):
                    yield self.finding(
                        name,
                        f"{agent!r} finished at step {finished[agent]}, but is still in {name}",
                        episode,
                        timestep.step,
                        agent=agent,
                    )
                    return
            finished |= dict.fromkeys([*timestep.terminated, *timestep.truncated], timestep.step)


class AgentsListStale(Rule):
    """A finished agent is not removed from PettingZoo's `agents`.

    `while env.agents` then never stops, and the agent goes on being asked to act.
    """

    kind = "agents-list-stale"
    apis = (PARALLEL, AEC)
    bad = "return observations, rewards, terminations, truncations, infos"
    fix = """
        self.agents = [a for a in self.agents if not (terminations[a] or truncations[a])]
        # in an AECEnv, a finished agent's step is: return self._was_dead_step(action)
    """
    mending = "They go by the flags."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        # An AEC agent leaves with its last, empty turn, which is the next step.
        after = episode.timesteps[1:] if self.harness.api == AEC else episode.timesteps
        for timestep, later in zip(episode.timesteps, after, strict=False):
            for agent in (*timestep.terminated, *timestep.truncated):
                if agent in later.listed:
                    yield self.finding(
                        "agents",
                        f"{agent!r} has finished, but stays in env.agents",
                        episode,
                        later.step,
                        agent=agent,
                        seen=str(later.listed),
                    )
                    return


def _driver(episode: Episode) -> AgentsDriver:
    assert isinstance(episode.driver, AgentsDriver)
    return episode.driver


def _is_flat(episode: Episode, timestep: Timestep, part: str) -> bool:
    """Whether a part has no entry for each agent. A dict with the wrong ids is another fault."""
    value, driver = timestep.parts.get(part, {}), _driver(episode)
    if not isinstance(value, Mapping):
        return not (part == "info" and value is None)
    agents = {*driver.possible, *timestep.listed}
    if not value or not agents.isdisjoint(value):
        return False
    if part == "info":
        is_keyed = not {*timestep.observations, *timestep.rewards, COMMON}.isdisjoint(value)
        return not (is_keyed or all(isinstance(each, Mapping) for each in value.values()))
    return part == "obs" and driver.is_one_observation(value, agents)
