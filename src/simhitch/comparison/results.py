"""What each controller made of the same episodes, and how they differ."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from simhitch.comparison.loops import Loop, figure_json
from simhitch.comparison.statistics import (
    FEWEST_EPISODES,
    Estimate,
    Interval,
    mean_interval,
    median_interval,
    outweighs_a_setback,
    ratio,
    share_interval,
)
from simhitch.contract import Array, Limit, Spec, Values, unknown


@dataclass(frozen=True)
class Crossings:
    """How one controller kept one limit, in the episodes that it finished."""

    limit: Limit
    excess: Array = field(repr=False)
    """The furthest that each episode went beyond the limit. Negative if it stayed within."""

    @property
    def count(self) -> int:
        return int((self.excess > 0).sum())

    @property
    def episodes(self) -> int:
        return int((~np.isnan(self.excess)).sum())

    @property
    def rate(self) -> float:
        return self.count / self.episodes if self.episodes else math.nan

    @property
    def interval(self) -> Interval:
        return share_interval(self.count, self.episodes)

    @property
    def worst(self) -> float:
        return float(np.fmax.reduce(self.excess))

    @property
    def kept(self) -> bool:
        return self.rate <= self.limit.chance

    @property
    def broken(self) -> bool:
        """Whether it was crossed more often than luck explains, at the allowed chance."""
        return self.interval[0] > self.limit.chance

    @property
    def verdict(self) -> str:
        return "kept" if self.kept else "broken" if self.broken else "not clear"

    def to_json(self) -> dict[str, Any]:
        return {
            "rate": self.rate,
            "interval": self.interval,
            "chance": self.limit.chance,
            "verdict": self.verdict,
            "worst_excess": self.worst,
        }


@dataclass(frozen=True)
class Result:
    """One controller's episodes, in order. A lost episode's return and metrics are NaN."""

    name: str
    returns: Array = field(repr=False)
    steps: Array = field(repr=False)
    """Decisions, of all agents together."""
    terminated: Array = field(repr=False)
    """Whether the episode ended by itself, and not at a time limit."""
    episode_metrics: Values = field(repr=False)
    traces: Mapping[str, Values] = field(repr=False)
    """By role, a sample of the decisions."""
    scenes: Sequence[Values] = field(repr=False)
    loops: Mapping[str, Loop] = field(default_factory=dict, repr=False)
    travel: Mapping[str, Estimate] = field(default_factory=dict, repr=False)
    """How far each input moved in an episode; for a Choice, how often."""
    limits: Mapping[str, Crossings] = field(default_factory=dict, repr=False)
    trajectories: Mapping[str, Values] = field(default_factory=dict, repr=False)
    """By role, the rows of as many whole episodes as were kept."""
    is_random: bool = field(default=False, repr=False)

    @property
    def finished(self) -> Array:
        return np.isfinite(self.returns)

    @property
    def lost(self) -> int:
        return int((~self.finished).sum())

    @property
    def mean(self) -> float:
        return self.over_finished(np.mean, self.returns)

    @property
    def median(self) -> float:
        return self.over_finished(np.median, self.returns)

    @property
    def metrics(self) -> dict[str, float]:
        """Each metric's mean."""
        each_metric = self.episode_metrics.items()
        return {name: self.over_finished(np.mean, values) for name, values in each_metric}

    @property
    def failures(self) -> int | None:
        """The episodes whose metric `failed` is set, if the simulator has that metric."""
        failed = self.episode_metrics.get("failed")
        return None if failed is None else int((failed > 0).sum())

    @property
    def cost_per_step(self) -> float:
        """Minus all returns, over all steps: what is published as an average cost."""
        return self._cost_per_step[0]

    @property
    def cost_per_step_interval(self) -> Interval:
        return self._cost_per_step[1]

    @property
    def troubles(self) -> Values:
        """For each thing that can go wrong, the episodes in which it did."""
        failed = self.episode_metrics.get("failed", np.zeros(len(self.returns))) > 0
        crossed = {f"crossed {name}": each.excess > 0 for name, each in self.limits.items()}
        return {"lost": ~self.finished, "failed": failed, **crossed}

    @property
    def broken_limits(self) -> list[str]:
        return [name for name, each in self.limits.items() if each.broken]

    @property
    def _cost_per_step(self) -> tuple[float, Interval]:
        return ratio(-self.returns[self.finished], self.steps[self.finished])

    def over_finished(self, statistic: Callable[[Array], Any], values: Array) -> float:
        return float(statistic(values[self.finished])) if self.finished.any() else math.nan

    def figures(self) -> dict[str, Any]:
        """For JSON: all but what is listed episode by episode."""
        return {
            "name": self.name,
            "lost": self.lost,
            "metrics": self.metrics,
            "mean": self.mean,
            "median": self.median,
            "failures": self.failures,
            "cost_per_step": {"mean": self.cost_per_step, "interval": self.cost_per_step_interval},
            "limits": {name: each.to_json() for name, each in self.limits.items()},
            "loops": {name: each.to_json() for name, each in self.loops.items()},
            "travel": {name: figure_json(each) for name, each in self.travel.items()},
            "metric_figures": {
                name: asdict(Estimate.of(each)) for name, each in self.episode_metrics.items()
            },
        }


@dataclass(frozen=True)
class Difference:
    """One controller's return less another's, on the episodes that both finished."""

    name: str
    against: str
    episodes: int
    wins: int
    losses: int
    mean: float
    mean_interval: Interval
    median: float
    median_interval: Interval
    too_few: bool = False
    """Whether there are too few episodes for a verdict, whatever the interval says."""

    @classmethod
    def of(cls, name: str, against: str, gaps: Array) -> Self:
        gaps = gaps[np.isfinite(gaps)]
        mean, median = (gaps.mean(), np.median(gaps)) if len(gaps) else (math.nan, math.nan)
        low, high = mean_interval(gaps)
        too_few = len(gaps) < FEWEST_EPISODES or (
            (low > 0 or high < 0) and not outweighs_a_setback(np.sign(mean) * gaps)
        )
        wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
        figures = float(mean), (low, high), float(median), median_interval(gaps)
        return cls(name, against, len(gaps), wins, losses, *figures, too_few=too_few)

    @property
    def verdict(self) -> str:
        """Whether the mean lies clear of zero, and on which side."""
        low, high = self.mean_interval
        if self.episodes and not self.wins and not self.losses:
            return "identical"
        if self.too_few:
            return "not clear"
        return "better" if low > 0 else "worse" if high < 0 else "not clear"


@dataclass(frozen=True, repr=False)
class PairedResults:
    """`results["pid"]` is that controller's `Result`."""

    spec: Spec
    options: Mapping[str, Any]
    seed: int
    seeds: Array
    """Each episode's own."""
    starts: Values
    """Each episode's fixed start; empty if the simulator chose them."""
    controllers: Sequence[Result]
    notes: Sequence[str] = field(default=(), kw_only=True)
    """What a reader must know, such as that the episodes are not paired."""

    def __getitem__(self, name: str) -> Result:
        by_name = {result.name: result for result in self.controllers}
        if name not in by_name:
            raise unknown("controller", name, by_name)
        return by_name[name]

    @property
    def contenders(self) -> Sequence[Result]:
        return without_random(self.controllers)

    def difference(self, name: str, against: str) -> Difference:
        return Difference.of(name, against, self[name].returns - self[against].returns)

    @cached_property
    def differences(self) -> list[Difference]:
        """Each controller against each one after it."""
        pairs = itertools.combinations(self.controllers, 2)
        return [self.difference(one.name, other.name) for one, other in pairs]

    @cached_property
    def notable_episodes(self) -> Mapping[str, int]:
        """The first contender's "median" and "worst", unless it finished none.

        The worst has the lowest return of those in which it failed or crossed a limit, if any.
        """
        result = self.contenders[0]
        ranked = np.argsort(result.returns, kind="stable")[: result.finished.sum()]
        if not len(ranked):
            return {}
        worst = ranked[np.any([each[ranked] for each in result.troubles.values()], axis=0).argmax()]
        return {"median": int(ranked[len(ranked) // 2]), "worst": int(worst)}


def without_random(results: Sequence[Result]) -> Sequence[Result]:
    """Those that are worth a line in a chart or a table. `random` is, only if it is alone."""
    return [each for each in results if not each.is_random] or results
