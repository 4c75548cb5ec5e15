"""The starts that a task fixes or draws."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, Column, InputError
from simhitch.modelling.signals import draw
from simhitch.modelling.values import at, constant
from simhitch.tasks.entries import Line


class Starts:
    """A value is used as it is. A range or a list of choices is drawn from, by the seed."""

    def __init__(self, entries: Mapping[str, Line], fields: Mapping[str, Column]) -> None:
        self._fixed: dict[str, Array] = {}
        self._drawn: dict[str, Column] = {}
        for name, entry in entries.items():
            with at(entry.place):
                if entry.value is not None:
                    self._fixed[name] = constant(fields[name], entry.value)
                elif any(each is not None for each in (entry.low, entry.high, entry.choices)):
                    if not np.isfinite(fields[name].bounds).all():
                        raise InputError("give a value, or both low and high to draw one between")
                    self._drawn[name] = fields[name]

    def __call__(self, seeds: Array) -> dict[str, Array]:
        starts = {name: np.stack([value] * len(seeds)) for name, value in self._fixed.items()}
        return starts | {name: draw(name, field, seeds) for name, field in self._drawn.items()}
