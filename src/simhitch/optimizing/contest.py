"""Puts controllers in order: by failures first, then by the declared limits, then by return."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from simhitch.contract import Array, SimulatorError
from simhitch.optimizing.scorer import Scorer

_MOST_EPISODES = 1000  # for one controller in one round
_SAME_EXCESS = (
    0.05  # of its spread; a crossing that none can avoid then leaves the order to returns
)


class Contest:
    """A few episodes say little of a limit that may be crossed in one of a hundred. So those in
    which it is hardest to keep are found among many, and are then part of every round.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.failures = self.successes = 0
        self.first_error = "its episodes were lost"
        self._scorer = scorer
        self._chances = np.array([each.chance for each in scorer.spec.limits.values()])
        self._hard: dict[int, set[int]] = {}  # by episode, the limits that must be kept in it

    @property
    def extra(self) -> int:
        """Episodes that each round has beyond those asked for."""
        return len(self._hard)

    def check_any_worked(self) -> None:
        if self.failures and not self.successes:
            raise SimulatorError(
                f"the controller failed with all {self.failures} sets of numbers that were tried,"
                f" the first time thus: {self.first_error}"
            )

    def rank(self, controllers: Sequence[Any], episodes: int, handicaps: Any = 0) -> list[int]:
        """Their places in the list, the best first. A handicap is a share of the return."""
        returns, excess, hard = self._round(controllers, min(episodes, _MOST_EPISODES))
        return self._order(returns - np.abs(returns) * np.reshape(handicaps, (-1, 1)), excess, hard)

    def rank_distinct(self, controllers: Sequence[Any], episodes: int) -> list[int]:
        """As `rank`, with only one of those that earn the same: a plateau counts once."""
        returns, excess, hard = self._round(controllers, episodes)
        firsts: dict[bytes, int] = {}
        for at in self._order(returns, excess, hard):
            firsts.setdefault(returns[at].tobytes(), at)
        return list(firsts.values())

    def race(self, controllers: Sequence[Any], keep: int = 1) -> list[int]:
        """The best few by successive halving, on all that the scorer can afford."""
        most = int(self._scorer.affordable / (1 + self.extra))
        running = np.arange(min(len(controllers), max(most, 1)))
        earlier = None
        with self._scorer.spending(1):
            while len(running) > keep or (earlier is None and len(running) > 1):
                rounds = max(math.ceil(math.log2(len(running) / keep)), 1)
                share = int(self._scorer.affordable / rounds / len(running)) - self.extra
                playing = [controllers[at] for at in running.tolist()]
                returns, excess, hard = self._round(playing, min(max(share, 1), _MOST_EPISODES))
                if earlier is not None:
                    returns, excess = (
                        np.hstack([earlier[0], returns]),
                        np.hstack([earlier[1], excess]),
                    )
                order = self._order(returns, excess, hard)[: max(-(-len(running) // 2), keep)]
                running, earlier = running[order], (returns[order], excess[order])
        return list(map(int, running[:keep]))

    def find_hard_episodes(self, controller: Any) -> None:
        """For each limit, the worst of those in which this controller may not cross it."""
        count = int(min(self._scorer.affordable, _MOST_EPISODES))
        episodes = self._scorer.fresh(max(count, 1))
        (excess,) = self._scorer([controller], episodes).excess
        for limit, chance in enumerate(self._chances):
            allowed = max(int(count * chance - math.sqrt(count * chance * (1 - chance))), 0)
            for place in np.argsort(-excess[:, limit])[allowed : allowed + 1]:
                self._hard.setdefault(episodes[place], set()).add(limit)

    def _round(self, controllers: Sequence[Any], count: int) -> tuple[Array, Array, Array]:
        """Returns and excesses in new episodes, and each limit's worst excess in the hard ones."""
        scores = self._scorer(controllers, [*self._scorer.fresh(count), *self._hard])
        failed = np.isnan(scores.returns).all(axis=1)
        if scores.errors and not self.failures:
            self.first_error = scores.errors[min(scores.errors)]
        self.failures += int(failed.sum())
        self.successes += int((~failed).sum())
        hard = np.full((len(controllers), len(self._chances)), -np.inf)
        for column, limits in enumerate(map(list, self._hard.values()), count):
            hard[:, limits] = np.maximum(hard[:, limits], scores.excess[:, column, limits])
        return scores.returns[:, :count], scores.excess[:, :count], hard

    def _order(self, returns: Array, excess: Array, hard: Array) -> list[int]:
        count, beyond = returns.shape[1], np.zeros(len(returns))
        for limit, chance in enumerate(self._chances):
            ordered = np.sort(excess[..., limit], axis=1)
            worst = np.maximum(
                ordered[:, -1 - min(round(chance * count), count - 1)], hard[:, limit]
            )
            known = np.append(ordered, hard[:, limit])
            spread = np.subtract(*np.quantile([*known[np.isfinite(known)], 0], [0.9, 0.1]))
            beyond += np.ceil(np.maximum(worst, 0) / (_SAME_EXCESS * spread or 1))
        keys = -np.nansum(returns, axis=1), beyond, np.isnan(returns).sum(axis=1)
        return list(map(int, np.lexsort(keys)))
