"""What a guard can find in a reading, and the ranges that it goes by."""

from collections.abc import Mapping
from enum import IntFlag

import numpy as np

from simhitch.contract import Array, Column, Field, Real, Set, Values
from simhitch.encoding.codec import leaves

LARGEST_READING = 1e30
"""Even where no range is declared, so that no arithmetic in float32 overflows."""
_MARGIN = 0.5  # of the width of what training saw, on either side
_LEAST_MARGIN = 1e-3  # of the size of a reading that never moved


class GuardWarning(UserWarning):
    """A policy with no guard has acted on a reading that a guard would report."""


class Status(IntFlag):
    """What the guard found. Exported code returns the same numbers."""

    OK = 0
    NOT_FINITE = 1
    OUT_OF_RANGE = 2
    """Outside its declared range, or a fraction where a whole number is due."""
    NOTHING_ALLOWED = 4
    """A mask rules out every alternative of a Choice."""
    UNFAMILIAR = 8
    """Far outside what training saw. It is reported, but is no fault."""
    FAULT = NOT_FINITE | OUT_OF_RANGE | NOTHING_ALLOWED


class Ranges:
    """For each leaf, its lowest and highest `valid` and `familiar` readings, in two rows.

    Readings are judged in float32, so that one on a bound is still on it in exported code.
    """

    def __init__(
        self, fields: Mapping[str, Field], seen: Mapping[str, tuple[Array, Array]]
    ) -> None:
        self._fields = fields
        self.valid: dict[str, Array] = {}
        self.familiar: dict[str, Array] = {}
        for name, leaf in leaves(fields).items():
            valid = np.clip(leaf.bounds, -LARGEST_READING, LARGEST_READING)
            familiar = _widened(*seen[name]).clip(*valid) if name in seen else valid
            self.valid[name] = valid.astype(np.float32)
            self.familiar[name] = familiar.astype(np.float32)

    def findings(self, observation: Values) -> dict[str, Array]:
        """The `Status` of each number of each column. A Set's empty slots are not looked at."""
        found = {}
        for name, field in self._fields.items():
            if not isinstance(field, Set):
                found[name] = self._judged(name, field, observation[name])
                continue
            count = observation[name]
            slots = observation[f"{name}.{next(iter(field.fields))}"].shape[1]
            found[name] = _status(count, (0, slots), (0, slots), is_whole=True)
            is_empty = np.arange(slots) >= np.where(found[name], 0, count)[:, None]
            for member, column in field.fields.items():
                leaf = f"{name}.{member}"
                found[leaf] = self._judged(leaf, column, observation[leaf])
                found[leaf][is_empty] = Status.OK
        return found

    def explain(self, observation: Values) -> str | None:
        """The worst finding in words, if there is any."""
        if all(_is_within(observation[name], ends) for name, ends in self.familiar.items()):
            return None
        findings = self.findings(observation)
        for status, ranges, words in (
            (Status.OUT_OF_RANGE, self.valid, "outside its declared range"),
            (Status.UNFAMILIAR, self.familiar, "far from what training saw, and so outside"),
        ):
            for name, ends in ranges.items():
                for place in map(tuple, np.argwhere(findings[name] == status)[:1]):
                    low, high = (np.broadcast_to(e, findings[name].shape)[place] for e in ends)
                    entry = place[len(place) + 1 - ends.ndim :]
                    where = f" at {[int(each) for each in entry]}" if entry else ""
                    value = observation[name][place]
                    return f"{name!r} is {value:g}{where}, {words} {low:g} to {high:g}"
        return None

    def _judged(self, name: str, field: Column, value: Array) -> Array:
        return _status(value, self.valid[name], self.familiar[name], not isinstance(field, Real))


def _widened(low: Array, high: Array) -> Array:
    margin = np.maximum(_MARGIN * (high - low), _LEAST_MARGIN * np.maximum(abs(low), abs(high)))
    return np.array([low - margin, high + margin])


def _status(
    value: Array, valid: Array | tuple[int, int], familiar: Array | tuple[int, int], is_whole: bool
) -> Array:
    status = np.zeros(value.shape, np.uint8)
    is_fraction = is_whole and value != np.floor(value)
    if _is_within(value, familiar) and not np.count_nonzero(is_fraction):
        return status
    with np.errstate(over="ignore"):
        reading = value.astype(np.float32)
    status[(reading < familiar[0]) | (reading > familiar[1])] = Status.UNFAMILIAR
    status[(reading < valid[0]) | (reading > valid[1]) | is_fraction] = Status.OUT_OF_RANGE
    status[~np.isfinite(reading)] = Status.NOT_FINITE
    return status


def _is_within(value: Array, ends: Array | tuple[int, int]) -> bool:
    return int(np.count_nonzero((value >= ends[0]) & (value <= ends[1]))) == value.size
