"""Named arrays that have a row for each world."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import Array, Column
from simhitch.stepping.waiting import among


class PerWorld:
    """Stored column by column: NumPy is several times slower along a short last axis."""

    def __init__(self, worlds: int, fields: Mapping[str, Column]) -> None:
        self.worlds = worlds
        self.arrays: dict[str, Array] = {}
        for name, field in fields.items():
            self.add(name, field.shape, field.dtype)

    def add(self, name: str, shape: tuple[int, ...], dtype: Any) -> None:
        self.arrays[name] = np.zeros((self.worlds, *shape), dtype, order="F")

    def get(self, name: str, worlds: Array) -> Array:
        """A copy of these distinct worlds' rows."""
        array = self.arrays[name]
        return array.copy("F") if len(worlds) == self.worlds else array.T.take(worlds, axis=-1).T

    def take(self, worlds: Array) -> dict[str, Array]:
        return {name: self.get(name, worlds) for name in self.arrays}

    def put(self, name: str, worlds: Array, value: Any) -> None:
        self.arrays[name][among(worlds, self.worlds)] = value
