"""Learning from few real steps: collect, fit a twin, train in it, and repeat."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simhitch.contract import Array, InputError, Reference, Simulator, Spec, Values, join, take
from simhitch.datasets.noise import Noisy
from simhitch.fitting.data import FEWEST_STEPS, Data, Known, applied, obstacle
from simhitch.policy import Policy, RolePolicy
from simhitch.stepping.ledger import Transitions
from simhitch.training.demonstrations import dataset_columns, gather
from simhitch.training.learner import Iteration, Learner, Problem, State, part, prefixed
from simhitch.training.settings import OWN, SLOW, Settings
from simhitch.training.warmup import Warmup
from simhitch.twin import OUTSIDE, Twin

TrainIn = Callable[[Twin, Mapping[str, Any], Policy], tuple[Policy, State]]
"""From a twin, settings and the policy so far, to a new policy and its learner's state."""

# By the share of the real steps after which each round fits: its noise, and its steps in the twin.
_ROUNDS = {0.2: (0.3, 150_000), 0.5: (0.15, 250_000), 1.0: (0.12, None)}
_KEPT = 0.8  # of the real steps. The earliest are far from where a good policy goes.
_FEWEST, _FEWEST_IF_SLOW, _MOST = 5000, 6 * FEWEST_STEPS, 30_000  # real steps
_SECONDS = 90.0  # that the fits and the training in them take
_COMPATIBLE = {"steps", "worlds", "gamma", "hidden", "memory", "algo", "twin"}
_REAL = "real steps"


def with_twin_chosen(
    settings: Settings,
    spec: Spec,
    given: Mapping[str, Any],
    library: str,
    speed: float,
    budget: float,
) -> Settings:
    """`speed` is the seconds for a decision, and `budget` those for the run."""
    reason = obstacle(spec) or (None if spec.simultaneous else "has steps of varying length")
    if settings.twin:
        if reason or library != OWN:
            cause = f"{spec.name} {reason}" if reason else f"--with {library} cannot train in one"
            raise InputError(f"twin=true needs a twin, but {cause}")
        if settings.steps < _FEWEST_IF_SLOW:
            raise InputError(f"twin=true needs at least {_FEWEST_IF_SLOW} steps")
    elif settings.twin is None:
        is_few = (_FEWEST_IF_SLOW if speed > SLOW else _FEWEST) <= settings.steps <= _MOST
        is_open = library == OWN and given.keys() <= _COMPATIBLE and budget > 2 * _SECONDS
        is_possible = not reason and OUTSIDE not in spec.metrics and _sees_its_limits(spec)
        settings = dataclasses.replace(settings, twin=is_few and is_open and is_possible)
    if not settings.twin:
        return settings
    steps = settings.steps
    if math.isfinite(budget) and "steps" not in given:
        steps = max(int(min(steps, _MOST) * max(1 - _SECONDS / budget, 0.5)), _FEWEST_IF_SLOW)
    steps = steps if "steps" in given else min(steps, _MOST)
    warmup = given.get("warmup", steps // 20)
    return dataclasses.replace(settings, steps=steps, stop_early=False, warmup=warmup)


def _sees_its_limits(spec: Spec) -> bool:
    (role,) = spec.roles.values()
    fields = {**role.columns, **role.action}
    return all(Reference.parse(each.of, fields).name in fields for each in spec.limits.values())


def has_masks(warmup: Warmup) -> bool:
    memos = (part("allowed", each.memo, ".") for each in warmup.experience.values())
    return not all(mask.all() for masks in memos for mask in masks.values())


class ModelBasedLearner(Learner):
    """Each round trains a new policy. Only real steps count, and none is spent on evaluations."""

    def __init__(
        self,
        problem: Problem,
        simulator: Simulator,
        first: Learner,
        played: list[Mapping[str, Transitions]],
        train_in: TrainIn,
        say: Callable[[str], None],
    ) -> None:
        """`first` has the policy to begin with, and `played` the real steps so far."""
        super().__init__(problem)
        self._problem, self._simulator, self._train_in, self._say = (
            problem,
            simulator,
            train_in,
            say,
        )
        self._policy, self._state = Policy(first.policies(), {}), first.state()
        self._real: Values = part(_REAL, problem.state or {})
        self._is_done = False
        for each in played:
            self._add(each)

    def learn(self, progress: float, most: int) -> Iteration:
        if self._is_done:  # with a few steps to spare
            return Iteration()
        # A resumed run may have come as far as any round's end.
        end = min(each for each in _ROUNDS if each > min(progress + 0.05, 0.99))
        (noise, inner_steps), problem, iteration = _ROUNDS[end], self._problem, Iteration()
        steps = most if end == 1 else min(most, int((end - progress) * problem.settings.steps))
        exploring = Noisy(self._policy.controller(self.spec), self._simulator, noise)
        seed = problem.seed + len(self._real["reward"])
        self._add(gather(self._simulator, exploring, seed, steps, self._length(), iteration))
        if not iteration.steps:
            return iteration
        self._say(f"fitting a twin to {len(self._real['reward']):,} real steps, and training in it")
        settings = {"steps": inner_steps} if inner_steps else {}
        self._policy, self._state = self._train_in(self._fit(seed), settings, self._policy)
        self._is_done = end == 1
        return iteration

    def policies(self) -> dict[str, RolePolicy]:
        return {
            name: each for name, each in self._policy.roles.items() if isinstance(each, RolePolicy)
        }

    def state(self) -> State:
        return {**self._state, **prefixed(_REAL, self._real)}

    def _add(self, played: Mapping[str, Transitions]) -> None:
        for each in played.values():
            columns = dict(applied(self.spec, dataset_columns(each)))
            if self._real:
                columns["episode"] = columns["episode"] + self._real["episode"].max() + 1
            self._real = join([self._real, columns]) if self._real else columns

    def _lengths(self) -> Array:
        return np.bincount(self._real["episode"])

    def _length(self) -> int:
        """Of an episode, as far as is known. Until one is seen to end, it may be longer."""
        if (is_over := self._real["terminated"] | self._real["truncated"]).any():
            return int(self._real["step"][is_over].mean()) + 1
        return self.spec.horizon or 10 * int(self._lengths().max())

    def _fit(self, seed: int) -> Twin:
        from simhitch.fitting.twins import fit_twin  # which imports JAX

        (role,) = self.spec.roles.values()
        episodes = self._real["episode"]
        first = np.searchsorted(episodes, episodes[int((1 - _KEPT) * len(episodes))])
        data = Data.of(
            role, take(self._real, slice(min(first, len(episodes) - FEWEST_STEPS), None))
        )
        spec = dataclasses.replace(
            self.spec, horizon=self.spec.horizon or int(self._lengths().max())
        )
        return fit_twin(spec, data, Known(), seed)
