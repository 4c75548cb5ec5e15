"""Readings from real episodes, kept in a policy file so that its exports can test themselves."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simhitch.contract import Array, Controller, Integer, Role, Rows, Set, Simulator, Values
from simhitch.encoding.codec import leaves
from simhitch.policy.flat import flatten, places
from simhitch.policy.policy import Policy, Sample
from simhitch.stepping.rollout import Plan, play

_MOST_STEPS = 400
_LEAST_STEPS = 40
_MOST_NUMBERS = 10_000
_MOST_EPISODES = 20


def with_samples(policy: Policy, simulator: Simulator, seed: int = 0) -> Policy:
    """The policy, with what it read in a few episodes on the simulator's first world."""
    wanted = {
        name: _steps_to_keep(each.role)
        for name, each in policy.roles.items()
        if not _has_images(each.role)
    }
    if not wanted:
        return policy
    recorder = _Recorder(policy, simulator)
    steps = play(simulator, recorder, Plan(seed, range(_MOST_EPISODES)), worlds=np.arange(1))
    for _ in itertools.islice(steps, _MOST_STEPS * len(wanted) + 1):
        if all(recorder.count(name) >= most for name, most in wanted.items()):
            break
    samples = {
        name: _joined(recorder.agents[name].values(), most)
        for name, most in wanted.items()
        if recorder.count(name)
    }
    return dataclasses.replace(policy, samples=samples)


def _steps_to_keep(role: Role) -> int:
    size = max(place.stop for place in places(role.columns).values())
    return min(max(_MOST_NUMBERS // size, _LEAST_STEPS), _MOST_STEPS)


def _has_images(role: Role) -> bool:
    return any(
        isinstance(each, Integer) and each.is_image for each in leaves(role.observation).values()
    )


class _Recorder(Controller):
    """At each step, keeps the row of each role's first agent that decides."""

    def __init__(self, policy: Policy, simulator: Simulator) -> None:
        self._policy = policy
        self._controller = policy.controller(simulator.spec)
        self._episode = 0
        self.agents: dict[str, dict[Any, list[tuple[Array, Array]]]] = {
            name: {} for name in policy.roles
        }

    def count(self, role: str) -> int:
        return sum(map(len, self.agents[role].values()))

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._episode += 1
        self._controller.begin(worlds, seeds)

    def act(self, role: str, rows: Rows) -> Values:
        name = role if role in self.agents else next(iter(self.agents))
        policy, first = self._policy.roles[name], rows.take(slice(1))
        masks = [
            first.allowed.get(choice, np.ones((1, each.alternatives), bool))[0]
            for choice, each in policy.action_codec.choices.items()
        ]
        readings = flatten(policy.role.columns, _in_slots(policy.role, first.observation))[0]
        steps = self.agents[name].setdefault((self._episode, role, int(first.agent[0])), [])
        steps.append((readings, np.concatenate([np.empty(0, bool), *masks])))
        return self._controller.act(role, rows)


def _in_slots(role: Role, observation: Values) -> Mapping[str, Array]:
    """One row's Sets with as many slots as the policy declares, and zeros in the empty ones."""
    values = dict(observation)
    for name, field in role.observation.items():
        if isinstance(field, Set):
            values[name] = np.minimum(values[name], field.most)
            for leaf in leaves({name: field}):
                slots, count = np.zeros((1, *role.columns[leaf].shape)), values[name][0]
                slots[:, :count] = values[leaf][:, :count]
                values[leaf] = slots
    return values


def _joined(agents: Iterable[list[tuple[Array, Array]]], most: int) -> Sample:
    steps = [(*step, index == 0) for each in agents for index, step in enumerate(each)][:most]
    readings, allowed, is_first = map(np.array, zip(*steps, strict=True))
    return Sample(readings.astype(np.float32), allowed, is_first)
