"""The range that each action is explored over."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from simhitch.contract import Array, Choice, Controller, Role, Rows, Simulator, Values
from simhitch.controllers.basic import finite_range
from simhitch.encoding.codec import WIDEST, ActionCodec, Scaling
from simhitch.stepping.rollout import Plan, play

_PROBED_STEPS = 16
_VISIBLE = 1e-3  # a change in the rewards, as a share of their size


def action_ranges(simulator: Simulator, seed: int) -> dict[str, Scaling]:
    """For each role, the middle and half the range of each of its action codec's numbers.

    A bound of a billion may be meant, as of watts, or may stand for no bound. It is the latter if
    an action of about 1 already changes the reward.
    """
    roles = simulator.spec.roles
    declared = {name: _range(role, narrow=False) for name, role in roles.items()}
    if all(each.scale.max() < WIDEST for each in declared.values()):
        return declared
    narrow = {name: _range(role, narrow=True) for name, role in roles.items()}
    rewards = []
    for side in (0, 1):
        scores = {
            name: center + side * scale * (declared[name].scale >= WIDEST)
            for name, (center, scale) in narrow.items()
        }
        rewards.append(_rewards(simulator, scores, seed))
    change, size = (np.abs(each).sum() for each in (rewards[0] - rewards[1], rewards[0]))
    return narrow if size and change > _VISIBLE * size else declared


def _range(role: Role, narrow: bool) -> Scaling:
    codec = ActionCodec(role.action)
    low, high = -np.ones(codec.width), np.ones(codec.width)
    for name, field in role.action.items():
        if not isinstance(field, Choice):
            center, scale = codec.scaling[name]
            ends = [np.ravel((end - center) / scale) for end in finite_range(name, field)]
            low[codec.spans[name]], high[codec.spans[name]] = ends
    if narrow:
        wide, start = high / 2 - low / 2 >= WIDEST, np.clip(-1, low, high - 2)
        low, high = np.where(wide, start, low), np.where(wide, start + 2, high)
    return Scaling(low / 2 + high / 2, np.where(low < high, high / 2 - low / 2, 1))


def _rewards(simulator: Simulator, scores: Mapping[str, Array], seed: int) -> Array:
    steps = play(simulator, _Constant(simulator, scores), Plan(seed, [0]), worlds=np.arange(1))
    rewards = np.zeros(_PROBED_STEPS)
    for step, progress in enumerate(islice(steps, _PROBED_STEPS)):
        rewards[step] = sum(each.outcome.reward.sum() for each in progress.transitions.values())
    return rewards


class _Constant(Controller):
    def __init__(self, simulator: Simulator, scores: Mapping[str, Array]) -> None:
        self._roles, self._scores = simulator.spec.roles, scores

    def act(self, role: str, rows: Rows) -> Values:
        scores = np.tile(self._scores[role], (len(rows), 1))
        return ActionCodec(self._roles[role].action).from_scores(scores, rows.allowed)
