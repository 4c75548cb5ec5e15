"""Scaling of a whole batch, at the least fixed cost."""

import numpy as np

from simhitch.contract import Array

_TILED = 4096  # numbers; in a larger batch, a copy for each row would crowd the cache


class Affine:
    """Between rows of physical values and `(value - center) / scale`, in float64.

    On a small batch NumPy takes three times as long to broadcast, or to mix types, as to compute.
    So the constants are kept with a copy for each row, and the values are converted first.
    """

    def __init__(self, center: Array, scale: Array) -> None:
        rows = max(_TILED // len(center), 1), 1
        self._center, self._scale = np.tile(center, rows), np.tile(scale, rows)

    def scaled(self, values: Array) -> Array:
        rows = len(values) if len(values) <= len(self._center) else 1
        values = values.astype(float)
        values -= self._center[:rows]
        values /= self._scale[:rows]
        return values

    def physical(self, values: Array) -> Array:
        rows = len(values) if len(values) <= len(self._center) else 1
        values = values.astype(float)
        values *= self._scale[:rows]
        values += self._center[:rows]
        return values
