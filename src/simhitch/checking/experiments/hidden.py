"""Finds variables of an instance that move its rewards and none of its observations.

Each is given the value that it has in another episode, and the two courses are compared.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from simhitch.checking.inspection import state
from simhitch.checking.inspection.values import difference, flat, snapshot
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.harness import Harness
from simhitch.checking.playing.rollout import Instance
from simhitch.contract import Array

_SEEDS = range(6)
_POLICIES = (policies.RANDOM, policies.SLOW, policies.HIGHEST, policies.LOWEST, policies.EXTREME)
_STEPS = 30
_MOST_VARIABLES = 40
_MOST_STEPS = 8000
_FEWEST_STEPS = 3
_SAMPLES = 80


class Hidden(NamedTuple):
    path: str
    after: int
    """The step after which it was given another value."""
    values: tuple[Any, Any]
    """Its own value in `episode`, and the one that it was given."""
    episode: Episode
    step: int
    rewards: tuple[float, float]
    """What that step pays with each value."""
    reordered: float
    """How often the value decides which of two policies earns more, at a step that it moves."""
    changes: bool
    """Whether it changes in the course of an episode."""


def hidden_variables(harness: Harness, after: int) -> Iterator[Hidden]:
    """Those that differ from seed to seed after so many steps."""
    with harness.fresh() as instance:
        held = [
            _variables(harness, instance, Plan(policies.RANDOM, seed, after)) for seed in _SEEDS
        ]
        later = _variables(harness, instance, Plan(policies.RANDOM, _SEEDS[0], after + _STEPS))
        usual, began = cache(partial(harness.play, on=instance)), harness.steps
        shared = [path for path in held[0] if all(path in each for each in held)]
        varying = [p for p in shared if any(_differ(held[0][p], each[p]) for each in held)]
        for path in varying[:_MOST_VARIABLES]:
            if harness.steps - began > _MOST_STEPS:
                return
            values = [each[path] for each in held]
            changes = _differ(values[0], later.get(path))
            if found := _exchanged(harness, instance, usual, path, values, after):
                yield found._replace(changes=changes)


def samples(harness: Harness, variable: Hidden) -> tuple[Array, Array]:
    """A variable and the observation, in many episodes."""
    rows = []
    with harness.fresh() as instance:
        for seed in range(_SAMPLES):
            episode = harness.play(Plan(policies.RANDOM, seed, variable.after), instance)
            place = state.variables(instance.env).get(variable.path)
            if place and not episode.failure:
                value = flat(place.value)[:_MOST_VARIABLES]
                rows.append((value, flat(episode.timesteps[-1].observations)))
    values, observations = zip(*(r for r in rows if len(r[0]) == len(rows[0][0])), strict=True)
    return np.array(values), np.array(observations)


def is_exogenous(harness: Harness, variable: Hidden) -> bool:
    """Whether its value owes nothing to the actions."""
    plans = (Plan(policy, _SEEDS[0], variable.after) for policy in _POLICIES)
    with harness.fresh() as instance:
        first, *rest = (_variables(harness, instance, plan).get(variable.path) for plan in plans)
    return not any(_differ(first, each) for each in rest)


def _variables(harness: Harness, instance: Instance, plan: Plan) -> dict[str, Any]:
    harness.play(plan, instance)
    places = state.variables(instance.env)
    return {path: snapshot(place.value) for path, place in places.items()}


def _differ(one: Any, other: Any) -> bool:
    return difference(one, other) is not None


def _exchanged(
    harness: Harness, instance: Instance, usual: Any, path: str, values: list[Any], after: int
) -> Hidden | None:
    found, steps, reordered, ordered = None, set(), 0, 0
    for seed, own in zip(_SEEDS, values, strict=True):
        other = next(each for each in values[seed:] + values if _differ(own, each))
        rewards = np.full((2, len(_POLICIES), after + _STEPS + 1), np.nan)
        for number, policy in enumerate(_POLICIES):
            plan = Plan(policy, seed, after + _STEPS)
            episode = usual(plan)
            pairs = _paired_rewards(harness, instance, episode, path, other, after)
            if pairs is None:
                return None
            moved = [
                step for step, (one, two) in pairs.items() if not np.isclose(one, two, 1e-6, 0)
            ]
            rewards[:, number, list(pairs)] = np.reshape(list(pairs.values()), (-1, 2)).T
            steps.update(moved)
            if moved and not found:
                found = Hidden(
                    path, after, (own, other), episode, moved[0], pairs[moved[0]], 0, False
                )
        is_moved = (abs(rewards[0] - rewards[1]) > 0).any(axis=0)
        for one, two in combinations(range(len(_POLICIES)), 2):
            signs = np.sign((rewards[:, one] - rewards[:, two]).round(9))
            signs = signs[:, np.isfinite(signs).all(axis=0) & is_moved]
            ordered += int(signs.any(axis=0).sum())
            reordered += int((signs[0] != signs[1]).sum())
        if steps == {after + 1} and seed > 0:
            return None  # it is drawn anew in every step
    if not found or len(steps) < _FEWEST_STEPS:
        return None
    return found._replace(reordered=reordered / max(ordered, 1))


def _paired_rewards(
    harness: Harness, instance: Instance, usual: Episode, path: str, value: Any, after: int
) -> dict[int, tuple[float, float]] | None:
    """By step, the usual reward and that with the other value. None if an observation differs."""
    run = harness.begin(
        usual.plan._replace(steps=len(usual.timesteps) - 1), instance, perturbed=True
    )
    pairs = {}
    while run.going:
        if run.episode.steps == after and (place := state.variables(instance.env).get(path)):
            place.holder[place.key] = snapshot(value)
        if not harness.advance(run):
            return None
        one, two = usual.timesteps[run.last.step], run.last
        if _differ(one.observations, two.observations):
            return None
        # A card that is turned up at the end, or a breaking point, is chance and no goal.
        ended, going = (one, two) if one.over else (two, one)
        if two.step > after and (
            not ended.over or (ended.reward > going.reward and not going.over)
        ):
            pairs[two.step] = one.reward, two.reward
    return pairs
