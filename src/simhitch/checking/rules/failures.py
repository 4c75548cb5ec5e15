"""Calls that do not return."""

from collections.abc import Iterator
from typing import Any

from simhitch.checking.findings import Finding
from simhitch.checking.guard import Failure
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.rule import Rule
from simhitch.checking.rules.observations import non_finite


class Crash(Rule):
    """`reset` or `step` raises, exits or kills the process on a legal call.

    A learner's clipped actions lie exactly on the bounds, where random samples never do, so those
    are tried too. A crash that another finding explains is left out.
    """

    kind = "crash"
    bad = "gear = gears[int(level * len(gears))]  # level may be 1"
    fix = "gear = gears[min(int(level * len(gears)), len(gears) - 1)]  # allow every legal action"

    def watch(self, episode: Episode) -> Iterator[Finding]:
        if episode.failure and not (episode.failure.hung or any(non_finite(episode))):
            yield from _of_episode(self, episode, episode.failure)


class Hang(Rule):
    """One call of `reset` or `step` does not return.

    Gymnasium's and Stable-Baselines3's workers then wait for ever, without a word.
    """

    kind = "hang"
    bad = """
        while cell in taken:
            cell = rng.integers(cells)
    """
    fix = """
        free = [cell for cell in range(cells) if cell not in taken]
        cell = rng.choice(free) if free else None  # give every loop and wait a way out
    """

    def watch(self, episode: Episode) -> Iterator[Finding]:
        if episode.failure and episode.failure.hung:
            yield from _of_episode(self, episode, episode.failure)


def failure_finding(failure: Failure, **replay: Any) -> Finding:
    """For a call that took the process with it, so that there is no episode to read."""
    location = failure.location._asdict() if failure.location else {}
    rule = Hang if failure.hung else Crash
    return rule.describe(
        failure.method, _message(failure), seen=failure.cause, **location, **replay
    )


def _of_episode(rule: Rule, episode: Episode, failure: Failure) -> Iterator[Finding]:
    if not episode.maybe_illegal:
        method, message, location = failure.method, _message(failure), failure.location
        yield rule.finding(
            method, message, episode, episode.steps, location=location, seen=failure.cause
        )


def _message(failure: Failure) -> str:
    return f"{failure.method}() {failure.cause}"
