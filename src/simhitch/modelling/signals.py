"""Signals: values that follow the clock and the episode's seed, whatever the controller does."""

import dataclasses
import math
import os
import reprlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real as Number
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from simhitch.contract import Array, Column, InputError, Real, SampleTime, SimulatorError
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import describe
from simhitch.modelling.batch_random import shares
from simhitch.modelling.values import at, constant
from simhitch.randomness.seeds import mix, uniform

Sampler: TypeAlias = Callable[[Array, Array], Array]
"""From each world's random key and step number, the value that holds until its next step."""

_ROUNDING = 1e-9  # so that 3 steps of 0.1 s are not short of 0.3 s


class Signal(ABC):
    @abstractmethod
    def sampler(self, name: str, field: Column, clock: SampleTime, horizon: int | None) -> Sampler:
        """Its values for that field."""

    def changes(self, step: Array, clock: SampleTime) -> Array | slice:
        """Where its value may differ from that of the step before."""
        return slice(None)

    def beside(self, folder: Path) -> "Signal":
        """With any file that it names looked for in that folder."""
        return self


@dataclass(frozen=True)
class Steps(Signal):
    every: float
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def __post_init__(self) -> None:
        _check_duration("every", self.every)

    def sampler(self, name: str, field: Column, clock: SampleTime, horizon: int | None) -> Sampler:
        low, high = (
            own if given is None else _for_every_entry(field, given)
            for given, own in zip((self.low, self.high), field.bounds, strict=True)
        )
        if not (np.isfinite((low, high)).all() and np.all(low <= high)):
            raise InputError("steps need a range to be drawn from; give a low below a high")
        return partial(self._sample, field, low, high, clock)

    def changes(self, step: Array, clock: SampleTime) -> Array:
        return np.asarray(self._level(step, clock) != self._level(step - 1, clock))

    def _level(self, step: Array, clock: SampleTime) -> Array:
        """How often the value has changed by then."""
        return (step * (clock.value / self.every) + _ROUNDING).astype(np.int64)

    def _sample(
        self, field: Column, low: Array, high: Array, clock: SampleTime, keys: Array, step: Array
    ) -> Array:
        return _spread(field, shares(keys, self._level(step, clock), field.shape), low, high)


@dataclass(frozen=True)
class TimeTable(Signal):
    path: Path
    column: str | None = None
    interpolate: bool = False
    period: float | None = None
    random_start: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.column, str | None) and isinstance(self.interpolate, bool)):
            raise InputError("column must be a heading in quotes, and interpolate true or false")
        for name in ("period", "random_start"):
            if getattr(self, name) is not None:
                _check_duration(name, getattr(self, name))

    def beside(self, folder: Path) -> "TimeTable":
        near = folder / self.path
        is_elsewhere = self.path.exists() and not near.exists()
        return dataclasses.replace(self, path=self.path.absolute() if is_elsewhere else near)

    def sampler(self, name: str, field: Column, clock: SampleTime, horizon: int | None) -> Sampler:
        from simhitch.modelling.series import read_series  # the reader of tables is slow to import

        if self.interpolate and not isinstance(field, Real):
            raise InputError("only real numbers can be interpolated")
        times, values = read_series(self.path, self.column or name, field, clock)
        low, high = field.bounds
        for row, *_ in np.argwhere((values < low) | (values > high))[:1]:
            with at(f"{self.path}, at time {times[row]:g}"):
                constant(field, values[row].tolist())
        starts = self._starts(times[-1], (horizon or 0) * clock.value)
        if self.period and times[-1] > self.period:
            raise InputError(f"{self.path} runs to {times[-1]:g}, past its period {self.period:g}")
        if self.period and times[-1] - times[0] < self.period:
            times = np.concatenate([times[-1:] - self.period, times, times[:1] + self.period])
            values = np.concatenate([values[-1:], values, values[:1]])
        return partial(self._sample, times, values, starts, clock.value)

    def _sample(
        self, times: Array, values: Array, starts: int, dt: float, keys: Array, step: Array
    ) -> Array:
        time = (step + _ROUNDING) * dt
        if self.random_start:
            time += np.floor(shares(keys, 0, ()) * starts) * self.random_start
        if self.period:
            time %= self.period
        if not self.interpolate:
            return values[np.maximum(np.searchsorted(times, time, "right") - 1, 0)]
        columns = values.reshape(len(times), -1).T
        entries = [np.interp(time - _ROUNDING * dt, times, each) for each in columns]
        return np.transpose(entries).reshape(len(time), *values.shape[1:])

    def _starts(self, last: float, duration: float) -> int:
        """At how many times an episode may begin."""
        if not self.random_start:
            return 1
        if self.period:
            return math.ceil(self.period / self.random_start - _ROUNDING)
        if last < duration:
            raise InputError(
                f"{self.path} ends at {last:g}, and an episode takes {duration:g}; give it a period"
                " to repeat it, or leave out random_start"
            )
        return 1 + int((last - duration) / self.random_start + _ROUNDING)


@dataclass(frozen=True)
class Function(Signal):
    function: Callable[[float], Any]

    def sampler(self, name: str, field: Column, clock: SampleTime, horizon: int | None) -> Sampler:
        return _Tabulated(self.function, name, field, clock.value)


class _Tabulated:
    """A function is the same in all worlds, so it is called once for each step number."""

    def __init__(self, function: Callable[[float], Any], name: str, field: Column, dt: float):
        self._function, self._name, self._field, self._dt = function, name, field, dt
        self._known = self._value(0.0)[None]

    def __call__(self, keys: Array, step: Array) -> Array:
        if due := range(len(self._known), int(step.max()) + 1):
            try:
                more = [self._value(each * self._dt) for each in due]
            except InputError as error:
                raise SimulatorError(f"has a bad signal: {error}", field=self._name) from None
            self._known = np.concatenate([self._known, more])
        return self._known.take(step, axis=0)

    def _value(self, time: float) -> Array:
        with at(f"at time {time:g}"):
            try:
                value = self._function(time)
            except Exception as error:
                raise InputError(f"it raised {describe(error)}") from error
            return _for_every_entry(self._field, value)


def steps(every: float, low: ArrayLike | None = None, high: ArrayLike | None = None) -> Signal:
    """A signal that takes a new random value after each stretch of time `every`.

    Each entry is drawn evenly from `low` to `high`, which are by default its field's bounds.
    """
    return Steps(every, low, high)


def table(
    path: PathLike,
    column: str | None = None,
    *,
    interpolate: bool = False,
    period: float | None = None,
    random_start: float | None = None,
) -> Signal:
    """A signal from a CSV file that has a column `time`, and one named `column` or as the field.

    A value holds until the next row, unless you `interpolate`. The table repeats after `period`.
    With `random_start`, each episode begins at a random multiple of that time.
    """
    return TimeTable(Path(path), column, interpolate, period, random_start)


def as_signal(given: Any) -> Signal:
    if isinstance(given, Signal):
        return given
    if isinstance(given, str | os.PathLike):
        return table(given)
    if callable(given) and given not in (steps, table):
        return Function(given)
    raise InputError(
        f"a signal is steps(every=...), table('file.csv') or a function of time, not"
        f" {reprlib.repr(given)}"
    )


def keys_of(name: str, seeds: Array) -> Array:
    """Each episode's random key for one field, so that adding a field changes no other's draws."""
    return mix(zlib.crc32(name.encode()), seeds)


def draw(name: str, field: Column, seeds: Array) -> Array:
    """For each episode, a value of the field, spread evenly over its bounds."""
    drawn = uniform(keys_of(name, seeds), math.prod(field.shape))
    return _spread(field, drawn.reshape(len(seeds), *field.shape), *field.bounds)


def _spread(field: Column, shares: Array, low: Array, high: Array) -> Array:
    if isinstance(field, Real):
        return np.asarray(low + shares * (high - low))
    return np.asarray(np.floor(low + shares * (high - low + 1)), field.dtype)


def _for_every_entry(field: Column, value: Any) -> Array:
    is_shared = isinstance(value, Number)
    return np.asarray(constant(field, np.full(field.shape, value).tolist() if is_shared else value))


def _check_duration(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Number) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive length of time, not {value!r}")
