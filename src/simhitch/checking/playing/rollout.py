"""Plays one episode on one instance, a step at a time, and keeps the record."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from simhitch.checking.drivers.base import Driver
from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.guard import Call, CallFailedError, Guard
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import Location
from simhitch.checking.inspection.values import difference, size, snapshot
from simhitch.checking.playing import generators
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.policies import ActionMapper, Actor

_MOST_BYTES = 32_000_000  # of observations in one episode's record
_FULL_WALKS = 3


class Instance:
    """One instance of the environment, with what playing on it needs."""

    def __init__(
        self, driver: Driver, guard: Guard, horizon: int | None, integer: Callable[[Any], Any]
    ) -> None:
        self.driver = driver
        self.inner = driver.inner
        self.env = driver.env
        self.guard = guard
        self.horizon = horizon or (driver.horizon if driver.conventions.bare else None) or math.inf
        """The time limit that a wrapper or an adapter would add."""
        self.resets: list[tuple[Any, Location]] = []
        self.latest: Episode | None = None
        self.shared_generators = generators.OUTSIDE | generators.find(state.shared(self.inner))
        self.integer = integer
        self._walks, self._depth = count(), 2
        self._mappers: dict[Any, ActionMapper] = {}

    def generators(self) -> dict[str, Any]:
        """Every generator that it can draw from, by name."""
        if hasattr(self.inner, "_np_random"):
            _ = self.inner.np_random  # Gymnasium makes it on first use
        # Walking all that it holds can cost more than an episode, so that is done only at first.
        is_early = next(self._walks) < _FULL_WALKS
        found = generators.find(state.held(self.inner, state.DEEPEST if is_early else self._depth))
        self._depth = max([self._depth, *(path.count(".") + path.count("[") for path in found)])
        return self.shared_generators | found

    def mapper(self, agent: Any) -> ActionMapper:
        space, known = self.driver.space("action", agent), self._mappers.get(agent)
        if known is None or not (known.space is space or known.space == space):
            alike = (each for each in self._mappers.values() if each.space is space)
            known = next(alike, None) or ActionMapper(space)
        self._mappers[agent] = known
        return known


class Rollout:
    """Making one resets the instance. `perturbed` says that the caller will change it."""

    def __init__(
        self, instance: Instance, plan: Plan, *, keep: bool = True, perturbed: bool = False
    ) -> None:
        self.instance = instance
        self.episode = Episode(plan, instance.driver, instance.driver.used, maybe_illegal=perturbed)
        self._driver = instance.driver
        self._keep = keep
        self._bytes_each = 0
        self._actor = Actor(plan.policy, plan.seed)
        self._other = plan.intervention and Actor(plan.intervention.policy, plan.seed + 1)
        self._allowed: dict[Any, Any] = {}
        self._driver.used, self._driver.guessed = True, False
        if plan.pinned:
            generators.pin(instance.generators(), plan.seed, plan.reseeded)
        self._call("reset", self._driver.reset, plan.seed if plan.seeded else None)
        earlier, instance.latest = instance.latest, self.episode
        if earlier and earlier.timesteps and is_overwritten(earlier.timesteps[-1]) is not None:
            self.episode.overwritten = earlier

    @property
    def last(self) -> Timestep:
        return self.episode.timesteps[-1]

    @property
    def going(self) -> bool:
        episode = self.episode
        if episode.failure or self.last.over or episode.steps >= episode.plan.steps:
            return False
        return self._bytes_each * len(episode.timesteps) < _MOST_BYTES or episode.steps < 3

    def advance(self) -> None:
        episode = self.episode
        episode.steps += 1
        given = self._driver.pack({agent: self._choose(agent) for agent in self.last.acting})
        action = snapshot(given)
        self.instance.resets.clear()
        if timestep := self._call("step", self._driver.step, given):
            timestep.action, timestep.given = action, given
            calls = self.instance.resets
            timestep.reset_at = next((at for who, at in calls if who is self.instance.inner), None)
        else:
            episode.failed_action = action

    def _choose(self, agent: Any) -> Any:
        mapper, allowed = self.episode.mappers[agent], self._allowed[agent]
        levels = self._actor.levels(agent, mapper.size or 1)
        plan, step = self.episode.plan, self.episode.steps
        if plan.intervention and self._other and plan.intervention.applies(agent, step):
            other = self._other.levels(agent, len(levels))
            levels = plan.intervention.merged(levels, other, mapper)
        if self._keep:
            self.episode.levels.append(levels)
        return mapper.action(levels, allowed, plan.integer or self.instance.integer)

    def _call(
        self, method: str, function: Callable[[Any], Timestep], argument: Any
    ) -> Timestep | None:
        episode, guard, plan = self.episode, self.instance.guard, self.episode.plan
        episode.maybe_illegal = episode.maybe_illegal or self._driver.guessed
        call = Call(method, episode.maybe_illegal, plan.seed, episode.steps, plan.policy.name)
        try:
            timestep = guard.call(call, function, argument)
        except CallFailedError as error:
            episode.failure = error.failure
            return None
        timestep.step, timestep.warned_at = episode.steps, guard.warned_at
        timestep.over = timestep.over or episode.steps >= self.instance.horizon
        self._bytes_each = self._bytes_each or size(timestep.observations)
        if not self._keep:
            episode.timesteps.clear()
        episode.timesteps.append(timestep)
        self._prepare(timestep)
        return timestep

    def _prepare(self, timestep: Timestep) -> None:
        """Notes newcomers' spaces, and what each acting agent may do."""
        for agent in timestep.observations:
            if agent not in self.episode.spaces:
                self.episode.spaces[agent] = self._driver.space("observation", agent)
        for agent, mask in timestep.acting.items():
            mapper = self.episode.mappers[agent] = self.instance.mapper(agent)
            self._allowed[agent], fault = mapper.allowed(mask)
            if fault:
                timestep.mask_faults[agent] = fault
                self.episode.maybe_illegal = True


def is_overwritten(timestep: Timestep) -> str | None:
    """The path of what has changed in the observation since it was returned, if anything has."""
    return None if timestep.handed is None else difference(timestep.parts["obs"], timestep.handed)


@contextmanager
def resets_noted(cls: type, calls: list[tuple[Any, Location]]) -> Iterator[None]:
    """Each call of the class's `reset` adds the instance and the caller's line to `calls`."""
    owner = next(each for each in cls.__mro__ if "reset" in vars(each) or each is object)
    original = vars(owner).get("reset")
    if not inspect.isfunction(original):
        yield
        return

    @functools.wraps(original)
    def reset(self: Any, *arguments: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        calls.append((self, Location(caller.f_code.co_filename, caller.f_lineno)))
        return original(self, *arguments, **keywords)

    reset.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    with generators.replaced(owner, "reset", reset):
        yield
