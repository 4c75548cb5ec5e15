"""Gives the network inputs of one size and with little in common, whatever their units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simhitch.contract import Array
from simhitch.training.ppo.network import with_identity

_PACE = 0.2
_RIDGE = 0.03  # lags differ little from each other, and full whitening would blow their noise up
_FADING, _PAST = 1.5, 0.3  # what the past adds is this over its age in size, and at least that
_WIDEST = 512  # more inputs than this are only scaled


@dataclass(frozen=True)
class Whitening:
    """The network sees `(x - mean) @ matrix`."""

    mean: Array
    covariance: Array
    present: int
    """How many of the inputs, at the start, are the present observation."""

    @classmethod
    def identity(cls, inputs: int, present: int) -> "Whitening":
        return cls(np.zeros(inputs), np.eye(inputs), present)

    def widened(self, inputs: int) -> "Whitening":
        """With further inputs at the end, of which nothing is known yet."""
        more = inputs - len(self.mean)
        covariance = with_identity(self.covariance, more)
        return Whitening(np.pad(self.mean, (0, more)), covariance, self.present)

    def __call__(self, x: Array) -> Array:
        white: Array = (x - self.mean.astype(np.float32)) @ self.matrix.astype(np.float32)
        return white

    def after(self, x: Array, is_first: bool) -> "Whitening":
        pace, mean = 1.0 if is_first else _PACE, x.mean(axis=0, dtype=float)
        x, moved = x - mean, mean - self.mean
        fresh = x.T @ x / len(x)
        # An input that is rarely large, or that stands still for now, must not be blown up.
        spread = np.ptp(x, axis=0)
        least = np.where(
            spread > 1e-6 * np.abs(mean), (spread / 16) ** 2, self.covariance.diagonal()
        )
        np.fill_diagonal(fresh, np.maximum(fresh.diagonal(), least))
        covariance = (1 - pace) * (self.covariance + pace * np.outer(moved, moved)) + pace * fresh
        return Whitening(self.mean + pace * moved, covariance, self.present)

    @cached_property
    def inverse(self) -> Array:
        deviation, count = np.sqrt(self.covariance.diagonal()), len(self.mean)
        lower = np.eye(count)
        if count <= _WIDEST:
            correlation = self.covariance / np.outer(deviation, deviation)
            lower = np.linalg.cholesky(correlation + _RIDGE * lower)
        # The further back, the fainter: the last change matters far more often than the rest.
        steps_back = np.arange(count) / max(self.present, 1) - 1
        lower /= np.clip(_FADING / np.maximum(steps_back, 1e-9), _PAST, 1)
        inverse: Array = lower.T * deviation
        return inverse

    @cached_property
    def matrix(self) -> Array:
        is_diagonal = len(self.mean) > _WIDEST
        return np.diag(1 / self.inverse.diagonal()) if is_diagonal else np.linalg.inv(self.inverse)
