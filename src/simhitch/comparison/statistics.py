"""Intervals, and how many episodes a verdict needs."""

import math
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import scipy  # which loads `special` at its first use

from simhitch.contract import Array

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2
FEWEST_EPISODES = math.ceil(-math.log2(_TAIL))
"""With fewer, even winning them all is too likely to be luck."""
_WEIGHTINGS = 10_000
_MOST_DRAWS = 5_000_000  # many episodes get fewer weightings, down to a fiftieth

Interval: TypeAlias = tuple[float, float]
UNKNOWN: Interval = math.nan, math.nan


def mean_interval(values: Array) -> Interval:
    """Student's, lengthened on the side of the longer tail by Johnson's term for skewness."""
    count = len(values)
    if count < 2:
        return UNKNOWN
    mean, spread = values.mean(), values.std(ddof=1)
    quantile = scipy.special.stdtrit(count - 1, 1 - _TAIL)
    skewness = np.mean(((values - mean) / (spread or 1)) ** 3)
    shift = skewness * (2 * quantile**2 + 1) / (6 * math.sqrt(count))
    error = spread / math.sqrt(count)
    return (
        float(mean - error * (quantile - min(shift, 0))),
        float(mean + error * (quantile + max(shift, 0))),
    )


def median_interval(values: Array) -> Interval:
    """Between two of the values. It holds for any distribution."""
    outside = int((scipy.special.bdtr(np.arange(len(values)), len(values), 0.5) <= _TAIL).sum())
    if not outside:
        return UNKNOWN
    ordered = np.sort(values)
    return float(ordered[outside - 1]), float(ordered[-outside])


def share_interval(count: int, total: int) -> Interval:
    """Clopper and Pearson's."""
    return (
        float(scipy.special.betaincinv(count, total - count + 1, _TAIL)) if count else 0.0,
        float(scipy.special.betaincinv(count + 1, total - count, 1 - _TAIL))
        if count < total
        else 1.0,
    )


def outweighs_a_setback(gains: Array) -> bool:
    """Whether the mean is clearly positive even with one more episode, of a large loss.

    An interval knows only the episodes that were run, and a few skewed ones mislead it. This is
    Gaffke's test for bounded values. The bound is a loss as large as the largest gain or loss
    seen, and larger where the losses have the longer tail.
    """
    least, median, greatest = np.quantile(gains, [0, 0.5, 1])
    setback = max(greatest, -least) + max(2 * median - least - greatest, 0)
    values = np.append(gains, -setback)
    rng = np.random.default_rng(0)
    batch = int(np.clip(_MOST_DRAWS // len(values), 1, _WEIGHTINGS))
    batches = math.ceil(_WEIGHTINGS / 50 / batch)
    sums = [rng.standard_exponential((batch, len(values))) @ values for _ in range(batches)]
    return bool(np.mean(np.array(sums) <= 0) <= _TAIL)


@dataclass(frozen=True)
class Estimate:
    """A figure over episodes. All is NaN if no episode gave one."""

    mean: float = math.nan
    interval: Interval = UNKNOWN
    """Of the mean."""
    median: float = math.nan
    least: float = math.nan
    greatest: float = math.nan

    @classmethod
    def of(cls, values: Array, episode: Array | None = None, floor: float = -math.inf) -> Self:
        """Values of one `episode` are not independent, so the interval counts them together."""
        known = np.isfinite(values)
        if not known.any():
            return cls()
        episode = np.flatnonzero(known) if episode is None else episode[known]
        values = values[known]
        _, group, counts = np.unique(episode, return_inverse=True, return_counts=True)
        mean, (low, high) = ratio(np.bincount(group, values), counts)
        least, median, greatest = np.quantile(values, [0, 0.5, 1]).tolist()
        return cls(mean, (max(low, floor), high), median, least, greatest)


def ratio(totals: Array, counts: Array) -> tuple[float, Interval]:
    """The sum of the episodes' totals over the sum of their counts, and its interval."""
    if not counts.sum():
        return math.nan, UNKNOWN
    mean = float(totals.sum() / counts.sum())
    return mean, mean_interval(mean + (totals - mean * counts) / counts.mean())
