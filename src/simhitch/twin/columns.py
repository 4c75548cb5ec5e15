"""A role's fields as standardised columns of numbers: the observed ones, then the actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from simhitch.contract import Array, Choice, Column, Values
from simhitch.encoding.codec import ObservationCodec


class Kind(IntEnum):
    REAL = 0
    WHOLE = 1
    BINARY = 2
    """A number that took just two values. They are standardised to 0 and 1."""
    ALTERNATIVE = 3
    """Of a Choice, which is one-hot."""


@dataclass(frozen=True)
class Columns:
    center: Array
    scale: Array
    kind: Array
    """This and the rest are for the observed columns alone."""
    replayed: Array
    low: Array
    high: Array
    """In physical units: the field's bounds, or else far outside the data."""

    @cached_property
    def observed(self) -> int:
        return len(self.kind)

    @cached_property
    def predicted(self) -> Array:
        return np.flatnonzero(~self.replayed)

    @cached_property
    def is_discrete(self) -> Array:
        """For each predicted column, whether a model gives its log-odds, and not its change."""
        return np.asarray(self.kind[self.predicted] >= Kind.BINARY)

    def standard_observations(self, physical: Array) -> Array:
        return np.asarray((physical - self.center[: self.observed]) / self.scale[: self.observed])

    def standard_actions(self, physical: Array) -> Array:
        return np.asarray((physical - self.center[self.observed :]) / self.scale[self.observed :])

    def physical_observations(self, standard: Array) -> Array:
        return np.asarray(standard * self.scale[: self.observed] + self.center[: self.observed])


def numbers(fields: Mapping[str, Column], values: Values) -> Array:
    """The fields side by side, in physical units and double precision. A Choice is one-hot."""
    parts = [
        ObservationCodec({name: field}).encode_field(name, values)
        if isinstance(field, Choice)
        else values[name].reshape(len(values[name]), -1)
        for name, field in fields.items()
    ]
    return np.concatenate(parts, axis=1, dtype=float)


def labels(fields: Mapping[str, Column]) -> list[str]:
    """A name for each of the `numbers`, such as "level[1]" or "mode = off"."""
    found = []
    for name, field in fields.items():
        for index in np.ndindex(field.shape):
            label = f"{name}{list(index)}" if np.prod(field.shape) > 1 else name
            if isinstance(field, Choice):
                first, last = (end[index] for end in field.bounds)
                found += [f"{label} = {each}" for each in field.names or range(first, last + 1)]
            else:
                found.append(label)
    return found
