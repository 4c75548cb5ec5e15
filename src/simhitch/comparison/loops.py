"""The figures that a control loop is judged by, for many episodes at once.

Rows are in order of time within each agent's episode, and `first` marks where each one begins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simhitch.comparison.statistics import Estimate
from simhitch.contract import Array, Values, join, take

SETTLED = 0.05
"""A loop has settled once its error stays within this share of the step."""
SMALLEST_STEP = 0.1
"""As a share of the largest. Beside a smaller step, any disturbance is a huge overshoot."""
_ROUNDING = 1e-6  # of single precision


@dataclass(frozen=True)
class Loop:
    """How one measurement followed its set point under one controller."""

    episodes: Values
    """Each "episode" and its "iae"."""
    holds: Values
    """For each stretch of constant set point: its "episode", the size of the "step" that began it
    (0 if none did), its "overshoot", "settling_time", whether it is "unsettled", and its "offset".
    """

    @classmethod
    def join(cls, parts: Sequence["Loop"]) -> "Loop":
        return cls(join([each.episodes for each in parts]), join([each.holds for each in parts]))

    @cached_property
    def figures(self) -> Mapping[str, Estimate]:
        """IAE is over episodes, and the rest are over the steps of all episodes."""
        steps = take(self.holds, self._steps)
        over = {
            "iae": self.episodes,
            "overshoot": steps,
            "settling_time": steps,
            "offset": self.holds,
        }
        return {
            name: Estimate.of(each[name], each["episode"], floor=0) for name, each in over.items()
        }

    @property
    def unsettled(self) -> float:
        """The share of steps that never settled. Each counts with all the time that it had."""
        unsettled = self.holds["unsettled"][self._steps]
        return float(unsettled.mean()) if len(unsettled) else np.nan

    @property
    def median_step(self) -> float:
        return Estimate.of(self.holds["step"][self._steps]).median

    def to_json(self) -> dict[str, Any]:
        figures = {name: figure_json(each) for name, each in self.figures.items()}
        figures["settling_time"]["unsettled"] = self.unsettled
        return figures

    @property
    def _steps(self) -> Array:
        sizes = self.holds["step"]
        counted: Array = (sizes > 0) & (sizes >= SMALLEST_STEP * sizes.max(initial=0))
        return counted


def figure_json(figure: Estimate) -> dict[str, Any]:
    """Of a figure that is better the lower it is."""
    return {
        "mean": figure.mean,
        "interval": figure.interval,
        "median": figure.median,
        "worst": figure.greatest,
    }


def measure_loop(episode: Array, first: Array, time: Array, value: Array, setpoint: Array) -> Loop:
    """A row's set point holds until the next row, and `value` is linear between the two."""
    row = np.flatnonzero(~first[1:])  # each interval, by the row that it begins at
    target, duration = setpoint[row], time[row + 1] - time[row]
    changed = first[row] | (target != setpoint[row - 1])
    begins = np.flatnonzero(changed)  # of holds
    lengths = np.diff(begins, append=len(row))
    ends, hold = begins + lengths - 1, np.cumsum(changed) - 1
    opening = first[row[begins]]
    closing = np.roll(opening, -1)
    # A set point that moves at each sample makes no steps, unless that is one after the start.
    brief = (lengths == 1) & ~closing
    ramp = brief & (~opening | (np.roll(lengths, -1) == 1))
    on_ramp = (ramp | (np.roll(ramp, 1) & (lengths == 1)))[hold]
    before = value[row] - target
    after = value[row + 1] - np.where(on_ramp, setpoint[row + 1], target)

    previous = np.where(opening, value[row[begins]], setpoint[row[begins] - 1])
    step = np.abs(target[begins] - previous)
    step[(step <= _ROUNDING * np.abs(previous)) | np.roll(ramp, 1)] = 0
    # From the side on which the value begins, since it may still lag behind an earlier step.
    direction = np.sign(np.where(before[begins], -before[begins], target[begins] - previous))
    beyond = np.maximum.reduceat(direction[hold] * after, begins).clip(0)

    band = SETTLED * step[hold]
    unsettled = np.abs(after) > band
    entering = (np.abs(before) > band) & ~unsettled
    share = np.divide(
        before - np.sign(before) * band, before - after, out=1.0 * unsettled, where=entering
    )
    elapsed = time[row] - time[row[begins]][hold] + share * duration
    settling = np.maximum.reduceat(np.where(entering | unsettled, elapsed, 0), begins)

    # A step just before the episode's end has had no time, and says nothing of the controller.
    cut_short = closing & ~opening & unsettled[ends] & (2 * lengths < np.roll(lengths, 1))
    holds = {
        "episode": episode[row[begins]],
        "step": step,
        "overshoot": beyond / np.where(step, step, np.inf),
        "settling_time": settling,
        "unsettled": unsettled[ends],
        "offset": np.abs(after[ends]),
    }
    areas = duration * _mean_size(before, after)
    openings = np.flatnonzero(first[row])
    return Loop(
        {"episode": episode[row[openings]], "iae": np.add.reduceat(areas, openings)},
        {name: each[~brief & ~cut_short] for name, each in holds.items()},
    )


def _mean_size(before: Array, after: Array) -> Array:
    """Of a straight line between the two, which may cross zero."""
    total = np.abs(before) + np.abs(after)
    crossed = np.minimum(before * after, 0)
    mean: Array = total / 2 + crossed / np.where(total, total, 1)
    return mean


def measure_travel(first: Array, action: Array, *, switches: bool = False) -> Array:
    """How far an input moved in each agent's episode, or how often. A final row has no action."""
    moves = np.nan_to_num(np.abs(np.diff(action, prepend=0.0))) * ~first
    return np.add.reduceat(1.0 * (moves > 0) if switches else moves, np.flatnonzero(first))
