"""CMA-ES on noisy returns, with races between candidates before it and after it.

All candidates of a round play the same episodes, and each round has new ones.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from simhitch.contract import Array
from simhitch.optimizing.contest import Contest
from simhitch.optimizing.parameters import Point, Tunable, moved
from simhitch.optimizing.scorer import Scorer

_STEP_SIZE = 0.1  # CMA-ES's first, as a share of each range
_STARTS = 3
_APART = 0.15  # of some range, between two starts
_NEAR_A_BOUND = 0.1
_PRICE = 0.003  # the share of the return that an optional term must add
_MOST_SAMPLED = 64  # for each parameter


class Search:
    """`best` is the best so far, however soon the budget ends."""

    def __init__(self, scorer: Scorer, tunable: Tunable) -> None:
        self.best = self.start = tunable.point_of(tunable.arguments)
        self.contest = Contest(scorer)
        self._scorer, self._tunable = scorer, tunable
        self._rng = np.random.default_rng(scorer.seed)

    def run(self) -> Point:
        """Over the whole of each range."""
        starts, ends = [self.best], []
        with self._scorer.spending(0.2):
            starts = self._survey()
        self.contest.check_any_worked()
        self.best = starts[0]
        with self._scorer.spending(0.4):
            for left, start in zip(range(len(starts), 0, -1), starts, strict=True):
                with self._scorer.spending(1 / left):
                    near = self._evolve(start, _STEP_SIZE, 0.5, generations=0.4)[0]
                    ends += [near, self._scan(near)]
        self.choose([*ends, *starts], 0.15)
        return self.refine(_STEP_SIZE / 2)

    def refine(self, step_size: float) -> Point:
        """Near the best so far."""
        before, stages = self.best, 3 if self._scorer.spec.limits else 1
        finalists = [before]
        for left in range(stages, 0, -1):
            if self._scorer.spec.limits:
                with self._scorer.spending(0.25 / left):
                    self.contest.find_hard_episodes(self._tunable.controller(self.best))
            share = 0.75 / (left + 0.25 * (left > 1))
            finalists = self._evolve(self.best, step_size, share, generations=1 / stages)
            self.best, step_size = finalists[0], step_size / 2
        self.choose([*finalists, before, self.start, *self._neighbours()], 0.7)
        self.choose(list(self._neighbours()), 1)
        return self.best

    def choose(self, points: Sequence[Point], share: float) -> None:
        """The best of these and of the best so far, which wins a tie."""
        with self._scorer.spending(share):
            self.best = self._race([self.best, *points])[0]

    def simplify(self, optional: Iterable[int]) -> None:
        """Sets each of these parameters to 0, unless it earns its keep."""
        used = [at for at in optional if self.best[at]]

        def ranked(points: Sequence[Point], share: float) -> list[int]:
            episodes = int(self._scorer.affordable * share / len(points)) - self.contest.extra
            handicaps = [_PRICE * sum(bool(each[at]) for at in used) for each in points]
            return self.contest.rank(self._controllers(points), max(episodes, 1), handicaps)

        with self._scorer.spending(1):
            order = ranked([self.best, *(moved(self.best, at, 0.0) for at in used)], 0.6)
            simpler = [self.best]
            for place in order[: order.index(0)]:
                simpler.append(moved(simpler[-1], used[place - 1], 0.0))
            if simpler[1:]:
                self.best = simpler[ranked(simpler, 1)[0]]

    def _survey(self) -> list[Point]:
        """The best few of a Latin hypercube, that lie apart."""
        size = len(self.best)
        self._ranked([self.best], 1)  # which shows what an episode costs
        count = int(min(self._scorer.affordable / 2, _MOST_SAMPLED * size))
        cells = self._rng.permuted(np.tile(np.arange(count), (size, 1)), axis=1).T
        sample = (cells + self._rng.random(cells.shape)) / max(count, 1)
        points = list(dict.fromkeys([self.best, *map(self._tunable.point, sample)]))
        with self._scorer.spending(1):
            episodes = max(int(self._scorer.affordable / 2 / len(points)), 1)
            order = self.contest.rank_distinct(self._controllers(points), min(episodes, 4))
            points = [points[at] for at in order[: max(len(points) // 8, 2 * _STARTS)]]
        starts: dict[Point, Array] = {}
        for point in self._race(points, keep=2 * _STARTS):
            place = self._tunable.positions(point)
            if all(np.abs(place - other).max() > _APART for other in starts.values()):
                starts[point] = place
        return list(starts)[:_STARTS]

    def _evolve(
        self, start: Point, step_size: float, share: float, generations: float
    ) -> list[Point]:
        """The mean of the late generations, and then other finalists. `generations` is a share of
        the number that a whole search is given. Each has more episodes than the one before.
        """
        from cmaes import CMA  # which imports scipy.stats

        size, point = len(start), self._tunable.point
        means, winners = [self._tunable.positions(start)], [start]
        bounds, seed = np.tile([0.0, 1.0], (size, 1)), int(self._rng.integers(2**31))
        strategy = CMA(means[0], step_size, bounds, n_max_resampling=2, seed=seed)
        weights = np.linspace(1, 3, math.ceil(generations * (15 + 5 * size)))
        with self._scorer.spending(share):
            for weight, rest in zip(weights, weights[::-1].cumsum()[::-1], strict=True):
                asked = [strategy.ask() for _ in range(strategy.population_size)]
                points = list(map(point, asked))
                if len(distinct := list(dict.fromkeys(points))) == 1:
                    break
                episodes = self._scorer.affordable * weight / rest / len(points)
                ranked = self._ranked(distinct, max(int(episodes) - self.contest.extra, 2))
                strategy.tell([(x, ranked.index(at)) for x, at in zip(asked, points, strict=True)])
                means.append(strategy.mean.copy())
                winners.append(ranked[0])
                if strategy.should_stop():
                    break
        if len(means) == 1:
            return winners
        late = np.mean(means[-math.ceil(len(means) / 4) :], axis=0)
        return [point(late), *winners[-2:], point(means[-1]), point(means[len(means) // 2])]

    def _scan(self, point: Point) -> Point:
        """Along the whole range of each parameter in turn, which leads off a plateau."""
        parameters = self._tunable.parameters
        with self._scorer.spending(1):
            for index, each in enumerate(parameters):
                left = len(parameters) - index
                size = int(min(self._scorer.affordable / left * 0.6, _MOST_SAMPLED))
                places = (np.arange(size) + self._rng.random()) / max(size, 1)
                points = [point, *(moved(point, index, each.value(at)) for at in places)]
                points = list(dict.fromkeys(points))
                with self._scorer.spending(1 / left):
                    order = self.contest.rank_distinct(self._controllers(points), 1)
                    (point,) = self._race([point, *(points[at] for at in order[:2])])
        return point

    def _neighbours(self) -> Iterator[Point]:
        """What CMA-ES is slow to tell from the best: the next whole numbers, and a near bound."""
        for index, (each, value) in enumerate(
            zip(self._tunable.parameters, self.best, strict=True)
        ):
            others = [value - 1, value + 1] if each.is_whole else []
            if abs((place := each.position(value)) - 0.5) > 0.5 - _NEAR_A_BOUND:
                others.append(each.value(round(place)))
            yield from (moved(self.best, index, x) for x in others if each.low <= x <= each.high)

    def _ranked(self, points: Sequence[Point], episodes: int) -> list[Point]:
        return [points[at] for at in self.contest.rank(self._controllers(points), episodes)]

    def _race(self, points: Sequence[Point], keep: int = 1) -> list[Point]:
        points = list(dict.fromkeys(points))
        return [points[at] for at in self.contest.race(self._controllers(points), keep)]

    def _controllers(self, points: Iterable[Point]) -> list[Any]:
        return list(map(self._tunable.controller, points))
