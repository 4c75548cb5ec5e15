"""The starts that a task fixes or draws."""

import zlib
from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, Column, InputError, Real
from simhitch.randomness.seeds import mix, uniform
from simhitch.sources.outside import Entry, at, constant


class Starts:
    """A value is used as it is. A range or a list of choices is drawn from, by the seed."""

    def __init__(self, entries: Mapping[str, Entry], fields: Mapping[str, Column]) -> None:
        self._fixed: dict[str, Array] = {}
        self._drawn: dict[str, Column] = {}
        for name, entry in entries.items():
            with at(f"[start] {name}"):
                if entry.value is not None:
                    self._fixed[name] = constant(fields[name], entry.value)
                elif any(each is not None for each in (entry.low, entry.high, entry.choices)):
                    if not np.isfinite(fields[name].bounds).all():
                        raise InputError("give a value, or both low and high to draw one between")
                    self._drawn[name] = fields[name]

    def __call__(self, seeds: Array) -> dict[str, Array]:
        starts = {name: np.stack([value] * len(seeds)) for name, value in self._fixed.items()}
        for name, field in self._drawn.items():
            low, high = field.bounds
            # Keyed by name, so that adding a line to the file changes no other draw.
            draws = uniform(mix(zlib.crc32(name.encode()), seeds), low.size)
            draws = draws.reshape(len(seeds), *field.shape)
            if isinstance(field, Real):
                starts[name] = low + draws * (high - low)
            else:
                starts[name] = np.floor(low + draws * (high - low + 1)).astype(field.dtype)
        return starts
