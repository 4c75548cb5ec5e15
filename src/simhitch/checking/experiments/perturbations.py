"""Experiments that reach into an instance: they follow its numbers, and change one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from simhitch.checking.drivers.base import AEC
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import methods
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.harness import Harness
from simhitch.checking.playing.rollout import Instance

History = dict[str, list[Any]]
"""For each number that an instance holds: its value after the reset, and after each step."""

_FAR = 10_080 * 144  # steps; a whole number of days and weeks, so that a time of day is unchanged
_MOST_CLOCKS = 4
_MOST_LIMITS = 8


def followed(harness: Harness, plan: Plan, on: Instance) -> tuple[Episode, History]:
    run = harness.begin(plan, on)
    history = {path: [place.value] for path, place in state.quantities(on.env).items()}
    while harness.advance(run):
        now = state.quantities(on.env)
        history = {path: [*seen, now[path].value] for path, seen in history.items() if path in now}
    return run.episode, history


def perturbed(
    harness: Harness, plan: Plan, on: Instance, step: int, path: str, amount: Any
) -> Episode:
    """An episode in which `amount` is added to one number after a step."""
    run = harness.begin(plan, on, perturbed=True)
    while harness.advance(run):
        if run.episode.steps == step and (place := state.quantities(on.env).get(path)):
            place.add(amount)
    return run.episode


def clock_jumps(harness: Harness, episode: Episode) -> Iterator[tuple[str, Episode]]:
    """Plays an episode's first steps again, with one of the instance's clocks put forward.

    That shows a time limit that is too long, or too hard, to reach by playing. A clock is a number
    that moves one way, and alike under two policies.
    """
    lead = 3 * (len(episode.spaces) if harness.api == AEC else 1)
    if harness.factory.outside or episode.steps <= 2 * lead:
        return
    plan = episode.plan._replace(steps=lead)
    rival = policies.SLOW if plan.policy is policies.RANDOM else policies.RANDOM
    with harness.fresh() as instance:
        _, other = followed(harness, plan._replace(policy=rival), instance)
        _, history = followed(harness, plan, instance)
        clocks = [
            path
            for path, values in history.items()
            if _moves_one_way(values) and values[: len(other.get(path, ()))] == other.get(path)
        ]
        limits = _limits(instance, history)
        for path in clocks[:_MOST_CLOCKS]:
            for amount in _jumps(history[path], limits):
                jumped = perturbed(
                    harness, plan._replace(steps=2 * lead), instance, lead, path, amount
                )
                yield path, jumped
                if jumped.failure and jumped.failure.hung:
                    return


def _moves_one_way(values: list[Any]) -> bool:
    return len(set(values)) > 2 and values in (sorted(values), sorted(values, reverse=True))


def _limits(instance: Instance, history: History) -> list[Any]:
    """The largest constants in an instance and its code. A limit may be tested for equality."""
    constants = [values[0] for values in history.values() if values[0] == values[-1]]
    constants += [place.value for place in state.shared(instance.inner)]
    constants += [each for _, f in methods(instance.inner) for each in f.__code__.co_consts]
    numbers = {each for each in constants if type(each) in (int, float) and 0 < each < _FAR}
    return sorted(numbers, reverse=True)[:_MOST_LIMITS]


def _jumps(values: list[Any], limits: list[Any]) -> list[Any]:
    now, pace = values[-1], max((later - earlier for earlier, later in pairwise(values)), key=abs)
    ends = [0] if pace < 0 else limits
    steps = [int((end - now) // pace) - 2 for end in ends]
    return [pace * each for each in (*steps, _FAR) if each > 0]
