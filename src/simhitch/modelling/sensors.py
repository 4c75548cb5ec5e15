"""Sensors, whose readings come late and with noise."""

import math
from dataclasses import dataclass
from numbers import Real as Number

import numpy as np
from numpy.typing import ArrayLike

from simhitch.contract import Array, Field, InputError, Real, Set
from simhitch.modelling.batch_random import normal

LONGEST_DELAY = 10_000
"""In steps."""


@dataclass(frozen=True)
class Sensor:
    noise: ArrayLike = 0.0
    """The standard deviation, in the field's unit."""
    delay: float = 0.0

    @property
    def is_ideal(self) -> bool:
        return not (np.any(self.noise) or self.delay)

    def check(self, field: Field) -> None:
        if not (isinstance(self.delay, Number) and 0 <= self.delay < math.inf):
            raise InputError(f"delay must be a length of time, not {self.delay!r}")
        if self.is_ideal:
            return
        if isinstance(field, Set):
            raise InputError("a Set can have neither noise nor a delay")
        try:
            noise = np.broadcast_to(np.asarray(self.noise, float), field.shape)
        except (TypeError, ValueError):
            noise = np.array(np.nan)
        if not np.all(np.isfinite(noise) & (noise >= 0)):
            raise InputError(
                f"noise must be a standard deviation, or one for each entry, not {self.noise!r}"
            )
        if noise.any() and not isinstance(field, Real):
            raise InputError("only real numbers can have noise")


class Readings:
    """One sensor in many worlds. Until the delay has passed, it reads the value at the start."""

    def __init__(self, sensor: Sensor, field: Field, dt: float, worlds: int) -> None:
        assert not isinstance(field, Set)
        steps = round(sensor.delay / dt, 9)
        if steps > LONGEST_DELAY:
            raise InputError(f"its delay is {steps:,.0f} steps, and {LONGEST_DELAY:,} is the most")
        if steps % 1 and not isinstance(field, Real):
            raise InputError(f"its delay must be a whole number of steps of {dt:g}")
        self._field = field
        self._noise = np.asarray(sensor.noise, float) if np.any(sensor.noise) else None
        self._steps, self._fraction = int(steps), steps % 1
        self._past = np.zeros((self._steps + 2, worlds if steps else 0, *field.shape), field.dtype)

    def __call__(self, true: Array, worlds: Array, keys: Array, step: Array) -> Array:
        value = self._delayed(true, worlds, step) if self._past.size else true
        if self._noise is None:
            return value
        noisy = value + self._noise * normal(keys, step, self._field.shape)
        low, high = self._field.bounds
        return np.asarray(np.minimum(np.maximum(noisy, low), high))

    def _delayed(self, true: Array, worlds: Array, step: Array) -> Array:
        """Between two samples, it is interpolated."""
        slots = len(self._past)
        self._past[step % slots, worlds] = true
        newer, older = (
            self._past[np.maximum(step - back, 0) % slots, worlds]
            for back in (self._steps, self._steps + 1)
        )
        return np.asarray(newer + self._fraction * (older - newer) if self._fraction else newer)
