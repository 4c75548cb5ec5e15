"""Simulators made of separate objects, one for each world. Most sources are of this kind."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from simhitch.contract import (
    DECIDING,
    ENDED,
    RUNNING,
    Actions,
    Array,
    Choice,
    Controller,
    Frame,
    InputError,
    MendWarning,
    Role,
    Rows,
    Simulator,
    SimulatorError,
    Spec,
    Values,
)
from simhitch.core.global_generators import GlobalGenerators
from simhitch.core.values import stacked, unstacked

Record: TypeAlias = Mapping[str, Any]
"""One agent's values by field name. A Set is a list of records."""
Agent: TypeAlias = tuple[str, int]
"""A role, and a number within it."""

NOTHING: Record = MappingProxyType({})
Given = TypeVar("Given")
Told = TypeVar("Told")


class Report(NamedTuple):
    """What one agent is told. The time and metrics count only in a single-agent world."""

    observation: Record
    reward: Any = 0.0
    status: int = DECIDING
    allowed: Record = NOTHING
    metrics: Record = NOTHING
    time: float = 0.0


class Moment(NamedTuple):
    """What a world of many agents tells. It has ended when none of them is deciding."""

    reports: Mapping[Agent, Report]
    metrics: Record = NOTHING
    time: float = 0.0


class World(ABC, Generic[Given, Told]):
    """One world. Values need not be checked, but must not be changed once they are reported."""

    spec: Spec
    waits: ClassVar[bool] = False
    """True if calls mostly wait for another process, so that worlds should run in threads."""
    borrowed = False
    """True if it wraps the caller's own object, which is then left open."""
    mended: Callable[[str], None] = staticmethod(lambda repair: None)
    """Call this to tell the user of a repair. `Worlds` says each one once."""

    @abstractmethod
    def reset(self, seed: int, start: Record) -> Told: ...

    @abstractmethod
    def step(self, action: Given) -> Told: ...

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return {}

    def render(self) -> Array | None:
        return None

    def close(self) -> None:
        """Release what the world holds."""


class SingleAgentWorld(World[Record, Report]):
    """A world with one agent."""


class MultiAgentWorld(World[Mapping[Agent, Record], Moment]):
    """A world with many agents. A step gets an action for each agent that was last deciding."""


class Worlds(Simulator):
    """Runs `World` objects as one simulator."""

    def __init__(self, members: Sequence[World[Any, Any]]) -> None:
        self.members = members
        self.spec = members[0].spec
        self.worlds = len(members)
        self._single = isinstance(members[0], SingleAgentWorld)
        self._threads = ThreadPoolExecutor(len(members)) if members[0].waits else None
        self._said: set[str] = set()
        self._generators = GlobalGenerators(len(members), self._say_generators_are_seeded)
        for member in members:
            if member.spec.roles != self.spec.roles:
                raise InputError(f"{self.spec.name}: two instances declare different spaces")
            member.mended = self._say

    @classmethod
    def of(cls, make_world: Callable[[], World[Any, Any]], count: int) -> "Worlds":
        """Makes `count` worlds. If one cannot be made, the earlier ones are closed."""
        with ExitStack() as made:
            members = []
            for _ in range(count):
                members.append(make_world())
                made.callback(members[-1].close)
            worlds = cls(members)
            made.pop_all()
        return worlds

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        starts = unstacked(start) if start else [NOTHING] * len(worlds)
        calls = {}
        for world, seed, fixed in zip(worlds.tolist(), seeds.tolist(), starts, strict=True):
            self._generators.begin(world, seed)
            calls[world] = (seed, fixed)
        return self._frame(worlds, self._run("reset", calls))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        if self._single:
            (given,) = actions.values()
            calls = dict(zip(given.world.tolist(), zip(unstacked(given.values)), strict=True))
            return self._frame(given.world, self._run("step", calls))
        by_world: dict[int, dict[Agent, Record]] = {}
        for role, given in actions.items():
            rows = given.world.tolist(), given.agent.tolist(), unstacked(given.values)
            for world, agent, action in zip(*rows, strict=True):
                by_world.setdefault(world, {})[role, agent] = action
        calls = {world: (by_world[world],) for world in sorted(by_world)}
        return self._frame(np.array(list(calls)), self._run("step", calls))

    def close(self) -> None:
        members, self.members = self.members, ()
        with ExitStack() as closing:
            if self._threads:
                closing.callback(self._threads.shutdown, wait=False)
            for member in members:
                if not member.borrowed:
                    closing.callback(member.close)

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return self.members[0].baselines()

    def render(self, world: int) -> Array | None:
        return self.members[world].render()

    def _run(self, method: str, calls: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        """Each world's answer to one call. An exception is put down to its world."""
        members, told = self.members, []
        try:
            if self._threads:
                submit = self._threads.submit
                futures = [submit(getattr(members[w], method), *a) for w, a in calls.items()]
                wait(futures)
                for future in futures:
                    told.append(future.result())
                return told
            with self._generators.borrowed():
                swapping = self._generators.swapping
                for world, arguments in calls.items():
                    call = getattr(members[world], method)
                    if swapping:
                        told.append(self._generators.call(world, call, *arguments))
                    else:
                        told.append(call(*arguments))
            return told
        except SimulatorError as error:
            error.world = list(calls)[len(told)]
            raise
        except (InputError, MendWarning):
            raise
        except Exception as error:
            cause = f"{method}() raised {type(error).__name__}: {error}"
            raise SimulatorError(cause, world=list(calls)[len(told)]) from error

    def _frame(self, worlds: Array, told: list[Any]) -> Frame:
        if self._single:
            ((name, role),) = self.spec.roles.items()
            rows = {name: _rows(role, worlds, np.zeros(len(worlds), np.int64), told)}
            running = rows[name].status == DECIDING
        else:
            rows = self._rows_by_role(worlds, told)
            running = np.array(
                [any(each.status == DECIDING for each in one.reports.values()) for one in told]
            )
        return Frame(
            rows,
            worlds,
            np.where(running, RUNNING, ENDED).astype(np.int8),
            np.array([each.time for each in told], float),
            stacked(self.spec.metrics, [each.metrics for each in told], worlds, "metrics"),
        )

    def _rows_by_role(self, worlds: Array, moments: list[Moment]) -> dict[str, Rows]:
        entries: dict[str, list[tuple[int, int, Report]]] = {}
        for world, moment in zip(worlds.tolist(), moments, strict=True):
            for role, agent in sorted(moment.reports):
                entries.setdefault(role, []).append((world, agent, moment.reports[role, agent]))
        rows = {}
        for role, each in entries.items():
            owners, agents, reports = zip(*each, strict=True)
            rows[role] = _rows(self.spec.roles[role], np.array(owners), np.array(agents), reports)
        return rows

    def _say_generators_are_seeded(self) -> None:
        self._say("it draws from the global random generators, so each world gets its own, seeded")

    def _say(self, repair: str) -> None:
        if repair not in self._said:
            self._said.add(repair)
            warnings.warn(f"{self.spec.name}: {repair}", MendWarning, stacklevel=1)


def _rows(role: Role, world: Array, agent: Array, reports: Sequence[Report]) -> Rows:
    """Rows that still hold lists. `Checked` makes arrays of them, or names the one at fault."""
    observations, rewards, statuses, masks, _, _ = zip(*reports, strict=True)
    allowed: dict[str, Any] = {}
    for name in {name for mask in masks for name in mask} if any(masks) else ():
        field = role.action.get(name)
        anything = np.ones(field.counts.sum() if isinstance(field, Choice) else 0, bool)
        allowed[name] = [mask.get(name, anything) for mask in masks]
    observation = stacked(role.observation, observations, world, "observation")
    reward: Any = rewards
    return Rows(world, agent, np.array(statuses, np.int8), reward, observation, allowed)
