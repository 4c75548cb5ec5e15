"""Sorts an environment's named agents into roles, and numbers them."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from simhitch.contract import AGENT, InputError, Role, SimulatorError, unknown
from simhitch.sources.spaces import Spaces
from simhitch.stepping.worlds import Agent

AgentId: TypeAlias = Hashable
Grouping: TypeAlias = str | Mapping[str, Sequence[AgentId] | str] | None
"""None for roles by name, "shared", "each", or for each role its agents' ids or patterns."""


class AgentRoles:
    """By default, agents share a role if their names differ only in a last number, as `boid_0`
    and `boid_1` do, and their spaces are the same.

    Unless it is `complete`, other agents may arrive later; each must fit a role that exists.
    """

    def __init__(
        self,
        ids: Sequence[AgentId],
        spaces_of: Callable[[AgentId], tuple[Any, Any]],
        grouping: Grouping,
        complete: bool,
    ) -> None:
        self.complete = complete
        self.roles: dict[str, Role] = {}
        self.spaces: dict[str, Spaces] = {}
        self.members: dict[str, list[AgentId]] = {}
        self._spaces_of = spaces_of
        self._grouping = _checked(grouping, ids if complete else None)
        self._agents: dict[AgentId, Agent] = {}
        for each in dict.fromkeys(ids):
            self._add(each, self._found_role(each))

    def __contains__(self, agent_id: AgentId) -> bool:
        return agent_id in self._agents

    def __len__(self) -> int:
        return len(self._agents)

    @property
    def names(self) -> dict[str, tuple[str, ...]] | None:
        """What `Spec.agents` holds."""
        names = {role: tuple(map(str, ids)) for role, ids in self.members.items()}
        return names if self.complete else None

    def begin(self) -> None:
        """Where agents arrive without end, each episode numbers its own."""
        if not self.complete:
            self._agents.clear()
            self.members = {role: [] for role in self.roles}

    def agent(self, agent_id: AgentId) -> Agent:
        if agent_id not in self._agents:
            if self.complete:
                raise SimulatorError(f"it reports an {unknown('agent', agent_id, self._agents)}")
            self._add(agent_id, self._joined_role(agent_id))
        return self._agents[agent_id]

    def _add(self, agent_id: AgentId, role: str) -> None:
        members = self.members.setdefault(role, [])
        self._agents[agent_id] = role, len(members)
        members.append(agent_id)

    def _found_role(self, agent_id: AgentId) -> str:
        """The role of a declared agent, which may be a new one."""
        spaces, role = self._read(agent_id)
        name = self._named_role(agent_id)
        if self.roles.get(name, role) != role:
            if self._grouping is not None:
                raise InputError(
                    f"agents {self.members[name][0]!r} and {agent_id!r} cannot share the role"
                    f" {name!r}, because their spaces differ"
                )
            alike = (each for each in self.roles if _stem(each) == name)
            name = next((each for each in alike if self.roles[each] == role), str(agent_id))
        self.roles.setdefault(name, role)
        self.spaces.setdefault(name, spaces)
        return name

    def _joined_role(self, agent_id: AgentId) -> str:
        """The role of a latecomer: the one that its name says, or else any with its spaces."""
        _, role = self._read(agent_id)
        for name in (self._named_role(agent_id), *self.roles):
            if self.roles.get(name) == role:
                return name
        raise SimulatorError(
            f"agent {agent_id!r} has other spaces than every agent that was there at the start;"
            " list all agents in possible_agents"
        )

    def _named_role(self, agent_id: AgentId) -> str:
        name = str(agent_id)
        if not isinstance(self._grouping, Mapping):
            return {None: _stem(name), "shared": AGENT, "each": name}[self._grouping]
        roles = [role for role, each in self._grouping.items() if _matches(name, each)]
        if len(roles) > 1:
            raise InputError(
                f"roles puts agent {agent_id!r} in {' and in '.join(map(repr, roles))}"
            )
        return roles[0] if roles else _stem(name)

    def _read(self, agent_id: AgentId) -> tuple[Spaces, Role]:
        try:
            observation_space, action_space = self._spaces_of(agent_id)
        except (AttributeError, KeyError, NotImplementedError, TypeError):
            observation_space = action_space = None
        if observation_space is None or action_space is None:
            raise InputError(f"agent {agent_id!r} needs an observation space and an action space")
        spaces = Spaces(observation_space, action_space)
        return spaces, Role(spaces.observation, spaces.action)


def _stem(name: str) -> str:
    return re.sub(r"[\W_]*\d+$", "", name) or AGENT


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _checked(
    grouping: Grouping, ids: Sequence[AgentId] | None
) -> str | Mapping[str, list[str]] | None:
    if grouping is None or grouping == "shared" or grouping == "each":
        return grouping
    if not isinstance(grouping, Mapping):
        raise InputError(
            "roles must be 'shared', 'each', or the agents of each role, as in"
            f" {{'hunter': ['adversary_*']}}; not {grouping!r}"
        )
    patterns = {
        str(role): list(map(str, each if isinstance(each, list | tuple | set) else [each]))
        for role, each in grouping.items()
    }
    for pattern in (each for listed in patterns.values() for each in listed):
        if ids is not None and not any(_matches(str(each), [pattern]) for each in ids):
            raise unknown("agent in roles:", pattern, ids)
    return patterns
