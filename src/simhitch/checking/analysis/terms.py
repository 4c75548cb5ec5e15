"""The terms that a reward is the weighted sum of."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array

_SWAMPED = 100
_SWAMPED_EVERYWHERE = 30  # far from a set point, any error swamps a cost of moving
_ROWS_A_TERM = 5
_EXACT = 1e-5  # of the reward's standard deviation; float32 leaves less


class Imbalance(NamedTuple):
    largest: str
    smallest: str
    ratio: float

    def __str__(self) -> str:
        return (
            f"{self.largest} moves the reward about {float(f'{self.ratio:.1g}'):,.0f} times as much"
            f" as {self.smallest}, which can therefore hardly change a decision"
        )


def imbalance(candidates: Mapping[str, Array], rewards: Array, groups: Array) -> Imbalance | None:
    """Two of the candidates that add up to the rewards, of which one swamps the other in nearly
    every group of rows.
    """
    names = [
        name
        for name, each in candidates.items()
        if np.isfinite(each).all() and np.ptp(each) > 0 and not np.allclose(each, rewards, 1e-6, 0)
    ]
    if len(names) < 2 or len(rewards) < _ROWS_A_TERM * len(names):
        return None
    terms = np.column_stack([candidates[name] for name in names]).astype(float)
    terms = (terms - terms.mean(axis=0)) / terms.std(axis=0)
    weights = np.linalg.lstsq(terms, rewards - rewards.mean(), rcond=1e-6)[0]
    exact = _EXACT * rewards.std()
    if not (rewards - terms @ weights).std() < exact:
        return None
    parts = abs((terms - np.median(terms, axis=0)) * weights)
    sizes = np.array([parts[groups == each].mean(axis=0) for each in np.unique(groups)])
    largest = int(np.median(sizes, axis=0).argmax())
    ratios = np.quantile(sizes[:, [largest]] / np.maximum(sizes, exact), 0.1, axis=0)
    smallest = int(np.where(abs(weights) > 3 * exact, ratios, 0).argmax())
    ratio = float(abs(weights[largest] / weights[smallest]))
    if ratio < _SWAMPED or ratios[smallest] < _SWAMPED_EVERYWHERE:
        return None
    return Imbalance(names[largest], names[smallest], ratio)
