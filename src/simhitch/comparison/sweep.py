"""A sweep: the same episodes at each point of a line or a grid, to see where a controller holds."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simhitch.comparison.loops import Loop
from simhitch.comparison.results import Result
from simhitch.contract import Column, InputError
from simhitch.loading.user_code import check_count

_POINTS = 9, 7  # on each axis, of a line and of a grid
_MOST_POINTS = 101
_WRITTEN = re.compile(r"([^=]+)=([^:]+):([^:]+)(?::([^:]+))?")
HOLDS = "holds"
_MISSED = 0.2  # of a step; well above the settling band, which noise alone often leaves
_DEGRADED = 0.5  # of the mean return without the sweep


@dataclass(frozen=True)
class Axis:
    name: str
    values: Sequence[float]
    field: Column | None = None
    """The start field that it sets, or that part of it. None for an option."""

    @property
    def label(self) -> str:
        unit = getattr(self.field, "unit", "")
        return f"{self.name} ({unit})" if unit else self.name


@dataclass(frozen=True)
class Bar:
    """What a controller must clear to hold. It is the same at every point."""

    least_return: float
    largest_offsets: Mapping[str, float]
    """By loop. NaN if its set point never steps."""

    @classmethod
    def of(cls, unswept: Result, swept: Sequence[Result]) -> Self:
        worst = unswept.over_finished(np.min, unswept.returns)
        steps = {
            name: Loop.join([each.loops[name] for each in swept if name in each.loops]).median_step
            for name in {name for each in swept for name in each.loops}
        }
        least = min(worst, unswept.mean - _DEGRADED * abs(unswept.mean))
        return cls(least, {name: _MISSED * each for name, each in steps.items()})

    def outcome(self, result: Result) -> str:
        """That it holds, or the gravest way in which it stops working."""
        if result.lost:
            return "crashes"
        if result.failures:
            return "fails"
        if result.broken_limits:
            return f"breaks {', '.join(result.broken_limits)}"
        for name, loop in result.loops.items():
            if loop.figures["offset"].median > self.largest_offsets[name]:
                return "misses its set point"
        return "degrades" if result.mean < self.least_return else HOLDS


@dataclass(frozen=True)
class Point:
    at: Mapping[str, float]
    results: Sequence[Result]
    errors: Mapping[str, str]
    """By controller: what stopped its episodes here. They then all count as lost."""
    bars: Mapping[str, Bar]

    def outcome(self, result: Result) -> str:
        return self.bars[result.name].outcome(result)


@dataclass(frozen=True)
class Sweep:
    axes: Sequence[Axis]
    points: Sequence[Point]
    """The last axis varies fastest."""

    @property
    def episodes(self) -> int:
        """Of each controller at each point."""
        return len(self.points[0].results[0].returns)

    @property
    def contenders(self) -> dict[str, list[tuple[Point, Result]]]:
        """Each one's result at each point."""
        names = [each.name for each in self.points[0].results]
        pairs = [(point, result) for point in self.points for result in point.results]
        return {name: [each for each in pairs if each[1].name == name] for name in names}

    def to_json(self) -> dict[str, Any]:
        def described(point: Point, result: Result) -> dict[str, Any]:
            outcome = {"outcome": point.outcome(result), "error": point.errors.get(result.name)}
            return result.figures() | outcome

        return {
            "axes": {axis.name: axis.values for axis in self.axes},
            "episodes": self.episodes,
            "points": [
                {"at": point.at, "controllers": [described(point, each) for each in point.results]}
                for point in self.points
            ],
        }


def read_axes(given: Any) -> list[Axis]:
    """From "NAME=LOW:HIGH[:POINTS]", a list of those, or {name: (low, high[, points])}."""
    if isinstance(given, Mapping):
        ranges = list(given.items())
    else:
        ranges = [_read(each) for each in (given if isinstance(given, list | tuple) else [given])]
    if len(ranges) > len(_POINTS) or len(dict(ranges)) < len(ranges):
        names = ", ".join(name for name, _ in ranges)
        raise InputError(f"a sweep varies one thing, or two different ones, not {names}")
    return [_axis(name, ends, _POINTS[len(ranges) - 1]) for name, ends in ranges]


def _read(text: Any) -> tuple[str, Sequence[float]]:
    if found := _WRITTEN.fullmatch(str(text)):
        try:
            return found[1].strip(), [float(each) for each in found.groups()[1:] if each]
        except ValueError:
            pass
    raise InputError(f"write a sweep as NAME=LOW:HIGH[:POINTS], as in gain=0.5:2, not {text!r}")


def _axis(name: str, ends: Any, default: int) -> Axis:
    try:
        low, high, points = map(float, [*ends, default] if len(ends) == 2 else ends)
    except (TypeError, ValueError):
        raise InputError(f"the sweep of {name!r} needs (low, high[, points]), not {ends}") from None
    if not -math.inf < low < high < math.inf:
        raise InputError(f"the sweep of {name!r} must go up, not from {low:g} to {high:g}")
    whole = int(points) if points.is_integer() else points
    count = check_count(f"the points of {name!r}", whole, least=2, most=_MOST_POINTS)
    # Rounded, so that 0.3 is not 0.30000000000000004; and whole, for options that are counts.
    values = [float(f"{each:.12g}") for each in np.linspace(low, high, count)]
    return Axis(name, [int(v) for v in values] if all(map(float.is_integer, values)) else values)


def grid(axes: Sequence[Axis]) -> list[dict[str, float]]:
    names = [axis.name for axis in axes]
    combinations = itertools.product(*(axis.values for axis in axes))
    return [dict(zip(names, each, strict=True)) for each in combinations]
