"""Keeps declared limits by a Lagrangian method: coming near one costs a price that adapts.

A high price on a rare event drowns the reward in noise. So what a multiplier asks for beyond
`_HIGHEST_PRICE` is turned into a back-off, which moves the cost's edge away from the limit.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from simhitch.contract import DECIDING, Array, Limit
from simhitch.stepping.ledger import Transitions
from simhitch.training.advantages import Trajectories

# Of a step at the limit, in standard deviations of a step's reward.
_FIRST_PRICE, _HIGHEST_PRICE, _MULTIPLIERS = 2.0, 4.0, (0.01, 100.0)
_MARGIN = 0.4  # before the edge, where the cost begins, in standard deviations of what is limited
_BACK_OFF = 1.25  # in usual moves of what is limited, for each factor of e in the multiplier
_SAFETY = 0.5  # the share of the allowed chance that is aimed at
_RATE = 0.05  # of the multiplier's logarithm, in a round
_SETTLED = 0.25  # the share of the run after which multipliers adapt


class LimitPrices:
    def __init__(self, limits: Mapping[str, Limit]) -> None:
        self.multipliers = np.full(len(limits), _FIRST_PRICE)
        self._limits = list(limits.values())
        self._crossed: list[set[int]] = [set() for _ in limits]

    def charge(self, batch: Transitions, progress: float) -> Transitions:
        """Takes the prices from a round's rewards, and adapts them to the episodes that ended."""
        rows, episode, trajectories = batch.outcome, batch.memo["episode"], Trajectories.of(batch)
        ended, cost = set(episode[rows.status != DECIDING].tolist()), np.zeros(len(rows))
        for index, (limit, crossed) in enumerate(zip(self._limits, self._crossed, strict=True)):
            excess = limit.excess(rows)
            cost += _cost(excess, self.multipliers[index], trajectories)
            crossed.update(episode[excess > 0].tolist())
            # Early crossings come from the exploration noise, and no price would stop them.
            if ended and progress > _SETTLED:
                aim = max(_SAFETY * limit.chance, 1e-3)
                surplus = min(len(crossed & ended) / len(ended) / aim - 1, 2)
                self.multipliers[index] *= np.exp(_RATE * surplus * min(len(ended) / 64, 1))
            crossed &= set(episode.tolist()) - ended  # one that is cut short never ends
        self.multipliers = self.multipliers.clip(*_MULTIPLIERS)
        reward = rows.reward - (rows.reward.std() or 1) * cost
        return Transitions(batch.memo, dataclasses.replace(rows, reward=reward))


def _cost(excess: Array, multiplier: float, trajectories: Trajectories) -> Array:
    """0 outside the margin, and the price at the edge. It goes on rising, to show the way back."""
    price = min(multiplier, _HIGHEST_PRICE)
    moves = np.abs(trajectories.following(excess) - excess)[~trajectories.is_last]
    usual_move = np.median(moves) if len(moves) else excess.std()
    beyond = excess + _BACK_OFF * usual_move * np.log(multiplier / price)
    cost: Array = price * np.log2(1 + (1 + beyond / (_MARGIN * excess.std() or 1)).clip(0) ** 2)
    return cost
