"""Sums along each agent's own decisions, in a batch where the agents are interleaved."""

import numpy as np

from simhitch.contract import Array


def value_offset(surprises: Array, goes_on: Array, gamma: float) -> float:
    """What to add to every value, so that the one-step errors are zero on average.

    A critic learns this common level last of all. Until then, whatever comes just before a time
    limit looks better or worse than it is, and a policy can learn to be worse than chance.
    """
    return float(surprises.mean() / max(1 - gamma * goes_on.mean(), 1e-3))


class Trajectories:
    """Decisions in the order that their outcomes came. Results are in that order too."""

    def __init__(self, episode: Array, agent: Array) -> None:
        self._order = np.lexsort((agent, episode))
        same = (np.diff(episode[self._order]) == 0) & (np.diff(agent[self._order]) == 0)
        self._continues = np.append(same, False)
        self.is_last = self._unsorted(~self._continues)
        """Whether a decision is its agent's last in this batch."""

    def following(self, values: Array) -> Array:
        """The value at the same agent's next decision, or 0 if there is none."""
        return self._unsorted(np.roll(values[self._order], -1) * self._continues)

    def discounted_sums(self, values: Array, discount: float) -> Array:
        """Each value plus the same agent's later ones, discounted once for each decision."""
        sums, carry = values[self._order].astype(float), self._continues * discount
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
