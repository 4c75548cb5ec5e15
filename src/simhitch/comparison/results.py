"""The outcome of a comparison, and its statistics."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from simhitch.contract import Array, Picture, Spec, Values, unknown
from simhitch.files.strict_json import plain

FORMAT_VERSION = 1
CONFIDENCE = 0.95
_RESAMPLES = 10_000
_MOST_DRAWS = 20_000_000  # many episodes get fewer resamples, down to a tenth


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

    def over_finished(self, statistic: Callable[[Array], Any], values: Array) -> float:
        return float(statistic(values[self.finished])) if self.finished.any() else math.nan


@dataclass(frozen=True)
class Difference:
    """One controller's return less another's, on the episodes that both finished."""

    name: str
    against: str
    episodes: int
    wins: int
    losses: int
    mean: float
    mean_interval: tuple[float, float]
    median: float
    median_interval: tuple[float, float]

    @property
    def verdict(self) -> str:
        """Whether the mean's interval lies clear of zero, and on which side."""
        low, high = self.mean_interval
        if self.episodes and not self.wins and not self.losses:
            return "identical"
        return "better" if low > 0 else "worse" if high < 0 else "not clear"


@dataclass(frozen=True, repr=False)
class Comparison:
    """`comparison["pid"]` is that controller's `Result`. Printing it gives a table."""

    spec: Spec
    options: Mapping[str, Any]
    seed: int
    seeds: Array
    """Each episode's own."""
    starts: Values
    """Each episode's fixed start; empty if the simulator chose them."""
    controllers: Sequence[Result]
    illustrate: Callable[[], Mapping[str, Sequence[Picture]]]
    """Has the simulator draw the first episode of each controller."""

    def __getitem__(self, name: str) -> Result:
        by_name = {result.name: result for result in self.controllers}
        if name not in by_name:
            raise unknown("controller", name, by_name)
        return by_name[name]

    def __repr__(self) -> str:
        from simhitch.comparison.summary import as_text

        return as_text(self)

    def difference(self, name: str, against: str) -> Difference:
        gaps = self[name].returns - self[against].returns
        gaps = gaps[np.isfinite(gaps)]
        mean, median = (gaps.mean(), np.median(gaps)) if len(gaps) else (math.nan, math.nan)
        means, medians = _bootstrap(gaps)
        counts = len(gaps), int((gaps > 0).sum()), int((gaps < 0).sum())
        return Difference(name, against, *counts, float(mean), means, float(median), medians)

    @cached_property
    def differences(self) -> list[Difference]:
        """Each controller against each one after it."""
        pairs = itertools.combinations(self.controllers, 2)
        return [self.difference(one.name, other.name) for one, other in pairs]

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: what is not known is null."""
        controllers = [
            {
                "name": each.name,
                "returns": each.returns,
                "lost": each.lost,
                "metrics": each.metrics,
                "mean": each.mean,
                "median": each.median,
                "failures": each.failures,
                "steps": each.steps,
                "terminated": each.terminated,
                "episode_metrics": each.episode_metrics,
            }
            for each in self.controllers
        ]
        document = {
            "format_version": FORMAT_VERSION,
            "simulator": self.spec.name,
            "options": self.options,
            "seed": self.seed,
            "episodes": len(self.seeds),
            "seeds": self.seeds,
            "starts": self.starts,
            "controllers": controllers,
            "confidence": CONFIDENCE,
            "differences": [asdict(each) for each in self.differences],
        }
        return {name: plain(value) for name, value in document.items()}


def _bootstrap(gaps: Array) -> tuple[tuple[float, float], tuple[float, float]]:
    """Intervals for the mean and the median, by resampling episodes."""
    count = len(gaps)
    if count < 2:
        return (math.nan, math.nan), (math.nan, math.nan)
    rng = np.random.default_rng(0)
    resamples = np.clip(_MOST_DRAWS // count, _RESAMPLES // 10, _RESAMPLES)
    batch = max(1, 1_000_000 // count)
    batches = (rng.choice(gaps, (min(batch, left), count)) for left in range(resamples, 0, -batch))
    found = np.hstack([[each.mean(axis=1), np.median(each, axis=1)] for each in batches])
    # Plain percentiles are too narrow on few episodes. These are the expanded ones (Hesterberg).
    tail = ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, (1 - CONFIDENCE) / 2))
    means, medians = np.quantile(found, [tail, 1 - tail], axis=1).T.tolist()
    return tuple(means), tuple(medians)
