"""Policies without their exploration noise, on the same episodes, so that they can be ranked."""

from dataclasses import dataclass

import numpy as np

from simhitch.contract import Array, Simulator
from simhitch.policy import Policy
from simhitch.stepping.rollout import Plan, play

_LUCK = 2  # the variance of a count of crossings that is about as high as is allowed


@dataclass(frozen=True)
class Evaluation:
    returns: Array
    """Of each episode; NaN where it was lost."""
    violations: float
    """How many episodes crossed a limit, beyond what its chance and luck explain."""
    steps: int

    @property
    def mean(self) -> float:
        known = self.returns[~np.isnan(self.returns)]
        return float(known.mean()) if len(known) else 0.0

    def gain_over(self, other: "Evaluation") -> tuple[float, float]:
        """The mean difference in return, and its standard error."""
        gains = self.returns - other.returns
        gains = gains[~np.isnan(gains)]
        if len(gains) < 2:
            return 0.0, np.inf
        return float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))

    def is_worse_than(self, other: "Evaluation") -> bool:
        """Limits come first. A loss that luck can explain does not count."""
        more = self.violations - other.violations
        if more < 0 or more > np.sqrt(self.violations + other.violations + _LUCK):
            return bool(more > 0)
        gain, error = self.gain_over(other)
        return gain < -error


def evaluate(
    simulator: Simulator, policy: Policy, plan: Plan, worlds: Array, most: int
) -> Evaluation:
    """Episodes that still run after `most` decisions count with what they have earned."""
    spec, count, steps = simulator.spec, len(plan.episodes), 0
    returns, crossed = np.zeros(count), np.zeros((len(spec.limits), count), bool)
    for progress in play(simulator, policy.controller(spec), plan, worlds=worlds):
        for each in progress.transitions.values():
            episode = each.memo["episode"]
            returns += np.bincount(episode, each.outcome.reward, count)
            for marks, limit in zip(crossed, spec.limits.values(), strict=True):
                marks[episode[limit.excess(each.outcome) > 0]] = True
            steps += len(episode)
        for ended in progress.ended:
            returns[ended.episode[ended.lost]] = np.nan
        if steps >= most:
            break
    expected = count * np.array([limit.chance for limit in spec.limits.values()])
    allowed = expected + 2 * np.sqrt(expected)
    return Evaluation(returns, float((crossed.sum(axis=1) - allowed).clip(0).sum()), steps)
