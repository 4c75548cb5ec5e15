"""Plays one episode on one instance, a step at a time, and keeps the record."""

import math
from collections.abc import Callable
from typing import Any

from simhitch.checking import chance, state
from simhitch.checking.drivers.base import Driver
from simhitch.checking.episodes import Episode, Trial, Turn
from simhitch.checking.guard import Call, CallFailedError, Guard
from simhitch.checking.policies import Controls, Player
from simhitch.checking.sites import Site
from simhitch.checking.values import difference, size, snapshot

_MOST_BYTES = 32_000_000  # of observations in one episode's record


class Instance:
    """One instance of the environment, with what playing on it needs."""

    def __init__(
        self, driver: Driver, guard: Guard, horizon: int | None, plain_integers: bool
    ) -> None:
        self.driver = driver
        self.inner = driver.inner
        self.env = driver.env
        self.guard = guard
        self.horizon = horizon or (driver.horizon if driver.habits.bare else None) or math.inf
        """The time limit that a wrapper or an adapter would add."""
        self.resets: list[tuple[Any, Site]] = []
        self.latest: Episode | None = None
        self.shared_generators = chance.OUTSIDE | chance.generators(state.shared(self.inner))
        self.plain_integers = plain_integers
        self._controls: dict[Any, Controls] = {}

    def generators(self) -> dict[str, Any]:
        """Every generator that it can draw from, by name."""
        if hasattr(self.inner, "_np_random"):
            _ = self.inner.np_random  # Gymnasium makes it on first use
        return self.shared_generators | chance.generators(state.held(self.inner))

    def controls(self, agent: Any) -> Controls:
        space, known = self.driver.space("action", agent), self._controls.get(agent)
        if known is None or not (known.space is space or known.space == space):
            alike = (each for each in self._controls.values() if each.space is space)
            known = next(alike, None) or Controls(space)
        self._controls[agent] = known
        return known


class Run:
    """Making one resets the instance. `tampered` says that the caller will meddle with it."""

    def __init__(
        self, instance: Instance, trial: Trial, *, keep: bool = True, tampered: bool = False
    ) -> None:
        self.instance = instance
        self.episode = Episode(trial, instance.driver, instance.driver.used, doubtful=tampered)
        self._driver = instance.driver
        self._keep = keep
        self._bytes_each = 0
        self._player = Player(trial.policy, trial.seed)
        self._other = trial.detour and Player(trial.detour.policy, trial.seed + 1)
        self._allowed: dict[Any, Any] = {}
        self._driver.used, self._driver.guessed = True, False
        if trial.pinned:
            chance.pin(instance.generators(), trial.seed, trial.stirred)
        self._call("reset", self._driver.reset, trial.seed if trial.seeded else None)
        earlier, instance.latest = instance.latest, self.episode
        if earlier and earlier.turns and is_overwritten(earlier.turns[-1]) is not None:
            self.episode.overwritten = earlier

    @property
    def last(self) -> Turn:
        return self.episode.turns[-1]

    @property
    def going(self) -> bool:
        episode = self.episode
        if episode.failure or self.last.over or episode.steps >= episode.trial.steps:
            return False
        return self._bytes_each * len(episode.turns) < _MOST_BYTES or episode.steps < 3

    def advance(self) -> None:
        episode = self.episode
        episode.steps += 1
        given = self._driver.pack({agent: self._choose(agent) for agent in self.last.acting})
        action = snapshot(given)
        self.instance.resets.clear()
        if turn := self._call("step", self._driver.step, given):
            turn.action, turn.given = action, given
            calls = self.instance.resets
            turn.reset_at = next((at for who, at in calls if who is self.instance.inner), None)
        else:
            episode.failed_action = action

    def _choose(self, agent: Any) -> Any:
        controls, allowed = self.episode.controls[agent], self._allowed[agent]
        levels = self._player.levels(agent, controls.size or 1)
        trial = self.episode.trial
        if trial.detour and self._other and trial.detour.applies(agent, self.episode.steps):
            other = self._other.levels(agent, len(levels))
            levels = trial.detour.merged(levels, other, controls)
        if self._keep:
            self.episode.levels.append(levels)
        return controls.action(levels, allowed, trial.plain_integers or self.instance.plain_integers)

    def _call(self, method: str, function: Callable[[Any], Turn], argument: Any) -> Turn | None:
        episode, guard, trial = self.episode, self.instance.guard, self.episode.trial
        episode.doubtful = episode.doubtful or self._driver.guessed
        call = Call(method, episode.doubtful, trial.seed, episode.steps, trial.policy.name)
        try:
            turn = guard.call(call, function, argument)
        except CallFailedError as error:
            episode.failure = error.failure
            return None
        turn.step, turn.warned_at = episode.steps, guard.warned_at
        turn.over = turn.over or episode.steps >= self.instance.horizon
        self._bytes_each = self._bytes_each or size(turn.observations)
        if not self._keep:
            episode.turns.clear()
        episode.turns.append(turn)
        self._prepare(turn)
        return turn

    def _prepare(self, turn: Turn) -> None:
        """Notes newcomers' spaces, and what each acting agent may do."""
        for agent in turn.observations:
            if agent not in self.episode.spaces:
                self.episode.spaces[agent] = self._driver.space("observation", agent)
        for agent, mask in turn.acting.items():
            controls = self.episode.controls[agent] = self.instance.controls(agent)
            self._allowed[agent], fault = controls.allowed(mask)
            if fault:
                turn.mask_faults[agent] = fault
                self.episode.doubtful = True


def is_overwritten(turn: Turn) -> str | None:
    """The path of what has changed in the observation since it was returned, if anything has."""
    return None if turn.handed is None else difference(turn.parts["obs"], turn.handed)
