"""Plays controllers here or on a cluster, within a budget of steps and time."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from simhitch.contract import Actions, Frame, InputError, Simulator
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.optimizing.population import Population, Scores
from simhitch.randomness.seeds import run_seed
from simhitch.sources.source import Source
from simhitch.stepping.boundary import Wrapper
from simhitch.stepping.rollout import Plan

if TYPE_CHECKING:
    from simhitch.execution.cluster import Cluster

FIRST_EPISODE = 2**30
"""A search's episodes are numbered from here, so no other job of the same seed meets them."""
_MOST_WORLDS = 512
_LENGTH_KEPT = 0.8  # of the estimate of an episode's length, at each new batch


class OutOfBudgetError(Exception):
    """It ends the nearest `Scorer.spending` block."""


@dataclass(frozen=True)
class Budget:
    steps: float = math.inf
    """Decisions, of all agents together."""
    seconds: float = math.inf
    episodes: float = math.inf


class Scorer:
    """With no limit on its seconds, what it can afford follows from the seed alone."""

    def __init__(self, simulator: Simulator, seed: int) -> None:
        if not simulator.spec.has_reward:
            raise InputError(f"{simulator.spec.name} has no reward; give it one in a task file")
        self.simulator = _Counted(simulator, self._count)
        self.spec, self.seed = simulator.spec, run_seed(seed)
        self.steps = self.episodes = 0
        self.episode_length = float(self.spec.horizon or 1) * (self.spec.agent_count or 1)
        self.on_progress: Callable[[Scores], None] = lambda scores: None
        self._population = Population(self.simulator)
        self._next_episode = FIRST_EPISODE
        self._began = time.monotonic()
        self._ends = [np.full(3, np.inf)]  # of each open block, as `_used` counts

    def __call__(self, controllers: Sequence[Any], episodes: Sequence[int]) -> Scores:
        count, before = len(controllers) * len(episodes), self.steps
        if self.episodes and count > self.affordable:
            raise OutOfBudgetError
        scores = self._play(controllers, Plan(self.seed, episodes))
        if finished := np.isfinite(scores.returns).sum():
            kept = _LENGTH_KEPT if self.episodes else 0
            length = max((self.steps - before) / finished, 1)
            self.episode_length = kept * self.episode_length + (1 - kept) * length
        self.episodes += count
        self.on_progress(scores)
        return scores

    def fresh(self, count: int) -> list[int]:
        """Episodes that have not been played."""
        self._next_episode += count
        return list(range(self._next_episode - count, self._next_episode))

    @property
    def affordable(self) -> float:
        """Episodes that fit in what is left of the innermost block."""
        steps, seconds, episodes = self._ends[-1] - (used := self._used)
        speed = max(self.steps, 1) / max(used[1], 1e-9)
        return max(float(min(min(steps, seconds * speed) / self.episode_length, episodes)), 0)

    @property
    def spent(self) -> float:
        """The share of the outermost block."""
        return float(np.max(self._used / self._ends[:2][-1]))

    @contextmanager
    def spending(self, part: float | Budget) -> Iterator[None]:
        """A block that ends when it cannot go on within this budget, or this share of the rest."""
        used = self._used
        rest = self._ends[-1] - used
        room = dataclasses.astuple(part) if isinstance(part, Budget) else part * rest
        self._ends.append(np.minimum(used + room, self._ends[-1]))
        try:
            with suppress(OutOfBudgetError):
                yield
        finally:
            self._ends.pop()

    @property
    def _used(self) -> Any:
        return np.array([self.steps, time.monotonic() - self._began, self.episodes])

    def _count(self, steps: int) -> None:
        """Before these steps are taken. They are refused if the outermost block has no room."""
        steps_end, seconds_end, _ = self._ends[:2][-1]
        if self.steps + steps > steps_end or time.monotonic() - self._began > seconds_end:
            raise OutOfBudgetError
        self.steps += steps

    def _play(self, controllers: Sequence[Any], plan: Plan) -> Scores:
        return self._population.play(controllers, plan)


class _Counted(Wrapper):
    def __init__(self, inner: Simulator, count: Callable[[int], None]) -> None:
        super().__init__(inner)
        self._count = count

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        self._count(sum(len(each.world) for each in actions.values()))
        return self.inner.step(actions)


class _ClusterScorer(Scorer):
    """Its own simulator is one world, for the spec and for step tests."""

    def __init__(
        self, simulator: Simulator, seed: int, cluster: "Cluster", source: Source, runtime: Runtime
    ) -> None:
        super().__init__(simulator, seed)
        there = dataclasses.replace(runtime, ray=None, faults=None)  # it does not share our disk
        self._cluster, self._play_alone = cluster, partial(_play_alone, source, there)

    def _play(self, controllers: Sequence[Any], plan: Plan) -> Scores:
        scores = Scores.blank(len(controllers), len(plan.episodes), len(self.spec.limits))
        tasks = max(self._cluster.cpus, 1)
        rows = np.array_split(range(len(controllers)), min(tasks, len(controllers)))
        columns = np.array_split(plan.episodes, min(tasks // len(rows), len(plan.episodes)))
        blocks = [(row, column) for row in rows for column in columns]
        items = [([controllers[at] for at in r], Plan(plan.seed, c.tolist())) for r, c in blocks]
        errors: dict[int, str] = {}
        outcomes = self._cluster.map(self._play_alone, items)
        for (row, column), (part, steps) in zip(blocks, outcomes, strict=True):
            cells = np.ix_(row, np.flatnonzero(np.isin(plan.episodes, column)))
            scores.returns[cells], scores.excess[cells] = part.returns, part.excess
            errors |= {int(row[at]): error for at, error in part.errors.items()}
            self.steps += steps
        scores.returns[list(errors)] = np.nan
        return Scores(scores.returns, scores.excess, errors)


def _play_alone(
    source: Source, runtime: Runtime, item: tuple[Sequence[Any], Plan]
) -> tuple[Scores, int]:
    (controllers, plan), steps = item, list[int]()
    with open_simulator(source, runtime, len(controllers) * len(plan.episodes)) as simulator:
        return Population(_Counted(simulator, steps.append)).play(controllers, plan), sum(steps)


@contextmanager
def open_scorer(
    source: Source, runtime: Runtime, seed: int, controller: Any = None
) -> Iterator[Scorer]:
    """`controller` names the files that a cluster needs beside the source's."""
    runtime = dataclasses.replace(runtime, paired=True)
    with ExitStack() as stack:
        here = dataclasses.replace(runtime, ray=None, worlds=1) if runtime.ray else runtime
        simulator = stack.enter_context(open_simulator(source, here, _MOST_WORLDS))
        if not runtime.ray:
            yield Scorer(simulator, seed)
            return
        from simhitch.execution.cluster import Cluster

        cluster = Cluster(runtime.ray, [source.origin, controller], source.options)
        yield _ClusterScorer(simulator, seed, stack.enter_context(cluster), source, runtime)
