"""What experiments work with: instances, episodes that can be played again, and a time budget."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from simhitch.checking.drivers.base import CONTRACT
from simhitch.checking.drivers.timestep import timestep_difference
from simhitch.checking.findings import OUT_OF_TIME
from simhitch.checking.guard import Call, CallFailedError, Guard
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import Location, attribute, class_location, packages_of
from simhitch.checking.playing import generators
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.factory import Factory
from simhitch.checking.playing.rollout import Instance, Rollout, resets_noted
from simhitch.checking.request import Request
from simhitch.contract import InputError, SimhitchError

Result = TypeVar("Result")


class NotTriedError(Exception):
    """An experiment cannot be made, or cannot be finished. The message says why."""


class Divergence(NamedTuple):
    """Where an episode that was played again first came out differently."""

    episode: Episode
    step: int
    what: str
    failed: bool = False
    """Whether the difference is that one of the two crashed."""


class Harness:
    def __init__(self, request: Request, guard: Guard, cleanup: ExitStack) -> None:
        self.request = request
        self.guard = guard
        self.library = request.library
        self.opening: list[Episode] = []
        """The first episodes, played in a row on the first instance."""
        self.episodes: list[Episode] = []
        """The survey's episodes, the opening included."""
        self.always_fresh = False
        """Set it to give every episode a fresh instance."""
        self.steps = self.resets = 0
        self._hangs = list(request.fatal)
        self._resets: list[tuple[Any, Location]] = []
        self._results: dict[Any, Any] = {}
        self._making = 0.0
        self._main: Instance | None = None
        self._end = self._stage_end = math.inf
        self.factory = self.setting_up("load", lambda: Factory(request.source))
        cleanup.callback(self._retire)
        first = self.main
        self.api, self.inner = first.driver.api, first.inner
        self.wrappers = state.wrappers(first.env)
        guard.packages = packages_of(self.inner)
        self.is_singleton = False
        """Whether the factory gives the same object every time."""
        self.shared_at_first = state.fingerprints(state.shared(self.inner))
        if self.api != CONTRACT:
            cleanup.enter_context(resets_noted(type(self.inner), self._resets))
        self._end = time.monotonic() + request.budget

    # Time

    @property
    def time_left(self) -> float:
        return self._end + self.guard.waited - time.monotonic()

    @property
    def in_time(self) -> bool:
        return time.monotonic() < self._stage_end + self.guard.waited

    def allot(self, share: float) -> None:
        """What follows may take this share of the time that is left."""
        self._stage_end = time.monotonic() + share * self.time_left - self.guard.waited

    def require_time(self, seconds: float = 0) -> None:
        if not self.in_time or self.time_left < seconds:
            raise NotTriedError(f"{OUT_OF_TIME} before it was finished; raise --budget")

    # Instances

    @property
    def main(self) -> Instance:
        """The instance that most episodes are played on. It is replaced after a failure."""
        latest = self._main and self._main.latest
        if latest and (self.always_fresh or latest.failure) and not self.factory.is_unique:
            self._retire()
        if self._main is None:
            self._main = self._open()
        return self._main

    @contextmanager
    def fresh(self, reseeded: str | None = None) -> Iterator[Instance]:
        """A new instance, beside the main one if the two can live together."""
        if self.factory.is_unique:
            raise NotTriedError("the instance cannot be copied; pass its class or a factory")
        self.require_time(self._making)
        if self.factory.outside:
            self._retire()
        try:
            instance = self._open(reseeded)
        except SimhitchError as error:
            raise NotTriedError(f"a second instance cannot be made: {error}") from error
        if self._main and instance.inner is self._main.inner is not None:
            self.is_singleton = True
            raise NotTriedError("the factory gives the same instance every time")
        try:
            yield instance
        finally:
            self._close(instance)

    def discard_main(self) -> None:
        if not self.factory.is_unique:
            self._retire()

    def setting_up(self, what: str, function: Any) -> Any:
        """A guarded call without which nothing can be checked."""
        try:
            return self.guard.call(Call(what), function)
        except CallFailedError as error:
            if isinstance(error.__cause__, SimhitchError):
                raise error.__cause__ from None
            raise InputError(error.failure.preventing(self.request.source.name)) from error

    def _open(self, reseeded: str | None = None) -> Instance:
        began = time.monotonic()
        shared = generators.find(state.shared(getattr(self, "inner", None)))
        generators.pin(
            generators.OUTSIDE | shared,
            0,
            reseeded and reseeded.replace(generators.CONSTRUCTION, "*"),
        )
        driver = self.setting_up("make", self.factory.open)
        self._making = time.monotonic() - began if self.resets else 0.0
        integer = int if self.request.for_training else np.int64  # as adapters, or libraries, do
        instance = Instance(driver, self.guard, self.factory.horizon, integer)
        instance.resets = self._resets
        return instance

    def _retire(self) -> None:
        if self._main and not self.factory.is_unique:
            self._close(self._main)
        self._main = None

    def _close(self, instance: Instance) -> None:
        with suppress(CallFailedError):
            self.guard.call(Call("close", maybe_illegal=True), instance.driver.close)

    def spaces(self, what: str) -> Iterator[tuple[Any, Any]]:
        """Each different "observation" or "action" space, with an agent that has it."""
        driver = self.opening[-1].driver if self.opening else self.main.driver
        spaces = {id(space): (agent, space) for agent, space in driver.spaces(what)[::-1]}
        return (each for each in reversed(spaces.values()) if each[1] is not None)

    # Episodes

    def begin(self, plan: Plan, on: Instance | None = None, **how: bool) -> Rollout:
        """Resets an instance. The episode stops short of where one like it has hung."""
        self.require_time()
        for call in self._hangs:
            if call.step == 0 and call.seed == plan.seed:
                plan = plan._replace(seed=plan.seed + 1_000_003)
            elif call.step and call.policy == plan.policy.name:
                plan = plan._replace(steps=min(plan.steps, call.step - 1))
        self.resets += 1
        return self._noted(Rollout(on or self.main, plan, **how))

    def advance(self, run: Rollout) -> bool:
        """Takes a step, unless the episode or the time is over."""
        if not run.going or not (self.in_time or (run.episode.steps < 2 and self.time_left > 0)):
            return False
        self.steps += 1
        run.advance()
        return not self._noted(run).episode.failure

    def play(self, plan: Plan, on: Instance | None = None, **how: bool) -> Episode:
        run = self.begin(plan, on, **how)
        while self.advance(run):
            pass
        return run.episode

    def replay(
        self, episode: Episode, on: Instance | None = None, **changes: Any
    ) -> Divergence | None:
        """Plays an episode again, with changes to its plan, up to the first difference."""
        run = self.begin(episode.plan._replace(steps=episode.steps)._replace(**changes), on)
        while not (found := divergence(episode, run)) and self.advance(run):
            pass
        found = found or divergence(episode, run)
        if not found and run.going:
            self.require_time()
        return found

    def replay_opening(self, reseeded: str | None = None) -> Divergence | None:
        """Plays the opening again on a new instance, so that leaks between episodes recur too."""
        for stretch in _stretches(self.opening):
            with self.fresh(
                reseeded if reseeded in ("*", generators.CONSTRUCTION) else None
            ) as instance:
                for episode in stretch:
                    if found := self.replay(episode, instance, reseeded=reseeded):
                        return found
        return None

    @cached_property
    def unrepeatable(self) -> Divergence | None:
        """What differs from run to run even when all randomness within reach is pinned."""
        return self.replay_opening()

    @cached_property
    def unseeded(self) -> Divergence | None:
        """What depends on randomness that the seed does not fix."""
        return self.unrepeatable or self.replay_opening("*")

    def require_repeatable(self) -> None:
        if self.unrepeatable:
            raise NotTriedError("no episode can be played twice alike, so none can be compared")

    def repeatable_episodes(self) -> list[Episode]:
        """Those of the survey that can be played again with a change."""
        self.require_repeatable()
        return [
            each for each in self.episodes if each.plan.seeded and each.steps and each.timesteps
        ]

    def once(self, experiment: Callable[["Harness"], Result]) -> Result:
        """The result of an experiment that several rules need."""
        if experiment not in self._results:
            self._results[experiment] = experiment(self)
        return cast(Result, self._results[experiment])

    def assignment(self, path: str) -> Location | None:
        """Where the environment, or the wrapper that a path begins with, sets that attribute."""
        owner, _, rest = path.partition(".")
        wrapper = self.wrappers.get(owner)
        location = attribute(wrapper or self.inner, f"self.{rest}")
        return location or (class_location(type(wrapper)) if wrapper else None)

    def shared_changes(self) -> list[str]:
        """What all instances share and has changed since the first was made."""
        return state.changed(self.shared_at_first, state.fingerprints(state.shared(self.inner)))

    def _noted(self, run: Rollout) -> Rollout:
        episode = run.episode
        if episode.failure and episode.failure.hung and not episode.maybe_illegal:
            plan = episode.plan
            self._hangs.append(Call("", False, plan.seed, episode.steps, plan.policy.name))
        return run


def divergence(reference: Episode, run: Rollout) -> Divergence | None:
    """How the latest call of a run differs from the same call of an earlier episode."""
    episode, step = run.episode, run.episode.steps
    failures = episode.failure, reference.failure if step == reference.steps else None
    if any(each and each.hung for each in failures) or step > reference.steps:
        return None
    if any(failures):
        what = f"whether {(failures[0] or failures[1] or [''])[0]}() raises"
        return None if all(failures) else Divergence(episode, step, what, failed=True)
    differing = timestep_difference(reference.timesteps[step], run.last)
    return Divergence(episode, step, differing) if differing else None


def _stretches(episodes: Iterable[Episode]) -> list[list[Episode]]:
    """The episodes, grouped by the instance that played them."""
    stretches: list[list[Episode]] = []
    for episode in episodes:
        if not (stretches and episode.used):
            stretches.append([])
        stretches[-1].append(episode)
    return stretches
