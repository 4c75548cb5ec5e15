"""The range that each action is explored over, and the part of it where exploration begins."""

from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from simhitch.contract import Array, Choice, Controller, Role, Rows, Simulator, Values
from simhitch.controllers.basic import finite_range
from simhitch.encoding.codec import WIDEST, ActionCodec, Scaling
from simhitch.stepping.rollout import Plan, play

_PROBED_STEPS = 16
_VISIBLE = 1e-3  # a change in the rewards, as a share of their size

_CANDIDATES, _MOST_SEEDS, _ROUNDS, _MOST_NUMBERS = 16, 4, 4, 6
_FEWEST_STEPS, _MOST_STEPS = 8, 64  # of a trial
_SHRINKING = 0.25  # of the search's width in a round, with one number
_NOISES = np.append(0.5 ** np.arange(_CANDIDATES - 1), 0)
_DEVIATION = 0.4  # of the noise, as a share of the half range that it explores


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
        scores = {name: side * (declared[name].scale >= WIDEST)[None] for name in roles}
        controller = _NoisyConstants(simulator, narrow, scores)
        rewards.append(_rewards(simulator, controller, Plan(seed, [0]), _PROBED_STEPS))
    change, size = (np.abs(each).sum() for each in (rewards[0] - rewards[1], rewards[0]))
    return narrow if size and change > _VISIBLE * size else declared


def useful_part(
    simulator: Simulator, ranges: Mapping[str, Scaling], seed: int, budget: int
) -> Scaling | None:
    """A middle and a half range, where the whole is -1 to 1. None if the whole will do.

    The middle is the best constant, and the width is that at which noise begins to cost more than
    having no controller does. About `budget` decisions are spent on finding them.
    """
    spec, seeds = simulator.spec, min(simulator.worlds // _CANDIDATES, _MOST_SEEDS)
    (role, (_, scale)), *others = ranges.items()
    count, episodes = len(scale), seeds * _CANDIDATES
    steps = min(budget // ((_ROUNDS + count) * max(episodes, 1)), _MOST_STEPS)
    is_plain = spec.agent_count == 1 and not ActionCodec(spec.roles[role].action).choices
    if others or not (is_plain and seeds and count <= _MOST_NUMBERS and steps >= _FEWEST_STEPS):
        return None

    def tried(constants: Array, noise: Array | float) -> Array:
        """The rewards, with a column for each candidate."""
        controller = _NoisyConstants(simulator, ranges, {role: constants}, _DEVIATION * noise)
        plan = Plan(seed, range(episodes), repeats=_CANDIDATES)
        return _rewards(simulator, controller, plan, steps).reshape(-1, _CANDIDATES)

    best, rewards, gain = _best_constant(tried, count, np.random.default_rng(seed))
    if not (tolerated := np.abs(rewards).sum()):
        return None
    widths = np.ones(count)
    for index, axis in enumerate(np.eye(count)):
        returns = tried(np.tile(best, (_CANDIDATES, 1)), np.outer(_NOISES, axis)).sum(axis=0)
        too_wide = _NOISES[rewards.sum() - returns > tolerated]  # a wider one was only lucky
        widths[index] = max(too_wide.min(initial=2) / 2, _NOISES[-2])
    return None if widths.min() >= 0.5 and gain <= tolerated else Scaling(best, widths)


def _best_constant(
    tried: Callable[[Array, float], Array], count: int, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """By Latin hypercubes that shrink. Also gives its rewards, and its gain over the middle."""
    best, returns = np.zeros(count), []
    for width in (_SHRINKING ** (1 / count)) ** np.arange(_ROUNDS):
        grid = rng.permuted(np.linspace(-np.ones(count), 1, _CANDIDATES - 1), axis=0)
        constants = np.vstack([best, best + width * grid]).clip(-1, 1)
        rewards = tried(constants, 0)
        returns.append(rewards.sum(axis=0))
        best = constants[winner := returns[-1].argmax()]
    return best, rewards[:, winner], returns[-1][winner] - returns[0][0]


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


def _rewards(simulator: Simulator, controller: Controller, plan: Plan, steps: int) -> Array:
    """By step and episode."""
    count = len(plan.episodes)
    rewards, played = np.zeros((steps, count)), play(simulator, controller, plan)
    for step, progress in enumerate(islice(played, steps)):
        for each in progress.transitions.values():
            rewards[step] += np.bincount(each.memo["episode"], each.outcome.reward, count)
    return rewards


class _NoisyConstants(Controller):
    """The worlds take the rows of `constants` and of `noise` in turn. A range is -1 to 1."""

    def __init__(
        self,
        simulator: Simulator,
        ranges: Mapping[str, Scaling],
        constants: Mapping[str, Array],
        noise: Array | float = 0,
    ) -> None:
        self._codecs = {name: ActionCodec(e.action) for name, e in simulator.spec.roles.items()}
        self._ranges, self._constants, self._noise = ranges, constants, noise
        self._rng = np.random.default_rng(0)

    def act(self, role: str, rows: Rows) -> Values:
        constants = self._constants[role]
        noisy = constants + self._noise * self._rng.standard_normal(constants.shape)
        scores = self._ranges[role].physical(noisy.clip(-1, 1)[rows.world % len(noisy)])
        return self._codecs[role].from_scores(scores, rows.allowed)
