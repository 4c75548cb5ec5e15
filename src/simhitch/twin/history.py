"""What a twin's models read of the past. The same code runs on NumPy's arrays and on JAX's.

A *sample* is a step's standardised observation, its action, and a 1. A history has the shape
(rows, lags + filters, sample): the latest samples, and then first-order filters of all of them.
"""

from typing import Any

import numpy as np

from simhitch.contract import Array

TIME_CONSTANTS = (2, 4, 8, 16, 32)
_RATES = 1 / np.array(TIME_CONSTANTS, np.float32)[:, None]


def samples(observed: Array, actions: Array) -> Array:
    return np.hstack([observed, actions, np.ones((len(observed), 1))])


def first_history(observed: Array, width: int, lags: int) -> Array:
    """As if nothing had moved. The 1s are left out, so their filters tell an episode's age."""
    history = np.zeros((len(observed), lags + len(TIME_CONSTANTS), width))
    history[:, :, : observed.shape[1]] = observed[:, None]
    return history


def next_history(history: Any, sample: Any) -> Any:
    lags = history.shape[1] - len(TIME_CONSTANTS)
    sample, filtered = sample[:, None], history[:, lags:]
    parts = sample, history[:, : lags - 1], filtered + _RATES * (sample - filtered)
    return history.__array_namespace__().concat(parts, axis=1)


def features(history: Any, sample: Any) -> Any:
    """A row for each: the sample, and then its history."""
    whole = history.__array_namespace__().concat([sample[:, None], history], axis=1)
    return whole.reshape(len(whole), -1)
