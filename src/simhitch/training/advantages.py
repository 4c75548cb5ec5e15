"""Decisions with their outcomes, and sums along each agent's own."""

from collections.abc import Sequence

import numpy as np

from simhitch.contract import Array, Rows, join
from simhitch.stepping.ledger import Transitions


def joined(parts: Sequence[Transitions]) -> Transitions:
    """End to end, in the order that the outcomes came. Masks are left out."""
    outcomes = [each.outcome for each in parts]
    world, agent, status, reward = (
        np.concatenate([getattr(each, name) for each in outcomes])
        for name in ("world", "agent", "status", "reward")
    )
    observation = join([each.observation for each in outcomes])
    hints = join([each.hints for each in outcomes])
    outcome = Rows(world, agent, status, reward, observation, hints=hints)
    return Transitions(join([each.memo for each in parts]), outcome)


def value_offset(errors: Array, discounts: Array) -> float:
    """What to add to every value, so that the one-step errors are zero on average.

    A critic learns this common level last of all. Until then, whatever comes just before a time
    limit looks better or worse than it is, and a policy can learn to be worse than chance.
    """
    return float(errors.mean() / max(1 - discounts.mean(), 1e-3))


class Trajectories:
    """Decisions in the order that their outcomes came. Results are in that order too."""

    def __init__(self, episode: Array, agent: Array) -> None:
        self._order = np.lexsort((agent, episode))
        same = (np.diff(episode[self._order]) == 0) & (np.diff(agent[self._order]) == 0)
        self._continues = np.append(same, False)
        self.is_last = self._unsorted(~self._continues)
        """Whether a decision is its agent's last in this batch."""

    def steps(self) -> Array:
        """How many decisions the same agent made before each, in this batch."""
        places = np.arange(len(self._order))
        firsts = np.where(np.roll(self._continues, 1), 0, places)
        return self._unsorted(places - np.maximum.accumulate(firsts))

    def following(self, values: Array) -> Array:
        """The value at the same agent's next decision, or 0 if there is none."""
        return self._unsorted(np.roll(values[self._order], -1) * self._continues)

    def discounted_sums(self, values: Array, discount: float | Array) -> Array:
        """Each value plus the same agent's later ones, discounted once for each decision."""
        sums = values[self._order].astype(float)
        carry = self._continues * np.broadcast_to(discount, values.shape)[self._order]
        reach = 1
        while carry.any():  # each pass doubles how far ahead a sum reaches
            sums[:-reach] += carry[:-reach] * sums[reach:]
            carry[:-reach] *= carry[reach:].copy()
            reach *= 2
        return self._unsorted(sums)

    def _unsorted(self, values: Array) -> Array:
        unsorted = np.empty_like(values)
        unsorted[self._order] = values
        return unsorted
