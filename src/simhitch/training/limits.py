"""Keeps declared limits by a Lagrangian method: crossing one costs a price that adapts."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from simhitch.contract import DECIDING, Array, Limit
from simhitch.stepping.ledger import Transitions

_PRICES = 0.01, 100.0  # of a step beyond the limit, in standard deviations of a step's reward
_FIRST_PRICE = 8.0
_SOFTNESS = 0.12  # of the limit's edge, in standard deviations of what is limited
_SAFETY = 0.5  # the share of the allowed chance that is aimed at
_RATE = 0.05  # of the price's logarithm, in a round
_SETTLED = 0.25  # the share of the run after which prices adapt


class LimitPrices:
    def __init__(self, limits: Mapping[str, Limit]) -> None:
        self.prices = np.full(len(limits), _FIRST_PRICE)
        self._limits = list(limits.values())
        self._crossed: list[set[int]] = [set() for _ in limits]

    def charge(self, batch: Transitions, progress: float) -> Transitions:
        """Takes the prices from a round's rewards, and adapts them to the episodes that ended."""
        rows, episode = batch.outcome, batch.memo["episode"]
        ended, cost = set(episode[rows.status != DECIDING].tolist()), np.zeros(len(rows))
        for index, (limit, crossed) in enumerate(zip(self._limits, self._crossed, strict=True)):
            excess = limit.excess(rows)
            cost += self.prices[index] * _cost(excess / (_SOFTNESS * excess.std() or 1))
            crossed.update(episode[excess > 0].tolist())
            # Early crossings come from the exploration noise, and no price would stop them.
            if ended and progress > _SETTLED:
                aim = max(_SAFETY * limit.chance, 1e-3)
                surplus = min(len(crossed & ended) / len(ended) / aim - 1, 2)
                self.prices[index] *= np.exp(_RATE * surplus * min(len(ended) / 64, 1))
            crossed -= ended
        self.prices = self.prices.clip(*_PRICES)
        reward = rows.reward - (rows.reward.std() or 1) * cost
        return Transitions(batch.memo, dataclasses.replace(rows, reward=reward))


def _cost(excess: Array) -> Array:
    """A soft step at the limit, which goes on rising slowly so that the way back is known."""
    cost: Array = (1 + np.tanh(excess / 2)) / 2 + np.log1p(excess.clip(0) * _SOFTNESS)
    return cost
