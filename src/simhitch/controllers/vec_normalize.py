"""Whether a saved Stable-Baselines3 model was trained under VecNormalize, which it does not record.

Its last two observations are the only trace. An on-policy model has an "original" one only under
VecNormalize. An off-policy model always has: under VecNormalize it is the last one before it was
normalised, and otherwise it is the one before the last.
"""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from simhitch.contract import Array, Simulator, SimulatorError, Values
from simhitch.controllers.basic import RandomController
from simhitch.controllers.trained_spaces import Space, observed_fields
from simhitch.encoding.codec import WIDEST
from simhitch.stepping.rollout import Plan, play

_RESETS, _STEPS = 16, 200


class LastObservations(NamedTuple):
    """`last` and `original` are batches of `space`, or None."""

    space: Space
    last: Any
    original: Any
    off_policy: bool
    steps: int
    episodes: int
    """Both of all its environments together."""


def was_normalized(
    saved: LastObservations, simulator: Simulator, observe: Callable[[Values], Any]
) -> bool | None:
    """None if nothing speaks for it, but it cannot be ruled out. `observe` makes a batch."""
    boxes = _boxes(saved.space)
    if saved.original is None or not boxes:
        return False
    if not saved.off_policy:
        return True
    if saved.last is None:
        return None

    def flat(batch: Any) -> Array:
        parts = [batch if name is None else batch[name] for name in boxes]
        return np.hstack([np.reshape(part, (len(part), -1)) for part in parts]).astype(float)

    last, original = flat(saved.last), flat(saved.original)
    if np.array_equal(last, original):
        return False
    try:
        samples = _sample(simulator)
    except SimulatorError:  # random actions may be too much for it
        return None
    if not all(samples):
        return None
    starts, before, after = (np.vstack([flat(observe(each)) for each in part]) for part in samples)
    low, high = np.hstack([[box.low.ravel(), box.high.ravel()] for box in boxes.values()]) * 1.0
    outside = ((last < low) | (last > high)) & (original >= low) & (original <= high)
    # Generous, since a trained model goes where random actions do not.
    span = np.where(high / 2 - low / 2 < WIDEST, high / 2 - low / 2, 0)
    reach = 2 * np.abs(after - before).max(axis=0) + 0.1 * span + 0.1 * np.abs(original)
    is_step = (np.abs(last - original) <= reach).all(axis=1)
    is_start = (np.abs(last - starts.mean(axis=0)) <= 1.5 * np.ptp(starts, axis=0) + 1e-6).all(1)
    is_start &= _may_have_just_ended(saved, len(last), simulator.spec.horizon)
    return True if np.mean(outside.any(axis=1) | ~(is_step | is_start)) > 0.5 else None


def _may_have_just_ended(saved: LastObservations, envs: int, horizon: int | None) -> bool:
    """Not if each episode so far has run to the time limit, and the latest is short of it."""
    whole, rest = divmod(saved.steps // envs, horizon or saved.steps + 1)
    return not rest or saved.episodes != envs * whole


def _boxes(space: Space) -> Mapping[str | None, spaces.Box]:
    """The parts that VecNormalize can change. None stands for the whole."""
    if isinstance(space, spaces.Dict):
        parts = {name: space[name] for name in observed_fields(space)}
        return {name: each for name, each in parts.items() if isinstance(each, spaces.Box)}
    return {None: space} if isinstance(space, spaces.Box) else {}


def _sample(simulator: Simulator) -> tuple[list[Values], list[Values], list[Values]]:
    """Of any one role: first observations, and those before and after random actions."""
    role, world = next(iter(simulator.spec.roles)), np.zeros(1, np.int64)
    frames = [simulator.reset(world, world + seed) for seed in range(_RESETS)]
    starts = [frame.rows[role].observation for frame in frames if frame.rows.get(role)]
    before: list[Values] = []
    after: list[Values] = []
    episode = play(simulator, RandomController(simulator), Plan(0, [0]), remember=True)
    for progress in islice(episode, _STEPS):
        if (step := progress.transitions.get(role)) and len(step.outcome):
            after.append(step.outcome.observation)
            before.append({name: step.memo[f"observation.{name}"] for name in after[-1]})
    return starts, before, after
