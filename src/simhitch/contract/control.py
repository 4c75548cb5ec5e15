"""The terms of a control problem: sample time, set points, rate limits and limits."""

import dataclasses
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real as Number
from typing import Any, Final, Self

import numpy as np

from simhitch.contract.errors import InputError, unknown
from simhitch.contract.fields import Array, Column, Integer, Real, Values
from simhitch.contract.frames import Rows

# Prefixes of names in a row's hints.
TRUE: Final = "true."
APPLIED: Final = "applied."

_SECONDS = {
    **dict.fromkeys(("us", "µs", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("week", "weeks"), 604800.0),
}
_INDEXED = re.compile(r"(.+?)\s*\[([-\d:,\s]+)\]")


@dataclass(frozen=True)
class SampleTime:
    """The time between two decisions. Rates, delays and signals use its unit."""

    value: float
    unit: str = "s"

    def __post_init__(self) -> None:
        if not (isinstance(self.value, Number) and 0 < self.value < math.inf):
            raise InputError(f"a sample time must be a positive number, not {self.value!r}")
        object.__setattr__(self, "value", float(self.value))

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit}".strip()

    @property
    def seconds(self) -> float | None:
        """None if the unit is not a known unit of time."""
        return self.value * _SECONDS[self.unit] if self.unit in _SECONDS else None


@dataclass(frozen=True)
class Reference:
    """A field or a part of one, as NumPy would index it: "h", "h[0]" or "h[:2]"."""

    name: str
    index: tuple[int | slice, ...] = ()

    @classmethod
    def parse(cls, text: str, names: Collection[str] = ()) -> Self:
        """Text that is one of `names` means that field, even if it ends in brackets."""
        if text in names or not (match := _INDEXED.fullmatch(text.strip())):
            return cls(text)
        try:
            return cls(match[1], tuple(map(_index, match[2].split(","))))
        except (TypeError, ValueError):
            raise InputError(f"{text!r} has no index such as [0] or [0:2]") from None

    def read(self, values: Values) -> Array:
        """Its part of a column that has one leading entry for each row."""
        return values[self.name][:, *self.index]

    def elements(self, shape: tuple[int, ...]) -> Array:
        """Its places in the flattened field, whose shape is given."""
        try:
            places = np.asarray(np.arange(math.prod(shape)).reshape(shape)[self.index])
        except (IndexError, ValueError):
            places = np.empty(0, np.int64)
        if self.index and not places.size:
            has = f"has shape {shape}, counted from 0" if shape else "is a single number"
            raise InputError(f"{self.name!r} has no such entry: it {has}")
        return places

    def field(self, fields: Mapping[str, Column], what: str = "field") -> Column:
        """The bounds, unit and shape of its part."""
        if self.name not in fields:
            raise unknown(what, self.name, fields)
        whole = fields[self.name]
        if not self.index:
            return whole
        shape = self.elements(whole.shape).shape
        parts: dict[str, Any] = {
            each.name: np.broadcast_to(value, whole.shape)[self.index]
            for each in dataclasses.fields(whole)
            if each.name not in ("shape", "names")
            and isinstance(value := getattr(whole, each.name), tuple)
        }
        return dataclasses.replace(whole, shape=shape, **parts)


def _index(text: str) -> int | slice:
    if ":" not in text:
        return int(text)
    return slice(*(int(end) if end.strip() else None for end in text.split(":")))


@dataclass(frozen=True)
class Limit:
    """A range that a quantity may leave in at most the share `chance` of episodes."""

    of: str
    """A `Reference` to one of the `true_values`. Every entry of an array is limited alike."""
    _: KW_ONLY
    low: float = -math.inf
    high: float = math.inf
    chance: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.of, str):
            raise InputError(f"a limit is of a field's name, as in 'level', not {self.of!r}")
        for name in ("low", "high", "chance"):
            if not isinstance(value := getattr(self, name), Number):
                raise InputError(f"a limit's {name} must be one number, not {value!r}")
            object.__setattr__(self, name, float(value))
        if math.isinf(self.low) and math.isinf(self.high):
            raise InputError(f"the limit of {self.of!r} needs a low, a high or both")
        if not self.low < self.high:
            raise InputError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if not 0 <= self.chance < 1:
            raise InputError(f"chance is a share of episodes, as in 0.01, not {self.chance:g}")

    def quantity(self, rows: Rows) -> Array:
        """The true value of what is limited, for each row."""
        values = true_values(rows)
        return Reference.parse(self.of, values).read(values)

    def excess(self, rows: Rows) -> Array:
        """How far each row is beyond the limit, at its worst entry. Negative while within it."""
        value = self.quantity(rows)
        beyond: Array = np.maximum(value - self.high, self.low - value)
        return beyond.max(axis=tuple(range(1, beyond.ndim))) if beyond.ndim > 1 else beyond

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in dataclasses.asdict(self).items() if v not in (math.inf, -math.inf)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{key: value for key, value in data.items() if key != "name"})


def true_values(rows: Rows) -> dict[str, Array]:
    """By name: applied actions, hidden fields, and observed fields without sensor errors."""
    hints = rows.hints
    applied = {n.removeprefix(APPLIED): v for n, v in hints.items() if n.startswith(APPLIED)}
    hidden = {n: v for n, v in hints.items() if not n.startswith((APPLIED, TRUE))}
    return applied | hidden | {n: hints.get(TRUE + n, v) for n, v in rows.observation.items()}


def setpoint_of(field: Real | Integer, observation: Values) -> Array:
    """What an observed field should be, in each row."""
    if isinstance(field.setpoint, str):
        value = Reference.parse(field.setpoint, observation).read(observation)
        value = value.reshape(value.shape + (1,) * (len(field.shape) + 1 - value.ndim))
    else:
        value = np.asarray(field.setpoint, float)
    shape = len(next(iter(observation.values()))), *field.shape
    return value if value.shape == shape else np.broadcast_to(value, shape)


def limit_rate(field: Real, wanted: Array, last: Array, dt: float) -> Array:
    """The action nearest to `wanted` that can be reached from `last` in the time `dt`."""
    most = np.multiply(np.inf if field.rate is None else field.rate, dt)
    reached: Array = np.minimum(np.maximum(wanted, last - most), last + most)
    return reached
