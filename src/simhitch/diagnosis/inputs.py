"""Inputs that a policy uses as no operator would."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from simhitch.contract import TERMINATED, Array, Real
from simhitch.diagnosis.sampling import Decisions
from simhitch.diagnosis.signals import Signal, signals
from simhitch.diagnosis.symptom import Symptom

_FEWEST_STEPS = 100
_MOST_NAMED = 3
_NEAR = 0.01  # of the range
_SATURATED = 0.9  # share of the steps
_SHORTEST_LIFE = 10
_ALTERNATING = -0.25  # the correlation of one step's value with the next
_LARGE_MOVE = 0.25  # of the range


def misused(decisions: Decisions) -> Iterator[Symptom]:
    if len(decisions) < _FEWEST_STEPS:
        return iter(())
    actions = decisions.group("action")
    found = (
        _saturation(each, each.read(actions), decisions)
        or _chatter(each, each.read(actions), decisions)
        for each in signals(decisions.role.action)
        if isinstance(each.field, Real) and 0 < each.bounds[1] - each.bounds[0] < np.inf
    )
    return islice(filter(None, found), _MOST_NAMED)


def _saturation(signal: Signal, values: Array, decisions: Decisions) -> Symptom | None:
    if (decisions.columns["status"] == TERMINATED).sum() > len(decisions.lives) / 2:
        return None  # a race is run at full power
    low, high = signal.bounds
    for side, bound in (("lower", low), ("upper", high)):
        if (share := np.mean(abs(values - bound) <= _NEAR * (high - low))) >= _SATURATED:
            return Symptom(
                "input-saturated",
                f"{signal.title} sits on its {side} bound, {signal.worded(bound)}, in {share:.0%}"
                " of the steps",
                "See whether the goal can be reached within its range, and whether the reward"
                " charges for it as meant",
            )
    return None


def _chatter(signal: Signal, values: Array, decisions: Decisions) -> Symptom | None:
    """Following a noisy demand makes large moves too, but one does not undo the last."""
    lives = [values[life] - values[life].mean() for life in decisions.lives]
    lives = [each for each in lives if len(each) >= _SHORTEST_LIFE]
    if sum(map(len, lives)) < _FEWEST_STEPS:
        return None
    low, high = signal.bounds
    move = float(np.mean(np.concatenate([abs(np.diff(each)) for each in lives])))
    covariance, variance = np.sum([(e[1:] @ e[:-1], e @ e) for e in lives], axis=0)
    if move < _LARGE_MOVE * (high - low) or covariance > _ALTERNATING * variance:
        return None
    return Symptom(
        "input-chatters",
        f"{signal.title} chatters: it moves to and fro by {signal.worded(move)} a step on average,"
        f" in a range of {signal.worded(high - low)}",
        "Charge for its moves in the reward, or declare a rate limit",
    )
