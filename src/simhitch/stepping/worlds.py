"""Simulators made of separate objects, one for each world. Most sources are of this kind."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from simhitch.contract import (
    DECIDING,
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
from simhitch.encoding.checks import stacked, unstacked
from simhitch.notes import Notes
from simhitch.randomness.global_generators import GlobalGenerators, seeded_by_place

Record: TypeAlias = Mapping[str, Any]
"""One agent's values by field name. A Set is a list of records."""
Agent: TypeAlias = tuple[str, int]
"""A role, and a number within it."""
Methods: TypeAlias = list[Callable[..., Any]]
"""The same method of each world."""

NOTHING: Record = MappingProxyType({})
Action = TypeVar("Action")
Result = TypeVar("Result")


class TimeStep(NamedTuple):
    """What one agent is told. The time and metrics count only in a single-agent world."""

    observation: Record
    reward: Any = 0.0
    status: int = DECIDING
    allowed: Record = NOTHING
    metrics: Record = NOTHING
    time: float = 0.0


class JointStep(NamedTuple):
    """What a world of many agents tells. It has ended when none of them is deciding."""

    reports: Mapping[Agent, TimeStep]
    metrics: Record = NOTHING
    time: float = 0.0


class World(ABC, Generic[Action, Result]):
    """One world. Values need not be checked, but must not be changed once they are reported."""

    spec: Spec
    waits: ClassVar[bool] = False
    """True if calls mostly wait for another process, so that worlds should run in threads."""
    borrowed = False
    """True if it wraps the caller's own object, which is then left open."""
    mended: Callable[[str], None] = staticmethod(lambda repair: None)
    """Call this to tell the user of a repair. `Worlds` says each one once."""
    runner: ClassVar["type[Worlds] | None"] = None
    """A subclass of `Worlds` that runs many of this kind faster."""

    @abstractmethod
    def reset(self, seed: int, start: Record) -> Result: ...

    @abstractmethod
    def step(self, action: Action) -> Result: ...

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return {}

    def render(self) -> Array | None:
        return None

    def close(self) -> None:
        """Release what the world holds."""


class SingleAgentWorld(World[Record, TimeStep]):
    """A world with one agent."""


class MultiAgentWorld(World[Mapping[Agent, Record], JointStep]):
    """A world with many agents. A step gets an action for each agent that was last deciding."""


class Worlds(Simulator):
    """Runs `World` objects as one simulator."""

    def __init__(self, members: Sequence[World[Any, Any]]) -> None:
        self.members = members
        self.spec = members[0].spec
        self.worlds = len(members)
        self._single = isinstance(members[0], SingleAgentWorld)
        self._threads = ThreadPoolExecutor(len(members)) if members[0].waits else None
        self._resets: Methods = [member.reset for member in members]
        self._steps: Methods = [member.step for member in members]
        self._all_methods: list[list[Any]] = [self._resets, self._steps]
        self._say = Notes(prefix=f"{self.spec.name}: ")
        self._generators = GlobalGenerators(self._say_generators_are_seeded)
        for member in members:
            if member.spec.roles != self.spec.roles:
                raise InputError(f"{self.spec.name}: two instances declare different spaces")
            member.mended = self._say

    @classmethod
    def of(cls, make_world: Callable[[], World[Any, Any]], count: int) -> "Worlds":
        """Makes `count` worlds. If one cannot be made, the earlier ones are closed."""
        with ExitStack() as made:
            members = []
            for world in range(count):
                with seeded_by_place(world):
                    members.append(make_world())
                made.callback(members[-1].close)
            worlds = (members[0].runner or cls)(members)
            made.pop_all()
        return worlds

    def wrap_calls(self, wrap: Callable[[Callable[..., Any], int], Callable[..., Any]]) -> None:
        """From now on, calls `wrap(method, world)` in place of each world's `reset` and `step`."""
        for methods in self._all_methods:
            methods[:] = [wrap(method, world) for world, method in enumerate(methods)]

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        starts = unstacked(start) if start else [NOTHING] * len(worlds)
        return self._frame(worlds, self._begin(self._resets, worlds, seeds, starts))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        if self._single:
            (given,) = actions.values()
            results = self._run(self._steps, given.world, unstacked(given.values))
            return self._frame(given.world, results)
        by_world: dict[int, dict[Agent, Record]] = {}
        for role, given in actions.items():
            rows = given.world.tolist(), given.agent.tolist(), unstacked(given.values)
            for world, agent, action in zip(*rows, strict=True):
                by_world.setdefault(world, {})[role, agent] = action
        worlds = np.array(sorted(by_world))
        results = self._run(self._steps, worlds, map(by_world.get, worlds.tolist()))
        return self._frame(worlds, results)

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

    def _begin(self, methods: Methods, worlds: Array, seeds: Array, *more: Any) -> list[Any]:
        by_world = dict(zip(worlds.tolist(), seeds.tolist(), strict=True))
        self._generators.begin(by_world)
        return self._run(methods, worlds, by_world.values(), *more, name="reset")

    def _run(
        self, methods: Methods, worlds: Array, *arguments: Iterable[Any], name: str = "step"
    ) -> list[Any]:
        """Each world's answer to one call. An exception is put down to its world."""
        numbers = worlds.tolist()
        chosen = methods if len(numbers) == self.worlds else [methods[each] for each in numbers]
        results: list[Any] = []
        try:
            if self._threads:
                futures = list(map(self._threads.submit, chosen, *arguments))
                wait(futures)
                for future in futures:
                    results.append(future.result())
            else:
                self._generators.run(numbers, map(operator.call, chosen, *arguments), results)
        except SimulatorError as error:
            error.world = numbers[len(results)]
            raise
        except (InputError, MendWarning):
            raise
        except Exception as error:
            cause = f"{name}() raised {type(error).__name__}: {error}"
            raise SimulatorError(cause, world=numbers[len(results)]) from error
        return results

    def _frame(self, worlds: Array, results: list[Any]) -> Frame:
        if self._single:
            ((name, role),) = self.spec.roles.items()
            rows = {name: _rows(role, worlds, np.zeros(len(worlds), np.int64), results)}
            ended = rows[name].status != DECIDING
        else:
            rows = self._rows_by_role(worlds, results)
            ended = np.array(
                [all(each.status != DECIDING for each in one.reports.values()) for one in results]
            )
        return Frame(
            rows,
            worlds,
            world_states(ended),
            np.array([each.time for each in results], float),
            stacked(self.spec.metrics, [each.metrics for each in results], worlds, "metrics"),
        )

    def _rows_by_role(self, worlds: Array, steps: list[JointStep]) -> dict[str, Rows]:
        entries: dict[str, list[tuple[int, int, TimeStep]]] = {}
        for world, step in zip(worlds.tolist(), steps, strict=True):
            for role, agent in sorted(step.reports):
                entries.setdefault(role, []).append((world, agent, step.reports[role, agent]))
        rows = {}
        for role, each in entries.items():
            owners, agents, reports = zip(*each, strict=True)
            rows[role] = _rows(self.spec.roles[role], np.array(owners), np.array(agents), reports)
        return rows

    def _say_generators_are_seeded(self) -> None:
        self._say("it draws from the global random generators, so each world gets its own, seeded")


def world_states(ended: Array) -> Array:
    """ENDED where true, and else RUNNING."""
    return ended.view(np.int8)  # as those two are numbered


def _rows(role: Role, world: Array, agent: Array, reports: Sequence[TimeStep]) -> Rows:
    """Rows that still hold lists. `Checked` makes arrays of them, or names the one at fault."""
    observations, rewards, statuses, masks, _, _ = zip(*reports, strict=True)
    allowed: dict[str, Any] = {}
    for name in {name for mask in masks for name in mask} if any(masks) else ():
        field = role.action.get(name)
        anything = np.ones(field.alternatives if isinstance(field, Choice) else 0, bool)
        allowed[name] = [mask.get(name, anything) for mask in masks]
    observation = stacked(role.observation, observations, world, "observation")
    reward: Any = rewards
    return Rows(world, agent, np.array(statuses, np.int8), reward, observation, allowed)
