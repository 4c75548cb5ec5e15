"""What a model's class declares. A declaration is known by its type, so it may have any name."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from simhitch.contract import (
    Field,
    InputError,
    Limit,
    Real,
    Reference,
    SampleTime,
    Set,
    SimulatorError,
)
from simhitch.modelling.sensors import Sensor
from simhitch.modelling.signals import Signal, as_signal

Purpose: TypeAlias = Literal["observation", "action", "metric", "state", "uncertain"]
_IDEAL = Sensor()


@dataclass(eq=False)
class Declaration:
    """A field. On an instance, its value takes its place."""

    purpose: Purpose
    field: Field
    sensor: Sensor = _IDEAL
    signal: Signal | None = None
    clip: bool = False

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        if self.signal:
            file = getattr(sys.modules.get(owner.__module__), "__file__", None)
            self.signal = self.signal.beside(Path(file).absolute().parent if file else Path.cwd())


class Measurement(Declaration):
    """A field that is a part of another attribute. In the model, it reads as the true value."""

    of: str

    @cached_property
    def reference(self) -> Reference:
        return Reference.parse(self.of)

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        reference = self.reference
        whole = getattr(model, reference.name)
        if not reference.index or isinstance(whole, Declaration):
            return whole
        worlds = (slice(None),) if is_batched(type(model)) else ()
        return np.asarray(whole)[worlds + reference.index]

    def __set__(self, model: Any, value: Any) -> None:
        raise SimulatorError(f"is measured from {self.of!r}; set that instead", field=self.name)


@dataclass(frozen=True)
class Clock:
    """The sample time. On an instance, it reads as a number."""

    sample_time: SampleTime

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else self.sample_time.value


def observed(
    *bounds: Any,
    of: str | None = None,
    noise: ArrayLike = 0.0,
    delay: float = 0.0,
    signal: Any = None,
    **details: Any,
) -> Any:
    """Declares an attribute that the controller sees. Takes a field, or the arguments of `Real`.

    It may be a measurement `of` another attribute, as in "h[0]", or follow a `signal`. The
    controller gets it `delay` late, with normal `noise` of that standard deviation.
    """
    return _quantity("observation", _field(bounds, details), of, signal, Sensor(noise, delay))


def state(
    *bounds: Any, of: str | None = None, signal: Any = None, clip: bool = False, **details: Any
) -> Any:
    """Declares an attribute that the controller does not see: a state, or a disturbance that
    follows a `signal`. With `clip`, integration stops it at its bounds.
    """
    return _quantity("state", _field(bounds, details), of, signal, _IDEAL, clip)


def uncertain(*bounds: Any, **details: Any) -> Any:
    """Declares a parameter that is drawn for each episode, evenly within its bounds."""
    return Declaration("uncertain", _field(bounds, details))


def control(*bounds: Any, **details: Any) -> Any:
    """Declares an attribute that the controller sets before each step."""
    return Declaration("action", _field(bounds, details))


def metric(*bounds: Any, **details: Any) -> Any:
    """Declares a number, starting at 0, whose last value in each episode is reported."""
    return Declaration("metric", _field(bounds, details))


def sample_time(value: float, unit: str = "s") -> Any:
    """Declares the time between decisions. Derivatives, rates, delays and signals use its unit."""
    return Clock(SampleTime(value, unit))


def limit(of: str, *, low: float = -np.inf, high: float = np.inf, chance: float = 0.0) -> Any:
    """Declares a range that an attribute, or a part such as "h[0]", may leave in at most the share
    `chance` of episodes.
    """
    return Limit(of, low=low, high=high, chance=chance)


def attributes(owner: type, kind: type | UnionType) -> dict[str, Any]:
    """A class's attributes of one type, in the order written, those of its bases first."""
    every = {name: each for cls in reversed(owner.__mro__) for name, each in vars(cls).items()}
    return {name: each for name, each in every.items() if isinstance(each, kind)}


def declared(owner: type, purpose: Purpose) -> dict[str, Any]:
    """A class's fields of one purpose."""
    return {n: d.field for n, d in attributes(owner, Declaration).items() if d.purpose == purpose}


def is_batched(owner: type) -> bool:
    return getattr(owner, "_simhitch_batched", False)


def _field(bounds: tuple[Any, ...], details: dict[str, Any]) -> Field:
    if len(bounds) == 1 and isinstance(bounds[0], Field):
        return bounds[0]
    return Real(*bounds, **details)


def _quantity(
    purpose: Purpose, field: Field, of: str | None, signal: Any, sensor: Sensor, clip: bool = False
) -> Declaration:
    if isinstance(field, Set) and (purpose == "state" or signal is not None):
        raise InputError("a Set can only be observed, and cannot follow a signal")
    if of is None:
        return Declaration(
            purpose, field, sensor, None if signal is None else as_signal(signal), clip
        )
    if not isinstance(of, str):
        raise InputError("of takes an attribute's name in quotes, as in of='h[0]'")
    if signal is not None:
        raise InputError(f"a field that is measured from {of!r} cannot follow a signal too")
    measurement = Measurement(purpose, field, sensor)
    measurement.of = of
    return measurement
