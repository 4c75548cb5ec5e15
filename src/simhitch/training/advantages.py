"""Decisions with their outcomes, and sums along each agent's own."""

from collections.abc import Sequence

import numpy as np

from simhitch.contract import Array, Rows, join
from simhitch.randomness.seeds import mix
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


def without_luck(advantages: Array, moments: Sequence[Array]) -> Array:
    """Takes from each advantage what it shares with others of the same moment in the same episode.

    Those were played on the same seed, so what they share was luck and not the action.
    """
    group = np.unique(mix(*moments), return_inverse=True)[1]
    centred, others = advantages - advantages.mean(), np.bincount(group)[group] - 1
    luck = (np.bincount(group, centred)[group] - centred) / np.maximum(others, 1)
    left: Array = centred - np.clip(centred @ luck / (luck @ luck or 1), 0, 1) * luck
    return left


class Trajectories:
    """Decisions in the order that their outcomes came. Results are in that order too."""

    def __init__(self, episode: Array, agent: Array) -> None:
        self._order = np.lexsort((agent, episode))
        same = (np.diff(episode[self._order]) == 0) & (np.diff(agent[self._order]) == 0)
        self._continues = np.append(same, False)
        self.is_last = self._unsorted(~self._continues)
        """Whether a decision is its agent's last in this batch."""

    @classmethod
    def of(cls, batch: Transitions) -> "Trajectories":
        return cls(batch.memo["episode"], batch.outcome.agent)

    def steps(self) -> Array:
        """How many decisions the same agent made before each, in this batch."""
        places = np.arange(len(self._order))
        firsts = np.where(np.roll(self._continues, 1), 0, places)
        return self._unsorted(places - np.maximum.accumulate(firsts))

    def following(self, values: Array) -> Array:
        """The value at the same agent's next decision, or 0 if there is none."""
        return self._unsorted(np.roll(values[self._order], -1) * self._continues)

    def lagged(self, values: Array, time_constant: float) -> Array:
        """The same agent's earlier rows through a first-order lag, which starts at its first."""
        values, carry = values[self._order], np.roll(self._continues, 1)[:, None]
        sums = np.where(carry, np.roll(values, 1, axis=0) / time_constant, values)
        return self._unsorted(_scan(sums[::-1], carry[::-1] * (1 - 1 / time_constant))[::-1])

    def discounted_sums(self, values: Array, discount: float | Array) -> Array:
        """Each value plus the same agent's later ones, discounted once for each decision."""
        carry = self._continues * np.broadcast_to(discount, values.shape)[self._order]
        return self._unsorted(_scan(values[self._order], carry))

    def _unsorted(self, values: Array) -> Array:
        unsorted = np.empty_like(values)
        unsorted[self._order] = values
        return unsorted


def _scan(values: Array, carry: Array) -> Array:
    """Solves `sums[i] = values[i] + carry[i] * sums[i + 1]`. The last carry is 0."""
    sums, carry, reach = values.astype(float), carry.astype(float), 1
    while carry.any():  # each pass doubles how far ahead a sum reaches
        sums[:-reach] += carry[:-reach] * sums[reach:]
        carry[:-reach] *= carry[reach:].copy()
        reach *= 2
    return sums
