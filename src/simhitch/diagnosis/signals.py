"""The single numbers of an observation or an action, as an operator knows them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array, Choice, Field, Set, Values


class Signal(NamedTuple):
    """One entry of a field; or a whole field, if it is large or a Set."""

    title: str
    name: str
    field: Field
    entry: int | None

    @property
    def is_number(self) -> bool:
        return self.entry is not None and not isinstance(self.field, Choice)

    @property
    def unit(self) -> str:
        return getattr(self.field, "unit", "")

    @property
    def bounds(self) -> tuple[float, float]:
        assert not isinstance(self.field, Set)
        low, high = (float(each.flat[self.entry or 0]) for each in self.field.bounds)
        return low, high

    def read(self, values: Values) -> Array:
        column = values[self.name]
        return column.reshape(len(column), -1)[:, self.entry or 0]

    def worded(self, value: float) -> str:
        if isinstance(self.field, Choice) and self.field.names:
            return self.field.names[int(value - self.bounds[0])]
        return f"{value:.4g} {self.unit}".strip()


def signals(fields: Mapping[str, Field], most_entries: float = math.inf) -> list[Signal]:
    found = []
    for name, field in fields.items():
        if isinstance(field, Set) or (size := math.prod(field.shape)) > most_entries:
            found.append(Signal(name, name, field, None))
            continue
        for entry, index in enumerate(np.ndindex(field.shape)):
            found.append(Signal(name + (str(list(index)) if size > 1 else ""), name, field, entry))
    return found
