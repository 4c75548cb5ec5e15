"""A controller whose arguments hold numbers to be searched for, each within a range."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from simhitch.contract import Array
from simhitch.controllers.call import ControllerCall

Point: TypeAlias = tuple[float, ...]
"""A value for each parameter."""
Path: TypeAlias = tuple[str | int, ...]
"""An argument's name, and then keys and indices within it."""
Scale: TypeAlias = Literal["linear", "logarithmic", "finer near 0"]

_NEAR_ZERO = 1 / 30  # of the largest size in a range: below this, "finer near 0" is linear
_RESOLUTION = 1e-4  # of a range; finer digits would only clutter what is printed
_ON_A_BOUND = 0.01


@dataclass(frozen=True)
class Parameter:
    path: Path
    low: float
    high: float
    scale: Scale = "linear"
    is_whole: bool = False
    can_widen: bool = True
    """False if the range is all that there is, as for an action."""

    @property
    def name(self) -> str:
        return path_name(self.path)

    def read(self, arguments: Mapping[str, Any]) -> float | None:
        value: Any = arguments
        try:
            for key in self.path:
                value = value[key]
            return float(value)
        except (LookupError, TypeError, ValueError):
            return None

    def position(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        low, high = self._ends
        return (self._warped(min(max(value, self.low), self.high)) - low) / (high - low)

    def value(self, position: float) -> float:
        exact = self._exact(position)
        digits = -math.floor(math.log10(abs(self._exact(position + _RESOLUTION) - exact)))
        if self.is_whole:
            return int(min(max(round(exact), self.low), self.high))
        return float(min(max(round(exact, digits), self.low), self.high)) + 0.0  # never -0.0

    def is_on_a_bound(self, value: float) -> bool:
        margin = 0 if self.is_whole else _ON_A_BOUND
        return value in (self.low, self.high) or abs(self.position(value) - 0.5) > 0.5 - margin

    @property
    def _ends(self) -> tuple[float, float]:
        margin = 0.5 if self.is_whole else 0  # so that the ends are as likely as their neighbours
        return self._warped(self.low - margin), self._warped(self.high + margin)

    @property
    def _unit(self) -> float:
        return _NEAR_ZERO * max(-self.low, self.high)

    def _warped(self, value: float) -> float:
        if self.scale == "logarithmic":
            return math.log(value) if value > 0 else -math.log(-value)
        return value if self.scale == "linear" else math.asinh(value / self._unit)

    def _exact(self, position: float) -> float:
        low, high = self._ends
        warped = low + float(position) * (high - low)
        if self.scale == "logarithmic":
            return math.exp(warped) if self.low > 0 else -math.exp(-warped)
        return warped if self.scale == "linear" else self._unit * math.sinh(warped)


def natural_scale(low: float, high: float) -> Scale:
    """For a number whose size is not known. A range that reaches 0 spans every small decade."""
    if low <= 0 <= high:
        return "finer near 0"
    return "logarithmic" if max(high / low, low / high) >= 10 else "linear"


def path_name(path: Path) -> str:
    """As in "gain", "gain[0]" or "feedforward.flow"."""
    return "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in path).removeprefix(".")


@dataclass(frozen=True)
class Tunable:
    target: Any
    """A controller's name, or a class or a function."""
    arguments: Mapping[str, Any]
    parameters: Sequence[Parameter]

    def arguments_at(self, point: Point) -> dict[str, Any]:
        arguments = dict(self.arguments)
        for parameter, value in zip(self.parameters, point, strict=True):
            arguments = _replaced(arguments, parameter.path, value)
        return arguments

    def controller(self, point: Point) -> Any:
        """In a form that `make_controller` takes."""
        if isinstance(self.target, str):
            return ControllerCall(self.target, self.arguments_at(point))
        return partial(self.target, **self.arguments_at(point))

    def point(self, positions: Array) -> Point:
        return tuple(map(Parameter.value, self.parameters, positions))

    def positions(self, point: Point) -> Array:
        return np.array(list(map(Parameter.position, self.parameters, point)))

    def point_of(self, arguments: Mapping[str, Any]) -> Point:
        """The values in these arguments, held within range. A missing one is in mid-range."""
        point = []
        for each in self.parameters:
            value = each.read(arguments)
            is_known = value is not None and math.isfinite(value)
            value = min(max(value or 0, each.low), each.high) if is_known else each.value(0.5)
            point.append(round(value) if each.is_whole else float(value))
        return tuple(point)


def moved(point: Point, index: int, value: float) -> Point:
    return (*point[:index], value, *point[index + 1 :])


def _replaced(whole: Any, path: Path, value: float) -> Any:
    if not path:
        return value
    changed: Any = list(whole) if isinstance(whole, tuple) else copy.copy(whole)
    changed[path[0]] = _replaced(whole[path[0]], path[1:], value) if path[1:] else value
    return tuple(changed) if isinstance(whole, tuple) else changed
