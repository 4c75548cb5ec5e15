"""A step response as two lags and a dead time, and the PID settings that follow from those."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from simhitch.contract import Array

_SAMPLES = 80
_LONGEST_LAG = 50  # times the length of the test: in effect an integrator


class Settings(NamedTuple):
    gain: float
    integral_time: float
    derivative_time: float


@dataclass(frozen=True)
class ProcessModel:
    """Times are in the unit of the sample time `dt`."""

    gain: float
    lag: float
    second_lag: float
    dead_time: float
    dt: float
    duration: float
    """Of the response that it was fitted to."""

    @classmethod
    def fit(cls, response: Array, dt: float) -> Self:
        """`response[n]` is the change n steps after a step of one unit."""
        from scipy.optimize import least_squares

        last = len(response) - 1
        times = np.unique(np.geomspace(1, last, _SAMPLES).round().astype(int))
        size = np.abs(response).max()
        values = response[times] / size

        def fitted(lag: Array, second_lag: Array, dead_time: Array) -> tuple[Array, Array]:
            """The best gain, and what it leaves."""
            shape = _step_response(np.maximum(times - dead_time, 0), lag, second_lag)
            gain = shape @ values / np.maximum((shape**2).sum(axis=-1), 1e-300)
            return gain, gain[..., None] * shape - values

        shortest, longest = 0.05, _LONGEST_LAG * last
        lags, dead_times = (
            np.geomspace(shortest, longest, 16),
            np.geomspace(1, 1 + last / 2, 12) - 1,
        )
        grid = np.reshape(np.meshgrid(lags, lags, dead_times), (3, -1, 1))
        guess = grid[:, (fitted(*grid)[1] ** 2).sum(axis=1).argmin(), 0]
        bounds = [shortest / 2, shortest / 2, 0], [2 * longest, 2 * longest, last]
        best = least_squares(lambda x: fitted(*x)[1], guess, bounds=bounds, x_scale=guess + 1).x
        (second_lag, lag), dead_time = np.sort(best[:2]) * dt, best[2] * dt
        gain = float(fitted(*best)[0] * size)
        return cls(gain, float(lag), float(second_lag), float(dead_time), dt, last * dt)

    @property
    def integrators(self) -> int:
        """How many of the lags are too long for the test to tell them from an integrator."""
        return sum(each > 3 * self.duration for each in (self.lag, self.second_lag))

    def simc(self, slowness: float, with_derivative: bool) -> Settings:
        """Skogestad's rules (2003), for a closed loop `slowness` times as slow as the dead time.

        Sampling adds half a step of dead time. Without a derivative, half of the second lag goes
        to the first and half to the dead time.
        """
        shared = 0 if with_derivative else self.second_lag / 2
        lag, dead_time = max(self.lag + shared, self.dt), self.dead_time + shared + self.dt / 2
        total = dead_time + min(slowness * dead_time, self.duration)
        gain, integral, derivative = lag / (self.gain * total), min(lag, 4 * total), 0.0
        if with_derivative:
            derivative = min(self.second_lag, 4 * total)
            gain *= self.second_lag / derivative  # above 1 only for a double integrator
        series = 1 + derivative / integral  # the rules are for the series form
        return Settings(gain * series, integral * series, derivative / series)


def _step_response(times: Array, lag: Array, second_lag: Array) -> Array:
    second_lag = np.where(np.abs(lag - second_lag) < 1e-4 * lag, lag * (1 - 1e-4), second_lag)
    rise = second_lag * np.expm1(-times / second_lag) - lag * np.expm1(-times / lag)
    response: Array = rise / (lag - second_lag)
    return response
